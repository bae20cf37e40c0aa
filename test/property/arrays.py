"""The arguments of random programs."""

import math

import numpy as np

DTYPES = [
    *["float32"] * 5,
    *["float64", "int32"] * 2,
    *"float16 bool int8 int16 int64 uint8 uint16 uint32 uint64 complex64 complex128".split(),
]
LAYOUTS = ["dense"] * 5 + ["fortran", "spaced", "reversed"]


def _special_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, limits.bits], dtype)
    limits = np.finfo(dtype)
    magnitudes = np.array([0, np.nan, np.inf, limits.max, limits.tiny, limits.smallest_subnormal, 0.5, 2.5], dtype)
    return np.concatenate([magnitudes, -magnitudes])


def make_contents(random, shape, dtype):
    """Small whole numbers, with at times some fractions or special values among them."""
    data, dtype = np.random.default_rng(random.randrange(1000)), np.dtype(dtype)
    values = data.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 4, shape).astype(dtype)
    if dtype.kind == "c":
        values.imag = data.integers(-3, 4, shape)
    flavour = random.choice(["whole", "whole", "fractions", "special"])
    if flavour == "fractions" and dtype.kind == "f":
        values[...] = data.choice(data.standard_normal(50), shape)
    if flavour == "special" and dtype.kind in "iuf":
        places = data.random(shape) < random.choice([0.5, 3 / max(math.prod(shape), 1)])
        values[places] = data.choice(_special_values(dtype), np.count_nonzero(places))
    return values


def lay_out(contents, layout):
    """A new array."""
    if layout == "spaced" and contents.ndim:
        return np.repeat(contents, 2, axis=-1)[..., ::2]
    if layout == "reversed" and contents.ndim:
        return contents[::-1].copy()[::-1]
    return contents.copy(order="F" if layout == "fortran" else "C")
