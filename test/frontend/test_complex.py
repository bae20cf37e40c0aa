"""Complex numbers: their functions' accuracy and special values, memory layouts, Tensors and files."""

import io
import itertools
import warnings

import numpy as np
import pytest
from oracle import assert_same, check, is_skipped, normal

import tracejit as tj
import tracejit.functional as F

DTYPES = [np.complex64, np.complex128]
FUNCTIONS = "absolute sqrt exp log sin cos tan sinh cosh tanh".split()


def complexes(*shape, dtype=np.complex128, seed=0):
    return from_parts(normal(*shape, dtype=float, seed=seed), normal(*shape, dtype=float, seed=seed + 1), dtype)


def from_parts(real, imaginary, dtype):
    result = np.empty(np.broadcast(real, imaginary).shape, dtype)
    result.real, result.imag = real, imaginary
    return result


def apply_all(z):
    return [getattr(np, name)(z) for name in FUNCTIONS]


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_are_accurate_over_the_whole_range(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    exponents = np.concatenate(
        [rng.uniform(limits.minexp - 20, limits.maxexp, (2, 3000)), rng.normal(0, 4, (2, 3000))], 1
    )
    z = from_parts(*(np.exp2(exponents) * rng.choice([-1, 1], exponents.shape)), dtype)
    with np.errstate(all="ignore"):
        for name, actual, exact in zip(
            FUNCTIONS, tj.trace(apply_all)(z), apply_all(z.astype(np.clongdouble)), strict=True
        ):
            fits = np.maximum(abs(exact.real), abs(exact.imag)) < limits.max
            errors = abs(actual - exact)[fits] / (abs(exact[fits]) + limits.tiny) / limits.eps
            assert errors.max() < 5, name


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_are_numpys(dtype):
    values = np.array([0.0, -0.0, 1.5, -2, np.inf, -np.inf, np.nan])
    z = from_parts(values[:, None], values, dtype).ravel()

    def everything(z):
        pairs = z[:, None], z
        binary = [ufunc(*pairs) for ufunc in (np.multiply, np.divide, np.less, np.less_equal, np.equal, np.maximum)]
        return [*apply_all(z), np.sign(z), np.angle(z), *binary]

    with np.errstate(all="ignore"):
        expected = everything(z)
    for number, (ours, theirs) in enumerate(zip(tj.trace(everything)(z), expected, strict=True)):
        # Where the other part is NaN, C leaves the sign of an infinity open.
        has_nan = np.isnan(theirs)
        for got, wanted in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
            got, wanted = (np.where(has_nan, abs(part), part) for part in (got, wanted))
            np.testing.assert_allclose(got, wanted, rtol=1e-6, err_msg=f"result {number}")


def test_branch_cuts_follow_the_sign_of_zero():
    check(lambda z: (np.sqrt(z), np.log(z), np.angle(z)), from_parts(-4, np.array([0.0, -0.0]), complex))


@pytest.mark.parametrize("dtype", DTYPES)
def test_division_does_not_overflow(dtype):
    z = complexes(40, dtype=dtype) * np.finfo(dtype).max ** 0.9
    check(lambda z: (z / z[::-1], (1 / z) / (1 / z[::-1])), z)


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"symbolic_shape": True}, {}], ids=["O0", "symbols", "O2"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_layouts_and_lengths(dtype, options):
    def update(z, w):
        z[1:] *= w[:-1]
        return z + w, (z * w).sum(-1)

    traced = tj.trace(update, **options)
    views = [lambda z: z, lambda z: z.T, lambda z: z[::-1, ::-1], lambda z: z[:, ::3]]
    for view, length in itertools.product(views, [1, 7, 16, 67] if options.get("symbolic_shape") else [19]):
        ours, theirs, w = (view(complexes(3, length, dtype=dtype, seed=seed)) for seed in (0, 0, 2))
        assert_same([traced(ours, w), ours], [update(theirs, w), theirs])


def test_memory_that_is_aligned_only_to_the_parts():
    floats = normal(31, dtype=float)
    shifted = floats[1:].view(complex)
    traced = tj.trace(lambda z: z * z)
    assert_same(traced(shifted), shifted * shifted)
    assert traced.stats.kernels == 1
    uneven = np.lib.stride_tricks.as_strided(shifted, (5,), (24,))
    assert_same(traced(uneven), uneven * uneven)


def test_a_formula_is_one_kernel():
    assert (
        check(lambda z, w: np.exp(z * w) / (abs(z) + 1j), complexes(1000), complexes(1000, seed=2)).stats.kernels == 1
    )


def test_large_products():
    check(lambda a, b: (a @ b / 20, a.T.conj() @ a / 20), complexes(37, 500), complexes(500, 41, seed=2))


def test_a_number_that_keeps_changing_becomes_an_input():
    traced, z = tj.trace(lambda z, c: z * c), complexes(5)
    for step in range(8):
        for number in (complex(step, -step), np.complex64(step + 1j)):
            assert_same(traced(z, number), z * number)
    assert traced.stats.compiles <= 4


def test_dropping_the_imaginary_part_warns_or_raises_as_in_numpy():
    def assign(a, z):
        a[:] = z

    with pytest.warns(np.exceptions.ComplexWarning):
        check(assign, np.zeros(3), complexes(3))
    with pytest.warns(np.exceptions.ComplexWarning):
        check(lambda z: z.astype(float), complexes(3))
    for function in (lambda z: np.floor(z), lambda z: z % 2, lambda z: assign(z.real, 1j), lambda z: float(z[0:2])):
        with pytest.raises(TypeError), warnings.catch_warnings(action="ignore"):
            tj.trace(function)(complexes(3))


def test_tensors():
    z, x = complexes(3, 4, dtype=np.complex64), normal(3, 4)

    def compute(t, x):
        t = t * 1
        t[0] = 2j
        return [t * x + 1j, abs(t), t.real, t.imag, t.conj() @ t.T, t.sum(0), t.mean(), t.prod(1), 1 / t, t == 2j]

    expected = compute(z, x)
    for function in (compute, tj.trace(compute)):
        assert_same(function(tj.Tensor(z.astype(complex)), tj.Tensor(x)), expected)
    made = [
        F.complex(x, 2),
        F.polar(x, x),
        F.angle(z),
        F.exp(z),
        F.imag(x),
        tj.Tensor(1j),
        F.zeros(2, dtype="complex128"),
    ]
    assert_same(
        made, [x + 2j, x * np.exp(1j * x), np.angle(z), np.exp(z), 0 * x, np.complex64(1j), np.zeros(2, complex)]
    )
    for refused in (lambda t: t.astype("float32"), F.max, F.floor, F.tan, F.var, F.sort, F.argmax):
        with pytest.raises(TypeError, match=r"test_complex\.py:\d+: .*(imaginary|complex)"):
            refused(tj.Tensor(z))


def test_dlpack_shares_memory():
    z = complexes(5)
    tensor = tj.from_dlpack(z)
    tensor *= 1j
    assert_same(z, complexes(5) * 1j)
    assert np.shares_memory(np.from_dlpack(tensor), z)


class PlainControl:
    """What `F`'s control flow means, for ndarrays."""

    @staticmethod
    def cond(pred, true_fn, false_fn, *operands):
        return (true_fn if pred else false_fn)(*operands)

    @staticmethod
    def while_loop(cond, body, values):
        while cond(*values):
            values = body(*values)
        return values

    @staticmethod
    def scan(fn, carry, xs, reverse=False):
        ys = []
        for x in xs[::-1] if reverse else xs:
            carry, y = fn(carry, x)
            ys.append(y)
        return carry, np.stack(ys[::-1] if reverse else ys)


def orbit(control, z, w):
    """Only the first carried value is used, and `w * w` is the same in each round."""

    def step(a, unused, n):
        return a * a + z * (w * w)[0], unused * a, n + 1

    return control.while_loop(lambda a, unused, n: n < 3, step, (z, w, 0))[0]


def swap_and_shrink(control, z, w):
    return control.while_loop(lambda a, b: abs(a).sum() > 0.5, lambda a, b: (b[::-1], a * 0.5j), (z, w))


def write_rows(control, z, w):
    def step(a, n):
        a[n] = a[n - 1] * w[n, 0]
        a[[0, 2], n] += 1j
        return a, n + 1

    return control.while_loop(lambda a, n: n < 4, step, (z * 1, 1))[0]


def recurrence(control, z, w):
    return [
        control.scan(lambda h, x: (h * 0.5j + x @ w, h.conj()), z[0], z, reverse=reverse) for reverse in (False, True)
    ]


def branches(control, z, w):
    return [
        control.cond(
            sign * z.real.sum() > 0, lambda a: (a, a[1:].T, a.sum()), lambda a: (w / a, a[:2] * w[0], a[0, 0]), z
        )
        for sign in (1, -1)
    ]


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"symbolic_shape": True}, {}], ids=["O0", "symbols", "O2"])
@pytest.mark.parametrize("program", [orbit, swap_and_shrink, write_rows, recurrence, branches])
def test_control_flow_carries_them(program, options):
    z, w = (complexes(5, 5, dtype=np.complex64, seed=seed) / 3 for seed in (0, 2))
    traced = tj.trace(lambda z, w: program(F, z, w), symbolic=True, **options)
    assert_same(traced(tj.Tensor(z), tj.Tensor(w)), program(PlainControl, z, w))


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"symbolic_shape": True}, {}], ids=["O0", "symbols", "O2"])
def test_scans_and_scatters(options):
    def update(z, w, k):
        totals = z.cumsum(0), np.cumsum(z * w, 1), z.T[::-1].cumsum()
        z[k, 1:] = w[: len(k), 1:] * 2
        np.add.at(w, (k, k), z[0, : len(k)])
        z[abs(z) > 2] = 1j
        return totals, w[k].imag

    check(update, complexes(5, 19), complexes(5, 19, seed=2), np.array([3, 0, 3, -1]), symbolic=True, **options)


def test_an_index_out_of_range_leaves_the_array_as_it_was():
    z = complexes(5)
    for function in (lambda z, k: np.add.at(z, k, 1j), lambda z, k: z[k].real[:1]):
        with pytest.raises(IndexError):
            tj.trace(function)(z, np.array([1, 5]))
    assert_same(z, complexes(5))


def test_what_orders_them_runs_in_numpy():
    def ordered(z):
        np.multiply.at(z, [0, 0], 2j)
        return np.sort(z), z.argsort(), z.argmax(), z.max(), np.median(z), np.unique(z), z.cumprod(), np.clip(z, 0, 1)

    assert "sort runs in NumPy" in check(ordered, complexes(7)).explain()


def test_a_file_with_complex_weights():
    weights = complexes(6, 20)
    traced = check(lambda z: z @ weights, complexes(4, 6), capture_as_const=True, dynamic_axes={"z": {0: "n"}})
    assert is_skipped(traced)
    file = io.BytesIO()
    traced.dump(file)
    z = complexes(6, 9, seed=2).T
    assert_same(tj.load(io.BytesIO(file.getvalue()))(z), z @ weights)
