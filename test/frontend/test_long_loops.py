"""Unrolled loops stay cheap to compile and bounded, and what tracing would slow runs in NumPy."""

import functools
import time
import warnings

import numpy as np
import pytest
from oracle import assert_same, check_call, normal

import tracejit as tj

double = functools.partial(normal, dtype=np.float64)


def growing_rows(a, n):
    for i in range(1, n):
        a[i, :i] = a[i - 1, :i] * 0.5 + a[:i, i]


def shrinking_blocks(a, n):
    for k in range(n - 1):
        a[k + 1 :, k + 1 :] -= 0.01 * np.outer(a[k + 1 :, k], a[k, k + 1 :])


def shrinking_products(a, n):
    out = np.zeros((n, n))
    for i in range(n):
        out[i, i:] = a[:, i] @ a[:, i:]
    return out


def growing_sums(a, n):
    out = np.empty((n, n))
    for i in range(n):
        out[i] = a[: i + 1].sum(0) / (i + 1)
    return out


def changing_scalars(a, n):
    counts = np.zeros((n, n), np.int16)
    for i in range(n):
        a[i] = a[i - 1] * np.cos(i) - 0.0 * i
        counts[i] = (a[i] > 0) * np.int16(-7 * i)
    return counts, a.astype(np.float32)


@pytest.mark.parametrize("loop", [growing_rows, shrinking_blocks, shrinking_products, growing_sums, changing_scalars])
def test_a_longer_loop_has_no_more_kernels(loop):
    kernels = []
    for n in (40, 120):
        traced = tj.trace(loop, symbolic=True)
        check_call(traced, loop, double(n, n), n)
        kernels.append(traced.stats.kernels)
    assert kernels[1] <= max(kernels[0], 12)


def test_a_loop_too_long_for_one_graph_is_cut_into_equal_parts():
    def smooth(a, b):
        for _ in range(9000):
            b[1:-1] = 0.5 * (a[:-2] + a[2:])
            a[1:-1] = 0.5 * (b[:-2] + b[2:]) + 0.001

    traced = tj.trace(smooth)
    with warnings.catch_warnings(action="error"):
        check_call(traced, smooth, double(2000), double(2000, seed=1))
    assert "too many ops are pending" in traced.explain()
    assert traced.stats.compiles <= 4


@pytest.fixture
def clock_is_used(monkeypatch):
    monkeypatch.delenv("TRACEJIT_RACE_NUMPY")


def pausing(is_slow_when_traced):
    """The pause dwarfs any noise. It stands for whatever makes one side slower."""

    def function(x):
        calls.append(type(x) is not np.ndarray)
        time.sleep(0.05 if calls[-1] == is_slow_when_traced else 0.001)
        x += 1
        return x * 2

    calls = []
    return function, calls


def test_a_function_that_loses_to_numpy_stays_there_and_warns_once(clock_is_used):
    function, calls = pausing(is_slow_when_traced=True)
    traced, x = tj.trace(function), np.zeros(3)
    with pytest.warns(UserWarning, match=r"test_long_loops\.py:\d+: .* now run in NumPy") as caught:
        assert_same([traced(x)[0] for _ in range(8)], list(np.arange(2.0, 18, 2)))
    assert (len(caught), calls[-3:]) == (1, [False] * 3)
    assert "run in NumPy" in traced.explain()
    traced(np.zeros(4))
    assert calls[-1], "other arguments get a race of their own"


def test_a_function_that_beats_numpy_stays_traced(clock_is_used):
    function, calls = pausing(is_slow_when_traced=False)
    traced = tj.trace(function)
    with warnings.catch_warnings(action="error"):
        for _ in range(8):
            traced(np.zeros(3))
    assert calls[-3:] == [True] * 3


@pytest.mark.parametrize("options", [{"symbolic": True}, {"capture_as_const": True}, {"without_host": False}])
def test_an_option_that_asks_for_a_graph_gets_no_race(clock_is_used, options):
    function, calls = pausing(is_slow_when_traced=True)
    traced = tj.trace(function, **options)
    for _ in range(4):
        traced(np.zeros(3))
    assert all(calls)


def test_a_function_that_keeps_compiling_warns_once():
    traced = tj.trace(lambda x: x + 1, symbolic_shape=False)
    with pytest.warns(UserWarning, match="compiled 16 times, most recently because a size") as caught:
        for size in range(1, 20):
            traced(np.zeros(size))
    assert [warning.filename for warning in caught] == [__file__]
