"""Inputs that find faults in numerical code, and a way to run NumPy code with nothing left to NumPy."""

import numpy as np

import tracejit as tj

FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64")]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def compiled(function, *arguments, **options):
    """Fails if an op ran in NumPy, where it would only be compared with itself."""
    traced = tj.trace(function, symbolic=True, **options)
    results = traced(*arguments)
    assert traced.stats.kernels > 0
    assert "runs in NumPy" not in traced.explain()
    return results


def special(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, -1, -2, -3, -7, -100]).astype(dtype)
        return np.r_[np.array([info.min, info.min + 1, info.max // 3, info.max - 1, info.max], dtype), small]
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.eps]
    plain = [0.1, 0.5, 1 - info.epsneg, 1, 1.5, 2, 2.5, 3, 7, 10]
    edges = [88.5, 100, 127.5, 255.9, 256, 709.5, 740, 32768, 65519, 65520, 2**23 + 1, 2**31, 2**32, 2**52 + 1]
    huge = [2.0**63, 2.0**64, 1e30, info.max, np.inf, np.nan]
    with np.errstate(over="ignore"):
        values = np.array(tiny + plain + edges + huge, np.float64).astype(dtype)
    return np.r_[values, -values]


def random(dtype, count, rng):
    """Any bits, and for floats also the ranges where functions do most of their changing."""
    if dtype.kind == "b":
        return rng.integers(0, 2, count).astype(dtype)
    bits = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind != "f":
        return bits
    bits[np.isnan(bits)] = np.nan  # No signalling ones: C libraries disagree on them.
    spreads = [rng.uniform(-limit, limit, count) for limit in (1, 6, 110, 750)]
    magnitudes = rng.uniform(-1, 1, count) * 2.0 ** rng.integers(-30, 30, count)
    right_angles = np.arange(count) * np.arccos(np.longdouble(0))
    with np.errstate(over="ignore"):
        return rng.permutation(np.concatenate([bits, *spreads, magnitudes, right_angles]).astype(dtype))


def operands(dtype, arity, count):
    """All combinations of special values, then random ones. The length is odd, so that there is a tail."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*[special(dtype)] * arity)
    arrays = [np.r_[grid.ravel(), random(dtype, count, rng)] for grid in grids]
    return [array[: (array.size - 1) | 1] for array in arrays]


def identical(a, b):
    """Elementwise. NaN equals NaN, and 0 differs from -0."""
    return ((a == b) & (np.signbit(a) == np.signbit(b))) | ((a != a) & (b != b))
