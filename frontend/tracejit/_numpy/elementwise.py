"""Lowerings of the elementwise functions that are not ufuncs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._numpy.lowering import (
    array,
    as_array,
    as_scalar_if_0d,
    common_dtype,
    exact,
    expect,
    inexact,
    is_integer,
    is_weak,
    lowers,
    real_array,
)


def from_parts(real: Any, imaginary: Any) -> Any:
    return as_scalar_if_0d(as_array(F.complex(exact(real), exact(imaginary)), like=real))


@lowers(np.where)
def where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return np.nonzero(condition)
    operands = (one if is_weak(one) else array(one) for one in branches)
    result = _core.apply_ufunc("where", (array(condition), *operands))
    return result if result.ndim else as_array(exact(result))


@lowers(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    conditions = [array(condition) for condition in condlist]
    choices = [choice if is_weak(choice) else array(choice) for choice in (*choicelist, default)]
    expect(len(choices) - 1 == len(conditions) > 0 and all(condition.dtype.kind == "b" for condition in conditions))
    result = array(choices[-1], common_dtype(choices))
    for condition, choice in zip(conditions[::-1], choices[-2::-1], strict=True):
        result = where(condition, choice, result)
    return result


@lowers(np.clip)
def _clip(a: Any, a_min: Any = np._NoValue, a_max: Any = np._NoValue, *, min: Any = None, max: Any = None) -> Any:
    if a_min is not np._NoValue or a_max is not np._NoValue:
        expect(a_min is not np._NoValue and a_max is not np._NoValue and min is None and max is None)
        min, max = a_min, a_max
    return clip(a, min, max)


def clip(a: Any, min: Any = None, max: Any = None) -> Any:
    a = real_array(a)
    if a.dtype.kind in "iu":  # A Python integer beyond the dtype is no bound.
        min = None if type(min) is int and min <= np.iinfo(a.dtype).min else min
        max = None if type(max) is int and max >= np.iinfo(a.dtype).max else max
    bounds = [bound if is_weak(bound) else array(bound) for bound in (min, max) if bound is not None]
    result = array(a, common_dtype([a, *bounds]))
    result = result if min is None else np.maximum(result, bounds[0])
    return np.positive(a) if not bounds else result if max is None else np.minimum(result, bounds[-1])


@lowers(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    expect(is_integer(decimals) and abs(decimals) <= 22 and a.dtype.kind != "b")
    if a.dtype.kind == "c":
        return from_parts(_round(a.real, decimals), _round(a.imag, decimals))
    if a.dtype.kind != "f" and decimals >= 0:
        return as_scalar_if_0d(a.copy("K"))
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(int(decimals))
    return (np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale).astype(a.dtype, copy=False)


lowers("fix")(lambda x: np.trunc(x))


@lowers(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def cleaned(part: Any) -> Any:
        limits = np.finfo(part.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        fills = [array(fill, part.dtype) for fill in (nan, high, low)]
        expect(not any(fill.ndim for fill in fills))
        return _select([part != part, part == np.inf, part == -np.inf], fills, part)

    kind = x.dtype.kind
    result = from_parts(cleaned(x.real), cleaned(x.imag)) if kind == "c" else cleaned(x) if kind == "f" else x.copy("K")
    if not copy and not x._is_scalar:
        _core.store(x, result)
        result = x
    return as_scalar_if_0d(result)


@lowers(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    expect(not is_weak(a) or not is_weak(b))
    a, b = a if is_weak(a) else array(a), b * 1.0 if is_weak(b) else inexact(b)
    result = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return result | ((a != a) & (b != b)) if equal_nan else result


lowers(np.isposinf)(lambda x: real_array(x) == np.inf)
lowers(np.isneginf)(lambda x: real_array(x) == -np.inf)
lowers(np.iscomplex)(lambda x: x.imag != 0)
lowers(np.isreal)(lambda x: x.imag == 0)


@lowers(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return angle * (180 / math.pi) if deg else angle


@lowers(np.sinc)
def _sinc(x: Any) -> Any:
    turned = math.pi * x
    return as_scalar_if_0d(where(turned == 0, 1, np.sin(turned) / where(turned == 0, 1, turned)))


# These give a Python bool, which is a host read. But only that one value is read.


@lowers(np.allclose)
def _allclose(*args: Any, **options: Any) -> bool:
    return bool(_isclose(*args, **options).all())


@lowers(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = array(a1), array(a2)
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b)) if equal_nan else a == b).all())
