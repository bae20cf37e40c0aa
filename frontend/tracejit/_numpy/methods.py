"""Lowerings of ndarray's methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy import elementwise, ordering, views
from tracejit._numpy.lowering import (
    as_scalar_if_0d,
    exact,
    expect,
    laid_out,
    lower,
    lowers,
    store_result,
)
from tracejit._ops import DTypeLike


def _one_or_all(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _copy(a: Any, order: str = "C", dtype: DTypeLike = None) -> Any:
    result = laid_out(exact(a, dtype), order, a)
    return as_scalar_if_0d(result) if a._is_scalar else result


def _astype(
    a: Any, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    dtype = np.dtype(dtype)
    expect(casting == "unsafe" or (casting != "same_value" and np.can_cast(a.dtype, dtype, casting)))
    if copy or a.dtype != dtype:
        return _copy(a, order, dtype)
    if order == "K":
        return a
    views = [a] * (order != "F") + [a.T] * (order != "C")
    return _core.copy_unless_contiguous(a, views, lambda: _copy(a, order, dtype))


@lowers(np.astype)
def _astype_function(x: Any, dtype: DTypeLike, *, copy: bool = True) -> Any:
    expect(_core.is_traced(x))
    return _astype(x, dtype, copy=copy)


def _fill(a: Any, value: Any) -> None:
    expect(np.isscalar(value) and not a._is_scalar)
    a[...] = value


def _transpose(a: Any, *axes: Any) -> Any:
    given: Any = _one_or_all(axes) if axes else None
    return views.transpose(a, [int(given)] if isinstance(given, int | np.integer) else given)


def _reshape(a: Any, *shape: Any, **options: Any) -> Any:
    expect(shape)
    return views.reshape(a, _one_or_all(shape), **options)


def _view(a: Any, dtype: DTypeLike = None) -> Any:
    expect(not a._is_scalar and (dtype is None or dtype is np.ndarray or np.dtype(dtype) == a.dtype))
    return a[...]


def _sort(a: Any, axis: int = -1, *args: Any, **options: Any) -> None:
    expect(axis is not None)
    _core.store(a, ordering.sort(a, axis, *args, **options))


def _conjugate(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


METHODS: dict[str, Callable[..., Any]] = {
    "copy": lambda a, order="C": _copy(a, order),
    "astype": _astype,
    "fill": _fill,
    "transpose": _transpose,
    "reshape": _reshape,
    "view": _view,
    "sort": _sort,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "flatten": lambda a, order="C": views.flattened(a, order, copies=True),
    "clip": lambda a, min=None, max=None, out=None: store_result(out, lambda: elementwise.clip(a, min, max)),
    "compress": lambda a, condition, *args, **options: lower(np.compress, condition, a, *args, **options),
    "put": lambda a, indices, values, mode="raise": lower(np.put, a, indices, values, mode),
}
# These take the arguments of the function with their name.
_AS_FUNCTIONS = """all any argmax argmin argsort choose cumprod cumsum diagonal dot max mean min nonzero prod ravel
    repeat round searchsorted squeeze std sum swapaxes take trace var"""
METHODS.update({name: functools.partial(lower, getattr(np, name)) for name in _AS_FUNCTIONS.split()})
