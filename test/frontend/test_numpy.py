"""Plain NumPy code gives the same under `trace`."""

import collections.abc
import copy
import io
import itertools
import json
import math
import operator
import pickle
import re
import warnings

import numpy as np
import pytest
import scipy.special
from oracle import assert_same, check, check_call, integers, is_skipped, normal

import tracejit as tj

A, B, V = normal(5, 7), normal(5, 7, seed=1), normal(7)
CUBE = normal(3, 4, 5)
INTS, PLACES = integers(5, 7), integers(2, 3, low=-5, high=5, dtype=np.int64)
SPECIAL = np.array(
    [0.0, -0.0, 1e-20, 0.5, -0.5, 1, -1, 2.5, 8, 1000, -30, 89, 1e30, np.inf, -np.inf, np.nan], np.float32
)

UNARY = """negative positive absolute fabs sign signbit square reciprocal sqrt exp exp2 expm1 log log2 log10 log1p
    floor ceil trunc rint tanh arcsin arccos arctan sinh cosh arcsinh arccosh arctanh isnan isinf isfinite logical_not
    deg2rad rad2deg""".split()
BINARY = """add subtract multiply divide maximum minimum fmax fmin arctan2 copysign hypot logaddexp equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_xor""".split()


def each(names):
    ufuncs = [getattr(np, name) for name in names]
    return lambda *arrays: [ufunc(*arrays) for ufunc in ufuncs]


