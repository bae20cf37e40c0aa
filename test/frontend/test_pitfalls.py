"""Faults that users of other tracers and compilers have met, each at every level."""

import functools
import gc
import os
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, check_call, normal

import tracejit as tj
import tracejit.functional as F

K = 2
f32 = np.float32


@pytest.fixture(params=[0, 1, 2], ids=["O0", "O1", "O2"])
def trace(request):
    return functools.partial(tj.trace, opt_level=request.param)


def warm(traced, *arguments):
    for _ in range(5):
        traced(*arguments)
    return traced


def test_frozen_global(trace, monkeypatch):
    traced = warm(trace(lambda x: x * K), np.array([1, 2]))
    monkeypatch.setitem(globals(), "K", 5)
    assert traced(np.array([1, 2])).tolist() == [5, 10]


def test_frozen_argument(trace):
    traced, x = trace(lambda x, i: x + i), np.array([0])
    for i in range(1, 6):
        x = traced(x, i)
    assert (x[0], traced.stats.compiles) == (15, 2)


def test_frozen_branch(trace):
    traced = warm(trace(lambda x: x * 2 if x.any() else x - 1), np.array([1]))
    assert traced(np.array([0])).tolist() == [-1]


def test_frozen_draw(trace):
    traced = trace(lambda x: x + np.random.rand(4))
    assert len({traced(np.zeros(4)).tobytes() for _ in range(5)}) == 5
    assert traced.stats.compiles <= 2


def test_rare_branch(trace):
    random.seed(0)
    traced = trace(lambda x: x * 0 if random.random() < 0.1 else x)
    assert {traced(np.ones(1))[0] for _ in range(200)} == {0, 1}


