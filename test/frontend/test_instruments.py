"""`check=True` and `profiling=True`."""

import contextlib
import ctypes
import json
import platform
import time

import numpy as np
import pytest
from oracle import assert_same, check, is_skipped, normal

import tracejit as tj
import tracejit.functional as F

X, Y = normal(100, 70), normal(100, 70, seed=1)
SUBNORMAL = np.float32([1, 1e-40, 3e-39])

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets a bit of MXCSR")


@contextlib.contextmanager
def flushing_to_zero():
    """What loading a library that was built with -ffast-math does. A cast up and down again then changes a value."""
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8000))
    try:
        yield
    finally:
        libm.fesetenv(saved)


def magnify(x):
    wide = x.astype(np.float64)
    same = wide.astype(np.float32)
    return same * 2.0**100


def magnify_in_place(x):
    x[...] = magnify(x)


@needs_x86
@pytest.mark.parametrize("earlier_calls", [0, 3])
@pytest.mark.parametrize("function", [magnify, magnify_in_place])
def test_check_names_the_first_op_that_differs(function, earlier_calls):
    traced = tj.trace(function, check=True)
    for _ in range(earlier_calls):
        traced(SUBNORMAL.copy())
    assert is_skipped(traced) == bool(earlier_calls)
    line = magnify.__code__.co_firstlineno + 2
    error = r"2 of 3 elements are off, by up to 3e-39 at \[2\]: compiled [\d.]+e-39, op by op 0"
    message = rf"^[^:]*test_instruments.py:{line}: cast: {error}$"
    with pytest.raises(tj.CheckError, match=message), flushing_to_zero():
        traced(SUBNORMAL.copy())
    traced(SUBNORMAL.copy())


@needs_x86
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: F.scan(lambda c, _: (magnify(c), None), x, length=1)[0], "loop"),
        (lambda x: F.cond(x[0] > 0, magnify, F.neg, x) + 0.5**70, "cond"),
        (lambda x: x[magnify(x) > 0], "cast( in _astype)?"),
        (lambda x: (magnify(x) > 0).sum(), "cast( in _astype)?"),
        (lambda x: F.softmax(magnify(x)[1:] * 1e9), "cast( in _astype)?"),
    ],
)
def test_check_sees_through_what_follows(function, op):
    x = tj.Tensor(SUBNORMAL)
    with pytest.raises(tj.CheckError, match=rf"test_instruments.py:\d+: {op}: "), flushing_to_zero():
        tj.trace(function, check=True)(x)


def cancels(x, y):
    return x * 3 - y * 3 - (x - y) * 3


def turns_on_a_rounding(x, y):
    residue = x * 1.1 - (x * 0.55) * 2
    return residue > 0, np.argmax(residue, axis=1), np.floor(residue), x[residue < 0]


def overflows(x, y):
    return np.minimum(np.log(np.exp(x * 100) + np.exp(y * 100)), 150), np.log(1 + x * 1e-9), np.exp(x * 1e-9) - 1


def iterates_chaos(x, y):
    return F.scan(lambda c, _: (3.9 * c - 3.9 * c * c + 1e-9, None), F.sigmoid(x[0]), length=99)[0]


def stops_only_if_exact(x, y):
    count = F.while_loop(lambda c: c != 8, lambda c: c + 0.25, 0.0)
    return count + (x * 1.1 - (x * 0.55) * 2) * 1e9


def sums(x, y):
    centered = x - x.mean(axis=0)
    return centered.sum(axis=0), centered.T @ y, np.cumsum(x * y + 1, axis=0), (1 + x / 99).prod(axis=0)


def writes_a_view(x, y):
    x[::2] += y[1::2] * x[1::2]
    return ((x + 1j * y) ** 3 - x**3).sum(axis=1), (x.astype(np.float16) * 3 + 1).sum(axis=1)


@pytest.mark.parametrize(
    "function", [cancels, turns_on_a_rounding, overflows, iterates_chaos, stops_only_if_exact, sums, writes_a_view]
)
def test_check_allows_what_rounding_and_stable_forms_explain(function):
    checked, unchecked = tj.trace(function, check=True, symbolic_shape=True), tj.trace(function, symbolic_shape=True)
    for columns in (slice(None), slice(None, 9)):
        ours, theirs = X.copy()[:, columns], X.copy()[:, columns]
        results = [checked(ours, Y[:, columns]), unchecked(theirs, Y[:, columns])]
        got, wanted = ([np.asarray(part) for part in (r if type(r) is tuple else [r])] for r in results)
        assert_same([got, ours], [wanted, theirs])


def test_check_with_weights_splits_and_draws():
    weight = tj.Tensor(normal(70, 32))
    check(lambda x: F.relu(x @ weight).numpy() if x.sum() else None, X[:0], check=True)
    traced = tj.trace(lambda x: F.softmax(x @ weight) + tj.random.uniform(size=32) * float(x.max()), check=True)
    assert len({traced(X).numpy().tobytes() for _ in range(4)}) == 4


def test_profiling_times_each_launch():
    def run(x):
        product = x @ x.T
        total = F.scan(lambda c, row: (c * 0.5 + row, None), product[0], product)[0]
        return total * float(total[0]) if total[0] else total

    traced = tj.trace(run, profiling=True)
    start = time.perf_counter()
    for _ in range(3):
        traced(X)
    elapsed = time.perf_counter() - start
    launches = json.loads(json.dumps(traced.get_profile()))["profiler"]
    by_ops = {(launch["graph"], launch["ops"]): launch for launch in launches}
    assert by_ops[0, "matmul"]["line"].endswith(f"test_instruments.py:{run.__code__.co_firstlineno + 1}")
    assert (by_ops[0, "matmul"]["calls"], by_ops[0, "fma"]["calls"]) == (3, 300)
    assert launches[-1]["graph"] > 0
    assert all(launch["seconds"] > 0 for launch in launches)
    assert sum(launch["seconds"] for launch in launches) < elapsed


def test_profiling_counts_calls_that_skip_the_body():
    traced = tj.trace(lambda x: x + 1, profiling=True)
    with pytest.raises(tj.TraceError, match="call it first"):
        traced.get_profile()
    for _ in range(7):
        traced(X)
    assert (is_skipped(traced), [launch["calls"] for launch in traced.get_profile()["profiler"]]) == (True, [7])
    with pytest.raises(RuntimeError, match="profiling=True"):
        tj.trace(abs).get_profile()