# Each is one graph that a file can hold.
PURE = {
    "unary": (each(UNARY), SPECIAL),
    "binary": (each(BINARY), SPECIAL[:, None], SPECIAL),
    "trigonometry": (each(["sin", "cos", "tan"]), normal(9, dtype=np.float64)),
    "operators": (
        lambda a, b: (2 - a * b / 3, a // 0.5, a % 0.75, -(abs(a) ** 1.5), 2**a, a**2, +a, *divmod(a, 2)),
        A,
        B,
    ),
    "integer operators": (lambda i: (i // 4, i % -4, i**3, i / 2, ~i & 5 | 8 ^ i, i << 2, i >> 1, np.floor(i)), INTS),
    "booleans": (lambda a: ((a > 0) + (a > 1), (a > 0) * (a < 1), ~(a > 0) ^ True, (a > 0) * 2, (a > 0).sum()), A),
    "broadcast": (lambda a, v: a[:, None, :1] * v[:, None] + v, A, V),
    "where and clip": (
        lambda a, v: (np.where(a > 0, a, v), np.where(a, 1, 0.5), a.clip(-1, v), np.clip(a, None, 0)),
        A,
        V,
    ),
    "casts": (lambda a: (a.astype(np.int8), a.astype("float16"), a.astype(bool), a.astype(float)), A * 20),
    "sums": (lambda c: (c.sum(), np.sum(c, 1), c.sum(axis=(0, -1), keepdims=True), c.prod(-1), c.mean(0)), CUBE),
    "integer sums": (lambda i: (i.sum(), i.astype(np.uint8).sum(0), i.mean(1), i.sum(dtype=np.int8), i.var()), INTS),
    "extremes": (lambda c: (c.max(), np.min(c, 1), c.argmax(), c.argmin(1), np.argmax(c, -1, keepdims=True)), CUBE),
    "extremes with NaN": (lambda x: (x.max(), x.argmax(), x.argmin()), SPECIAL),
    "statistics": (lambda a: (a.var(0), a.std(1, ddof=1), np.linalg.norm(a), np.linalg.norm(a, 1, axis=0)), A),
    "truth": (lambda i: (i.any(), i.all(0), np.count_nonzero(i, 1), np.add.reduce(i), np.maximum.reduce(i, 1)), INTS),
    "products": (lambda a, b, v: (a @ b.T, a @ v, v @ a.T, v @ v, np.dot(a.T, b), np.outer(v, a[0])), A, B, V),
    "batched products": (lambda c: (c @ c.mT, c @ c[0].T, c[0].T @ c, c[:, None] @ c.mT, c[0, :, 0] @ c), CUBE),
    "integer product": (lambda i: (i @ i.T, (i > 5) @ (i.T > 5)), INTS),
    "slices": (lambda a: (a[1:, :-2] + 1, a[::-1, ::2] + 1, a[-2, 5:1:-2] + 1, a[2, 3], a[..., None, 4:100] + 1), A),
    "empty slices": (lambda a: (a[3:1] + 1, a[9:].sum(0), a[:0].T @ a[:0], a[:0].any()), A),
    "reshapes": (lambda c: (c.reshape(-1, 5) + 1, c.T.ravel(), c.flatten(), np.moveaxis(c, 0, 2) + 1), CUBE),
    "axes": (lambda c: (np.expand_dims(c, (0, -1)).squeeze(0) + 1, c.swapaxes(0, 2) + 1, np.flip(c, 1) + 1), CUBE),
    "joins": (
        lambda a, v: (np.concatenate([a, v[None]]), np.stack([v, v], 1), np.hstack([a, a > 0]), np.vstack([v, a])),
        A,
        V,
    ),
    "copies": (lambda a: (a.repeat(2, 0), np.tile(a, (2, 1, 2)), np.roll(a, -2, 1), np.pad(a, 1), np.diff(a)), A),
    "gathers": (
        lambda a, p: (a[p], a[:, p], a[p, p], a[[0, -1], 1:], a[p[0, 0]] + 1, np.take(a, p), a.take(p, 1)),
        A,
        PLACES,
    ),
    "gathers apart": (
        lambda c: (c[[0, 2], :, [1, 4]], c[:, [[0], [1]], [1, 4]], c[1, :, [0, 3]], c[None, ..., [1]]),
        CUBE,
    ),
    "gather from a range": (lambda p: (r := np.arange(6))[p.ravel()] + r, PLACES),
    "along an axis": (lambda a: np.take_along_axis(a, a.argmax(1)[:, None], 1), A),
    "masks": (lambda a: (a[a > 0] * 2, a[a[:, 0] > 0], a[:, a[0] < 0].sum(1), a[a > 0].mean(), a[a > 99]), A),
    "nonzero": (lambda i: (*np.nonzero(i > 3), np.flatnonzero(i), np.argwhere(i < 0), *np.where(i[0])), INTS),
    "creation": (
        lambda v: (np.zeros(v.shape) + np.ones_like(v), np.full(3, 2), np.arange(v.shape[0]) + v, np.eye(2)),
        V,
    ),
    "constants": (
        lambda v: (v + np.linspace(0, 1, 7), v[:2] * [1, 2], np.array([v[0], 2 * v[1]]), v * np.float64(2)),
        V,
    ),
    "sizes as operands": (lambda a: a / a.shape[1] + (a.size - a.shape[0] // 2), A),
    "no axes": (lambda x: (x + 1, x[()], x[None] * 2, x.sum(), np.where(x > 0, x, 0), x.copy()), np.array(2.0)),
}


def fill_by_rows(a):
    out = np.empty((3, a.shape[1]))
    for i in range(3):
        out[i] = a[i] * i
    out[1:, ::2] += 1
    out.T[0] = -1
    out[out < -0.5] = 0
    return out


PURE["local writes"] = (fill_by_rows, A)


@pytest.mark.parametrize(
    "options", [{"opt_level": 0}, {"opt_level": 1}, {}, {"symbolic_shape": True}], ids=["O0", "O1", "O2", "symbols"]
)
@pytest.mark.parametrize("name", PURE)
def test_is_one_graph(name, options):
    traced = check(*PURE[name], symbolic=True, **options)
    assert traced.stats.compiles == 1
    assert is_skipped(traced)


@pytest.mark.parametrize("name", PURE)
def test_through_a_file(name):
    function, *arguments = PURE[name]
    traced = tj.trace(function, capture_as_const=True)
    expected = traced(*arguments)
    file = io.BytesIO()
    traced.dump(file)
    results = tj.load(io.BytesIO(file.getvalue()))(*arguments)
    if isinstance(expected, list | tuple):
        assert_same(list(results), [np.asarray(value) for value in expected])
    else:
        assert_same(results, np.asarray(expected))


@pytest.mark.parametrize(
    "name", ["slices", "empty slices", "reshapes", "copies", "masks", "local writes", "statistics"]
)
def test_symbols_serve_other_sizes(name):
    function, example = PURE[name]
    traced = check(function, example, symbolic_shape=True)
    for shape in [(11, 20, 5), (3, 4, 5), (4, 9, 10)]:
        check_call(traced, function, normal(*shape[: example.ndim]))


def write_through_views(a, b):
    row, flat = a[1], a.reshape(-1)
    row *= 2
    flat[::3] = b.ravel()[::3]
    a.T[2] += row[:5]
    return row.sum(), flat + 0


def write_to_a_copy(a):
    a.T.reshape(-1)[:] = 0
    a[:, 0].ravel()[:] = 0
    a[[0, 1]][:] = 0
    a.astype(np.float32).fill(0)


def scalars_are_copies(a):
    first = a[0, 0]
    total = first
    total += 1
    a[0, 0] = 9
    return first, total


def swap(a, b):
    a[:], b[:] = b.copy(), a.copy()


WRITES = {
    "through views": (write_through_views, A, B),
    "to a copy": (write_to_a_copy, A),
    "scalars are copies": (scalars_are_copies, A),
    "swap": (swap, A, B),
    "out": (lambda a, b: np.multiply(np.add(a, 1, out=b), b, a[::-1]), A, B),
    "out of a reduction": (lambda a, v: np.sum(a, axis=0, out=v), A, V),
    "overlapping": (lambda v: operator.iadd(v[1:], v[:-1]), V),
    "casting": (lambda i, a: operator.setitem(i, (slice(2), ...), a[None, :2] * 5), INTS, A),
    "by a mask": (lambda a, v: operator.setitem(a, a[:, 0] > 0, v), A, V),
    "at a computed place": (lambda a: operator.setitem(a, (a[:, 0].argmax(), -1), 7), A),
    "copyto and fill": (lambda a, v: (np.copyto(a, v), v.fill(3)), A, V),
}


@pytest.mark.parametrize("options", [{"opt_level": 0}, {}, {"symbolic_shape": True}], ids=["O0", "O2", "symbols"])
@pytest.mark.parametrize("name", WRITES)
def test_writes_reach_the_caller(name, options):
    assert is_skipped(check(*WRITES[name], symbolic=True, **options))


def partition_in_place(a):
    doubled = a * 2
    a.partition(3)
    return doubled + a


def keep_real_view(a):
    b = a + 1
    diagonal = np.lib.stride_tricks.as_strided(b, (5,), (32,))
    before = b * 2
    diagonal[:] = 0
    b += 1
    return before, b, diagonal.sum()


def add_to_real(a):
    total = np.random.default_rng(0).random(a.shape)
    total += a
    total[0] = a[1]
    return total


def largest_or_none(a):
    try:
        return a[a > 99].max()
    except ValueError:
        return None


def with_other_dtypes(v, p):
    records = np.zeros(7, [("x", "f8"), ("n", "i4")])
    records["x"] = v
    return records["x"] * v, np.datetime64("2020-01-01") + p, p.astype(str), np.array(list("abcde"))[p]


HOST = {
    "function": (lambda a: np.unwrap(a * 9) + np.linalg.pinv(a).T, A),
    "several results": (lambda i: (np.intersect1d(i + 1, i, return_indices=True), np.linalg.qr(i / 2)[1]), INTS),
    "method": (lambda a: (a + 1).argpartition(2).trace(), A),
    "in place": (partition_in_place, A),
    "kept view": (keep_real_view, A),
    "real target": (add_to_real, A),
    "ufunc methods": (lambda a: (np.add.reduceat(a, [0, 2]), np.negative.at(a, [0, 1]), a * 2), A),
    "scipy": (lambda a: scipy.special.gammaln(a * a) + scipy.special.softmax(a, axis=1), A),
    "scalars as counts": (lambda i: ([1] * i[0].size, abs(i[0, 0]) * (1,), math.trunc(i.mean()), "ab" * i.max()), INTS),
    "array as a shape": (lambda p: np.random.default_rng(0).random(abs(p[0]) + 1), PLACES),
    "many axes": (lambda a: (a.reshape((1,) * 20 + a.shape).sum(), np.zeros((1,) * 20)), A),
    "other dtypes": (with_other_dtypes, V, PLACES),
    "ties": (lambda i: np.argsort(i.ravel() % 3), INTS),
    "power of bools": (lambda a: (a > 0) ** 2, A),
    "error from a size": (largest_or_none, A),
    "values": (lambda v: (float(v.sum() * 0), (v > 0).tolist(), f"{v[0]:.2f}", str(v > 0), 9 in v, bytes(v)), V),
    "attributes": (lambda a: (a.T.strides, a.flags.c_contiguous, a.flat[8], a.nbytes, hasattr(a, "toarray")), A),
    "copies": (lambda a: (copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a + 1))), A),
    "branch": (lambda a: a[: int((a > 0).sum()) % 5] * 2 if a.max() > 0 else a, A),
    "size from data": (lambda a: (len(a[a > 0]), a[a > 0].shape, a[a > 0][:3] + a[a < 0][:3]), A),
}


@pytest.mark.parametrize("symbolic_shape", [None, True])
@pytest.mark.parametrize("name", HOST)
def test_what_has_no_lowering_runs_in_numpy(name, symbolic_shape):
    assert not is_skipped(check(*HOST[name], symbolic_shape=symbolic_shape))


DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


@pytest.mark.parametrize("name", ["add", "divide", "floor_divide", "power", "arctan2", "less", "left_shift", "matmul"])
def test_promotion(name):
    ufunc = getattr(np, name)

    def dtypes(*arrays):
        found = []
        for a, b in itertools.product(arrays, [*arrays, True, 2, 2.0, np.float32(2), np.int16(2)]):
            try:
                found.append(ufunc(a, b).dtype)
            except (TypeError, ValueError):
                found.append(None)
        return found

    arrays = [np.ones(2, dtype) for dtype in DTYPES]
    assert tj.trace(dtypes)(*arrays) == dtypes(*arrays)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_every_dtype(dtype):
    x = integers(3, 19, low=1, high=12, dtype=dtype)
    check(lambda x: (x * x - 1, x // 3, x % 3, np.sqrt(x), x.max(1), x.sum(0), x.T @ x, x[x > 5]), x, symbolic=True)


ERRORS = {
    "broadcast": (lambda a: a + a.T, ValueError),
    "matmul": (lambda a: a @ a, ValueError),
    "reshape": (lambda a: a.reshape(4, -1), ValueError),
    "axis": (lambda a: a.sum(2), np.exceptions.AxisError),
    "index": (lambda a: a[5], IndexError),
    "too many indices": (lambda a: a[0, 0, 0], IndexError),
    "float index": (lambda a: a[a], IndexError),
    "mask": (lambda a: a[a[0] > 0], IndexError),
    "empty maximum": (lambda a: a[:0].max(), ValueError),
    "unsafe cast": (lambda a: operator.iadd(a.astype(int), 0.5), TypeError),
    "growing in place": (lambda a: operator.iadd(a[0], a), ValueError),
    "bool minus": (lambda a: -(a > 0), TypeError),
    "large integer": (lambda a: a.astype(np.uint8) + 256, OverflowError),
    "negative power": (lambda a: a.astype(int) ** -1, ValueError),
    "broadcast view": (lambda a: operator.iadd(np.broadcast_to(a, (2, 5, 7)), 1), ValueError),
    "truth": (lambda a: bool(a), ValueError),
    "attribute": (lambda a: a.numpy(), AttributeError),
    "hash": (hash, TypeError),
    "modulus": (lambda a: pow(a, 2, 5), TypeError),
    "length of a scalar": (lambda a: len(a.sum()), TypeError),
    "iterating over a scalar": (lambda a: list(a.sum()), TypeError),
    "computed index": (lambda a: a[a.argmax() + 5], IndexError),
    "nothing to take": (lambda a: a[:0].take(0), IndexError),
    "index of an empty row": (lambda a: a[:, :0][a.argmax(0) + 5], IndexError),
    "large integer by index": (lambda a: operator.setitem(a.astype(np.uint8), ([0, 1], 0), [1, 256]), OverflowError),
    "too few values for a mask": (lambda a: operator.setitem(a, a > -9, a[0]), ValueError),
    "negative bin": (lambda a: np.bincount(a[0].astype(int) - 9), ValueError),
    "infinite range": (lambda a: np.histogram(a + np.inf), ValueError),
    "percentile": (lambda a: np.percentile(a, abs(a[0]) + 101), ValueError),
}


@pytest.mark.parametrize("name", ERRORS)
def test_errors_have_the_class_of_numpys(name):
    function, error = ERRORS[name]
    for version in (function, tj.trace(function)):
        with pytest.raises(error):
            version(A.copy())


def test_a_stand_in_passes_for_its_value():
    def kinds(a):
        total = a.sum()
        return [isinstance(a, np.ndarray), np.isscalar(a), np.isscalar(total), isinstance(total, np.floating),
                isinstance(a.shape[0], int), np.asarray(a) is a, np.ndim(a), np.result_type(a, 1.0)]  # fmt: skip

    check(kinds, A, symbolic=True, symbolic_shape=True)


def test_scalars_and_arrays_have_their_own_protocols():
    def protocols(a):
        kinds = collections.abc.Sized, collections.abc.Iterable, collections.abc.Hashable
        names = "__len__", "__iter__", "__round__", "dot", "mT", "is_integer", "sum"
        return [[isinstance(x, kind) for kind in kinds] + [hasattr(x, name) for name in names] for x in (a, a[0, 0])]

    check(protocols, A, symbolic=True)


def test_explain_names_all_that_runs_in_numpy():
    text = check(lambda a: (np.fft.fft(a), np.linalg.pinv(a), np.add.reduceat(a * 2, [0]), a.tobytes()), A).explain()
    for name in ("fft", "pinv", "add.reduceat", "tobytes"):
        assert re.search(rf"test_numpy\.py:\d+: {name} runs in NumPy", text)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, rng: rng.shuffle(a),
        lambda a, rng: np.random.shuffle(a * 2),
        lambda a, rng: rng.random(out=np.empty(3)),
        lambda a, rng: json.dumps(a.sum(dtype=float)),
    ],
)
def test_code_that_needs_a_real_array_is_told_how_to_get_one(function):
    with pytest.raises((TypeError, ValueError), match="exclude_from_trace"):
        tj.trace(function)(A.copy(), np.random.default_rng(0))


def test_that_advice_works():
    def shuffled(a):
        doubled = a * 2
        with tj.exclude_from_trace():
            np.random.default_rng(0).shuffle(np.asarray(doubled))
        return doubled + a

    check(shuffled, A, symbolic=True)


@pytest.mark.parametrize(
    "function", [lambda a: a.resize(35), lambda a: setattr(a, "shape", 35), lambda a: setattr(a, "dtype", np.int32)]
)
def test_an_argument_keeps_its_shape_and_dtype(function):
    with pytest.raises(tj.TraceError, match=r"test_numpy\.py:\d+: .*(reshape|view)"):
        tj.trace(function)(A.copy())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_element_on_an_edge_falls_in_numpys_bin(dtype):
    def counts(x):
        return np.histogram(x, 30)[0]

    traced = tj.trace(counts, symbolic=True)
    for low, high in np.sort(normal(50, 2, dtype=dtype)):
        check_call(traced, counts, np.linspace(low, high, 31))


def test_a_stand_in_acts_as_its_array_after_the_call():
    kept = []
    traced = tj.trace(lambda a: kept.extend([a * 2, a[1], a.sum()]))
    a = A.copy()
    traced(a)
    doubled, row, total = kept
    row += 1
    assert_same([doubled + 1, np.sum(doubled), a[1], total * 2], [A * 2 + 1, np.sum(A * 2), A[1] + 1, A.sum() * 2])
    assert_same(tj.trace(lambda x: x + doubled)(doubled), A * 4)


def test_a_result_that_is_an_argument_or_its_view_still_is():
    traced = tj.trace(lambda a: (a, a[1:].T))
    for _ in range(3):
        a = A.copy()
        same, view = traced(a)
        view[:] = 0
        assert same is a
        assert not a[1:].any()


def test_results_that_share_memory_still_do():
    traced = tj.trace(lambda a: ((b := a + 1), b, b[::2]))
    for _ in range(3):
        first, second, view = traced(A)
        assert first is second
        assert np.shares_memory(first, view)


def test_subclasses_and_other_dtypes_pass_through():
    traced = tj.trace(lambda x: x * 2)
    for value in (
        np.ma.array([1.0, 2.0], mask=[0, 1]),
        np.array([1j], np.clongdouble),
        np.array([1], ">i4"),
        np.array([1], object),
    ):
        result = traced(value)
        assert type(result) is type(value)
        assert result.tolist() == (value * 2).tolist()


def test_ops_run_in_numpy_when_errstate_raises():
    def divide(a):
        with np.errstate(divide="raise"):
            return 1 / a

    with pytest.raises(FloatingPointError):
        tj.trace(divide)(np.zeros(3))
    traced = check(lambda a: 1 / a, np.zeros(3))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        traced(np.zeros(3))


def test_a_loop_over_elements_finishes_in_numpy():
    def running_sum(v):
        for i in range(1, len(v)):
            v[i] += v[i - 1]
        return v * 2

    traced = tj.trace(running_sum)
    v = integers(2000, dtype=np.int64)
    with pytest.warns(UserWarning, match=r"test_numpy\.py:\d+: it works on single elements"):
        check_call(traced, running_sum, v)
    with warnings.catch_warnings(action="error"):
        check_call(traced, running_sum, v)
    assert traced.stats.body_runs == 1


def test_elements_that_scale_large_arrays_stay_traced():
    def polynomial(x, coefficients):
        total = 0 * x
        for i in range(260):
            total = total + coefficients[i] * x
        return total.shape

    assert is_skipped(check(polynomial, np.ones(5000), np.ones(260)))


def test_numpy_is_itself_outside_a_body():
    zeros = np.zeros
    check(lambda a: a + np.zeros(7), A)
    assert type(np) is type(io)
    assert np.zeros is zeros


def test_an_empty_base_takes_a_negative_power():
    assert tj.trace(np.power, symbolic=True)(np.ones((0, 2), np.int8), np.int8([[1, -1]])).shape == (0, 2)


@pytest.mark.parametrize(
    "equation",
    ["ab,ab->ab", "ab,ab->ba", "ab,bc->ac", "ab,bc->ca", "ab,cb->ac", "ab,cd->dbca", "ab,Ab->Aba", "aa,ab->ba"],
)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_einsum_lays_out_its_result_as_numpy_does(equation, orders):
    a, b = (np.arange(9.0).reshape(3, 3).copy(order) for order in orders)
    actual, expected = tj.trace(lambda a, b: np.einsum(equation, a, b), symbolic=True)(a, b), np.einsum(equation, a, b)
    np.testing.assert_array_equal(actual, expected)
    assert actual.strides == expected.strides


@pytest.mark.parametrize(
    ("program", "x"),
    [
        (lambda x: np.quantile(x, np.float32([0.1, 0.2, 0.3]), method="higher"), np.arange(11.0)),
        (lambda x: np.percentile(x, np.float32([70, 90]), method="lower"), np.arange(11.0)),
        (lambda x: np.digitize(x, np.linspace(x.min(), x.max(), 11)), np.array([-1.0, 0, 1])),
        (lambda x: np.vecdot(abs(x), x) + np.correlate(abs(x), x), np.float16([300, -300])),
        (lambda x: np.gradient(x, np.uint8(200), edge_order=2)[0] > 0, np.array([0.0, 2, 7, 9])),
        (lambda x: np.round(np.logaddexp.reduce(x) * 1e11), np.float32([0, -20])),
    ],
)
def test_intermediates_round_and_overflow_as_numpy_s_do(program, x):
    np.testing.assert_array_equal(tj.trace(program, symbolic=True)(x), program(x), strict=True)
