"""Lowerings of sums, extremes and running totals, and of their forms that skip NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    LOWERINGS,
    along_or_flat,
    array,
    as_array,
    as_result,
    axes_of,
    exact,
    expect,
    is_integer,
    lowers,
    real_array,
)
from tracejit._ops import Axes, DTypeLike, at
from tracejit.functional.math import place_of_extreme

UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}


def _working_dtype(name: str, a: Any, dtype: DTypeLike) -> np.dtype[Any]:
    if name in ("any", "all"):
        expect(dtype is None or np.dtype(dtype).kind == "b")
        return np.dtype(bool)
    if dtype is None and name in ("sum", "prod") and a.dtype.kind in "biu":
        dtype = np.uint64 if a.dtype.kind == "u" else np.int64
    working: np.dtype[Any] = a.dtype if dtype is None else np.dtype(dtype)
    expect(working.kind != "c" or name in ("sum", "prod"))
    return working


def masked(a: Any, where: Any, fill: Any) -> Any:
    """`fill` where a reduction's `where=` is false."""
    if where is True:
        return a
    mask = array(where)
    expect(mask.dtype.kind == "b")
    return np.where(np.broadcast_to(mask, a.shape), a, fill)


def reduce(
    name: str,
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = array(a)
    dtype, axes = _working_dtype(name, a, dtype), axes_of(a, axis)
    if dtype.kind == "b" and name in ("sum", "prod"):
        name = "any" if name == "sum" else "all"
    if initial is None and where is True:
        return _core.reduce(name, a, axes, bool(keepdims), dtype)
    identity = {"sum": False, "prod": True, "any": False, "all": True}.get(name)
    expect(identity is not None or initial is not None)
    start = None if initial is None else array(initial, dtype)
    expect(start is None or start.ndim == 0)
    # In any dtype, "any" and "all" are the extremes that allow an empty axis.
    primitive = {"max": "any", "min": "all"}.get(name, name)
    result = _core.reduce(
        primitive, masked(array(a, dtype), where, start if identity is None else identity), axes, bool(keepdims), dtype
    )
    return result if start is None else UFUNCS[name](start, result)


def _without_dtype(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, **options: reduce(name, a, axis, None, **options)


lowers(np.sum)(functools.partial(reduce, "sum"))
lowers(np.prod)(functools.partial(reduce, "prod"))
for _name in ("max", "min", "amax", "amin", "any", "all"):
    lowers(_name)(_without_dtype(_name[-3:]))


@lowers(np.count_nonzero)
def _count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    expect(_COUNTS_ARE_NUMPY_INTEGERS or axis is not None or keepdims)
    return reduce("sum", array(a, bool), axis, keepdims=keepdims)


_COUNTS_ARE_NUMPY_INTEGERS = isinstance(np.count_nonzero(0), np.integer)  # Since NumPy 2.3.


@lowers(np.ptp)
def _ptp(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return reduce("max", a, axis, keepdims=keepdims) - reduce("min", a, axis, keepdims=keepdims)


def _place(name: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    expect(axis is None or is_integer(axis))
    return as_result(place_of_extreme(name, exact(real_array(a)), axis, keepdims, np.int64))


lowers(np.argmax)(functools.partial(_place, "max"))
lowers(np.argmin)(functools.partial(_place, "min"))


def accumulate(name: str, a: Any, axis: int | None = None, dtype: DTypeLike = None) -> Any:
    a, axis = along_or_flat(a, axis)
    dtype = _working_dtype(name, a, dtype)
    expect(dtype.kind != "c" or name == "sum")
    if dtype.kind == "b":
        name = "max" if name in ("sum", "max", "any") else "min"
    return as_array(_core.accumulate(name, exact(a, dtype), axis), like=a)


def _cumulative(
    name: str, x: Any, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Any:
    expect(axis is not None or x.ndim <= 1)
    totals = accumulate(name, x, axis, dtype)
    if not include_initial:
        return totals
    axis = _core.normalize_axis(axis or 0, totals.ndim)
    nothing = reduce(name, totals[at(axis, slice(0))], axis, totals.dtype, keepdims=True)
    return np.concatenate([nothing, totals], axis)


for _name in ("sum", "prod"):
    lowers(f"cum{_name}")(functools.partial(accumulate, _name))
    lowers(f"cumulative_{_name}")(functools.partial(_cumulative, _name))


def without_nan(a: Any, fill: Any) -> Any:
    a = array(a)
    return np.where(a == a, a, fill) if a.dtype.kind in "fc" else a


def _skipping_nan(function: Callable[..., Any], fill: int) -> Callable[..., Any]:
    return lambda a, *args, **options: LOWERINGS[function](without_nan(a, fill), *args, **options)


lowers(np.nansum)(_skipping_nan(np.sum, 0))
lowers(np.nanprod)(_skipping_nan(np.prod, 1))
lowers(np.nancumsum)(_skipping_nan(np.cumsum, 0))
lowers(np.nancumprod)(_skipping_nan(np.cumprod, 1))


def extreme_of_numbers(name: str, a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """NaN only where there is nothing else."""
    a = real_array(a)
    extreme = reduce(name, without_nan(a, -np.inf if name == "max" else np.inf), axis, keepdims=keepdims)
    if a.dtype.kind != "f":
        return extreme
    return np.where(reduce("any", a == a, axis, keepdims=keepdims), extreme, np.nan)[()]


def _place_among_numbers(name: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    place = _place(name, without_nan(a, -np.inf if name == "max" else np.inf), axis, keepdims=keepdims)
    if a.dtype.kind == "f":
        _core.require_none(reduce("all", a != a, axis), "a slice holds nothing but NaN")
    return place


for _name in ("max", "min"):
    lowers(f"nan{_name}")(functools.partial(extreme_of_numbers, _name))
    lowers(f"nanarg{_name}")(functools.partial(_place_among_numbers, _name))