def test_buffer_refilled(trace):
    buffer = np.ones(3)

    @trace
    def add(x):
        y = x + buffer
        buffer[:] = 0
        return y

    for _ in range(4):
        buffer[:] = 1
        assert add(np.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("columns", [32, 4096])
def test_stale_packed_weight(trace, columns):
    x, weight = normal(4, 8), normal(8, columns)
    traced = warm(trace(lambda x: x @ weight), x)
    weight[0] += 1
    assert_same(traced(x), x @ weight)


def test_frozen_size(trace, tmp_path):
    traced = trace(lambda x: F.arange(x.shape[0]) + x, capture_as_const=True, dynamic_axes={"x": {0: "n"}})
    traced(tj.Tensor([1.0, 1, 1]))
    traced.dump(tmp_path / "graph.tj")
    assert tj.load(tmp_path / "graph.tj")(np.ones(5, f32)).tolist() == [1, 2, 3, 4, 5]


def test_size_one_taken_for_a_broadcast(trace):
    assert warm(trace(lambda x: x.sum()), np.array([5]))(np.array([5, 6, 7])) == 18


def test_one_object_in_two_slots(trace):
    x = np.array([1])
    assert warm(trace(lambda a, b: a - b), x, x)(np.array([5]), np.array([2])).tolist() == [3]


@pytest.mark.parametrize("size", [5, 2_000_001])
def test_write_overtakes_read(trace, size):
    x = np.arange(size)
    trace(lambda x: x.__iadd__(x[::-1]))(x)
    assert (x == size - 1).all()


def test_result_overwritten(trace):
    traced = trace(lambda x: x + 1)
    assert [result[0] for result in [traced(np.array([i])) for i in range(1, 6)]] == [2, 3, 4, 5, 6]


def test_unsound_algebra(trace):
    zeroed, cancelled, inverse = trace(lambda x, y: (x * 0, x - x, 1 / (y + 0)))(f32([np.inf, np.nan, -2]), f32([-0.0]))
    assert_array_equal([zeroed, cancelled], [[np.nan, np.nan, 0]] * 2)
    assert (np.signbit(zeroed[2]), np.signbit(cancelled[2]), inverse[0]) == (True, False, np.inf)


def test_nan_lost_in_a_vector(trace):
    traced = trace(lambda x: x.max())
    for size in range(1, 41):
        for row in np.where(np.eye(size), f32("nan"), f32(1)):
            assert np.isnan(traced(row))


def test_spare_lanes_count(trace):
    traced = trace(lambda x: x.max())
    assert {traced(np.full(size, -3, np.int8)) for size in range(1, 71)} == {-3}
    check_call(trace(np.mod), np.mod, np.arange(7, dtype=np.int32), np.full(7, 3, np.int32))


def test_constant_loses_digits(trace):
    assert_array_equal(trace(lambda x: x * (1 / 3))(normal(99)), normal(99) * (1 / 3))


def test_masked_out_row(trace):
    def softmax(x):
        weights = np.exp(x - x.max())
        return weights / weights.sum()

    assert np.isnan(trace(softmax)(np.full(3, -np.inf, f32))).all()


def test_sum_drifts(trace):
    x = np.full((1_000_000, 2), 0.1, f32)
    assert_allclose(trace(lambda a, b: (a.sum(0), b.sum(1)))(x, x.T.copy()), np.full((2, 2), 1e5), rtol=1e-6)


def test_half_accumulator(trace):
    assert trace(lambda x: (x.sum(), (x[:1000] * 100).mean()))(np.ones(5000, np.float16)) == (5000, 100)


def test_variance_cancels(trace):
    result = trace(lambda x: F.layer_norm(x, 3, False))(tj.Tensor([30000.0, 30001, 30002]))
    assert_allclose(result.numpy(), [-1.2247, 0, 1.2247], atol=1e-4)


def test_division_traps(trace):
    quotient, remainder = trace(divmod)(np.int32([-(2**31), 7, -7, -7]), np.int32([-1, 0, 2, -2]))
    assert (quotient.tolist(), remainder.tolist()) == ([-(2**31), 0, -4, 3], [0, 0, 1, -1])


def test_fusion_skips_a_wrap(trace):
    assert trace(lambda x: (x + x).astype(np.int32))(np.uint8([200])).tolist() == [144]


def test_empty_operand(trace):
    assert_same(trace(np.matmul)(np.ones((2, 0)), np.ones((0, 3))), np.zeros((2, 3)))


def test_no_axes_taken_for_one(trace):
    assert_same(trace(lambda x: x + 1)(np.array(2.0)), np.float64(3))


def test_32_bit_offset(trace):
    x = np.zeros((65537, 32768), np.uint8)  # Only the pages that are touched take memory.
    x[-1] = 1
    assert trace(lambda x: x[-1].sum())(x) == 32768


def test_index_clamped(trace):
    traced = trace(lambda x, i: x[i])
    for make in (int, np.array, lambda i: np.array([i])):
        for i in (4, -5):
            with pytest.raises(IndexError):
                traced(np.arange(4), make(i))
        assert traced(np.arange(4), make(-1)) == 3


def test_layout_assumed_from_the_first_call(trace):
    x = normal(3, 3)
    traced = warm(trace(lambda x: x + 1), x)
    for view in (x.T, x[::-1], np.broadcast_to(x[0], (3, 3)), normal(6, 9)[::2, ::3], normal(9, 6)[::3, ::2]):
        assert_same(warm(traced, view)(view), view + 1)


def test_read_only_memory(trace, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    x = np.asarray(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert trace(lambda x: x + 1)(x).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="read-only"):
        warm(trace(lambda x: x.__iadd__(1)), np.ones(3))(x)


def test_threads(trace):
    traced, barrier = trace(lambda x: (x * np.ones(1)).sum()), threading.Barrier(8)

    def work(i):
        barrier.wait()
        return [traced(np.full(100_000, float(i))) for _ in range(10)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [[i * 100_000] * 10 for i in range(8)]


def test_fork(trace):
    x = np.ones(1 << 20, f32)
    traced = warm(trace(lambda x: np.sqrt(x * 4)), x)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        os._exit(0 if (traced(x) == 2).all() and (trace(lambda x: x - 7.5)(x) == -6.5).all() else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_leak(trace):
    def churn(count):
        by_length = trace(lambda x: x * 2)
        for size in range(1, count):
            weight = tj.Tensor(np.ones(1000))
            by_length(np.ones(size))
            warm(trace(lambda x, weight=weight: x + weight), tj.Tensor(1.0))
        assert by_length.stats.compiles == 2

    def live_bytes():
        gc.collect()
        return tj._core.pool_stats()[0]

    churn(5)
    before = live_bytes()
    churn(100)
    assert live_bytes() <= before
