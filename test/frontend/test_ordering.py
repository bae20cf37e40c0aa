"""Sorts, searches, scans, places of extremes and compaction, against NumPy. test_targets.py repeats them."""

import gpu
import numpy as np
import pytest
from oracle import assert_same, integers, normal

import tracejit as tj
import tracejit.functional as F
from tracejit import _core
from tracejit._ops import composite
from tracejit.functional.ordering import search_sorted

SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42]
# Around the widths of vectors, of sorting networks, and of a partition's blocks.
LENGTHS = [1, 2, 3, 7, 8, 9, 16, 17, 31, 33, 64, 65, 100, 128, 129, 255, 256, 257, 300, 385, 1000, 5003]
if gpu.IS_TARGET and not gpu.IS_REAL:  # The stand-in is slow: just past a warp, a block and two tiles.
    LENGTHS = [1, 33, 257, 4100]


def exact(array):
    return tj.Tensor(array, dtype=array.dtype)


def awkward_rows(length, dtype):
    """Random, with few values, constant, rising, falling, an organ pipe, with near ties, and with extremes."""
    rng, dtype = np.random.default_rng(length), np.dtype(dtype)
    steps = np.arange(length)
    if dtype.kind == "f":
        spread, extremes = rng.standard_normal(length), rng.choice(SPECIAL, length)
        close = np.where(steps == 0, -1e3, 1 + rng.integers(0, 50, length) * float(np.finfo(dtype).eps))
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        spread = rng.integers(low, high, length, dtype, endpoint=True)
        extremes = rng.choice(np.array([low, high, 0, 1], dtype), length)
        close = np.where(steps == 0, dtype.type(high), rng.integers(0, 50, length).astype(dtype))
    rows = [spread, rng.integers(0, 3, length), steps * 0, steps, -steps, np.minimum(steps, steps[::-1]), close]
    return np.stack([row.astype(dtype) for row in [*rows, np.where(steps % 3 == 1, spread, extremes)]])


def stable_order(rows, descending):
    if not descending:
        return np.argsort(rows, kind="stable")
    return rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1]


@pytest.mark.parametrize("dtype", "float32 float64 int32 int64 uint32 uint64 float16 int8 bool".split())
def test_sort_and_topk(dtype):
    for length in LENGTHS:
        rows = awkward_rows(length, dtype)
        for descending in (False, True):
            order = stable_order(rows, descending)
            expected = np.take_along_axis(rows, order, -1)
            values, indices = F.sort(exact(rows), descending)
            np.testing.assert_array_equal(values.numpy(), expected, strict=True)
            assert_same(indices, order.astype(np.int32))
            for k in (1, 5, length // 7, length // 2):
                values, indices = F.topk(exact(rows), tj.Tensor(k), descending)
                np.testing.assert_array_equal(values.numpy(), expected[:, :k], strict=True)
                assert_same(indices, order[:, :k].astype(np.int32))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_the_first_values_without_their_places(dtype):
    first = composite(lambda x, k: F.ordering.sorted_along(x, 1, k))
    for length in LENGTHS:
        rows = awkward_rows(length, dtype)
        for k in (0, 1, 20, length // 2, length + 1):
            np.testing.assert_array_equal(first(exact(rows), tj.Tensor(k)).numpy(), np.sort(rows)[:, :k], strict=True)


def test_sort_keeps_the_signs_of_zeros():
    values, _ = F.sort(tj.Tensor([0.0, -0.0, 1.0, -0.0]))
    assert np.signbit(values.numpy()).sum() == 2


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_sort_along_any_axis_of_any_layout(dim):
    for x in (normal(5, 20, 3), normal(3, 20, 10).T[::2], normal(4, 0, 3)):
        assert_same(F.sort(x, dim=dim), (np.sort(x, dim), np.argsort(x, dim).astype(np.int32)))


def test_topk_clamps_k_and_can_give_only_the_last():
    x = normal(3, 9)
    order = np.argsort(-x).astype(np.int32)
    assert_same(F.topk(x, 99)[1], order)
    assert_same(F.topk(x, tj.Tensor(-4))[1], order[:, :0])
    assert_same(F.topk(x, 4, kth_only=True), (np.sort(x)[:, -4], order[:, 3]))
    assert_same(F.argsort(x[0], descending=True), order[0])
    with pytest.raises(ValueError, match="descending=False"):
        F.topk(x, -1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint32", "uint8"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_search_sorted(dtype, side):
    search = composite(lambda table, values: search_sorted(table, values, side == "right"))
    values = awkward_rows(77, dtype)
    for table in (values[0, :0], values[0, :1], np.sort(values[1]), np.sort(values.ravel())):
        assert_same(search(exact(table), exact(values)), np.searchsorted(table, values, side))


def test_signed_values_among_uint64_are_rounded_where_numpy_rounds_them():
    table, values = np.uint64([3, 2**62 + 1]), np.int64([-1, 3, 4, 2**62 + 2])
    assert_same(tj.trace(np.searchsorted, symbolic=True)(table, values), np.searchsorted(table, values))
    assert_same(tj.trace(np.isin)(values, table), np.isin(values, table))


SCANS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
accumulate = composite(lambda name, x, axis: _core.accumulate(name, x, axis))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in SCANS for dtype in ("float32", "int64")] + [("sum", "int8"), ("max", "bool")],
)
def test_scans(name, dtype):
    for length in (1, 5, 16, 67, 200):
        rows = awkward_rows(length, dtype)
        for x, axis in ((rows, 1), (rows.T.copy(), 0)):
            with np.errstate(all="ignore"):
                expected = SCANS[name].accumulate(x, axis, x.dtype)
            assert_same(accumulate(name, exact(x), axis), expected)


@pytest.mark.parametrize(
    ("shape", "program"),
    [
        ((50, 4), lambda m, x: m.cumsum(x * x, 1)),
        ((3, 70, 5), lambda m, x: m.cumsum(x, 1)),
        ((40, 40), lambda m, x: m.cumsum(x.T + x, 1)),
        ((6, 37), lambda m, x: m.cumsum(x.T.reshape(-1), 0)),
        ((9, 100), lambda m, x: m.cumsum(m.exp(x) / m.exp(x).sum(1, keepdims=True), 1)),
        ((100,), lambda m, x: m.cumsum(x[::-1], 0)),
        ((30, 1, 20), lambda m, x: m.cumsum(x, 1)),
    ],
)
def test_a_scan_takes_its_producers_into_one_kernel(shape, program):
    x, traced = normal(*shape), tj.trace(lambda x: program(F, x))
    assert_same(traced(tj.Tensor(x)), program(np, x.astype(np.float64)).astype(np.float32))
    assert traced.stats.kernels == 1


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 40, 33)])
def test_a_scan_of_a_sum_that_lacks_one_of_its_indices(shape, symbolic_shape):
    def program(x):
        twice = np.tile(x, 2)
        twice = twice - twice[::-1]
        return np.cumsum((twice * twice.sum(axis=1, keepdims=True)).transpose(1, 0, 2), axis=0)

    x = np.random.default_rng(0).integers(-9, 9, shape)
    assert_same(tj.trace(program, symbolic=True, symbolic_shape=symbolic_shape)(x), program(x))


@pytest.mark.parametrize("shape", [(1_000_000,), (100_000, 16)])
def test_running_sums_do_not_drift(shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(F.cumsum(x, 0).numpy(), np.cumsum(x, 0, np.float64), rtol=3e-7)


def test_running_sums_of_halves_do_not_stall():
    assert F.cumsum(np.ones(5000, np.float16), 0).numpy()[-1] == 5000


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_distribution_function_never_falls_and_is_flat_at_zeros(dtype):
    weights = np.maximum(normal(20_000, dtype=dtype), 0) ** 9
    steps = np.diff(F.cumsum(exact(weights), 0).numpy())
    assert (steps >= 0).all()
    assert (steps[weights[1:] == 0] == 0).all()


def test_a_running_product_stays_zero():
    x = np.float32([0] + [1e30] * 40)
    assert_same(accumulate("prod", exact(x), 0), x * 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8", "float16", "bool"])
def test_the_first_extreme_is_found(dtype):
    for length in (1, 3, 16, 67, 130):
        rows = awkward_rows(length, dtype)
        for x, axis in ((rows, 1), (rows.T.copy(), 0)):
            assert_same(F.argmax(exact(x), axis), x.argmax(axis).astype(np.int32))
            assert_same(F.argmin(exact(x), axis), x.argmin(axis).astype(np.int32))


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize(
    ("shape", "program"),
    [
        ((300, 301), lambda x: x.argmax()),
        ((300, 301), lambda x: x.T.argmin()),
        ((3, 40_000), lambda x: (x.argmax(1), x.max(1))),
        ((3, 40_000), lambda x: x[:, 1:].argmax()),
        ((20_000, 5), lambda x: x.argmin(0, keepdims=True)),
        ((40, 30), lambda x: abs(x[:, None] - x[:7]).sum(-1).argmin(1)),
    ],
)
def test_the_first_extreme_is_found_across_chunks_and_views(shape, program, symbolic_shape):
    traced, ties = tj.trace(program, symbolic_shape=symbolic_shape), integers(*shape, low=-900, high=900)
    for x in (ties, np.where(ties == 7, np.nan, ties), np.full(shape, -np.inf)):
        with np.errstate(all="ignore"):
            assert_same(traced(x.astype(np.float32)), program(x.astype(np.float32)))


@pytest.mark.parametrize("density", [0, 0.01, 0.2, 0.9, 1])
def test_compaction(density):
    for length in (0, 1, 63, 64, 65, 1000, 4099):
        mask, x = np.random.default_rng(length).random(length) < density, normal(length)
        assert_same(F.cond_take(mask, x), (x[mask], np.flatnonzero(mask).astype(np.int32)))


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_results_flow_on_in_one_graph_and_through_a_file(opt_level, tmp_path):
    def program(x, k):
        values, indices = F.topk(F.cond_take(x > 0, x)[0], k)
        return F.scatter(F.zeros_like(x), 0, indices, F.cumsum(values, 0)), F.argmax(F.sort(x)[0] * x)

    def reference(x, k):
        indices, result = np.argsort(-x[x > 0])[:k], np.zeros_like(x)
        result[indices] = np.cumsum(x[x > 0][indices])
        return result, np.asarray(np.argmax(np.sort(x) * x), np.int32)

    traced = tj.trace(program, symbolic=True, capture_as_const=True, opt_level=opt_level, dynamic_axes={"x": {0: "n"}})
    assert_same(traced(tj.Tensor(normal(30)), tj.Tensor(4)), reference(normal(30), 4))
    traced.dump(tmp_path / "graph.tj")
    graph = tj.load(tmp_path / "graph.tj")
    for length, k in ((1, 1), (500, 9), (20, 100), (20, 0)):
        assert_same(tuple(graph(normal(length), np.int32(k))), reference(normal(length), k))
