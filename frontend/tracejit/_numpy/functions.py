"""Lowerings of `numpy` functions.

Each takes NumPy's arguments, as far as it can serve them. For any others it raises `NoLowering` or `TypeError`, and
the call runs in NumPy. Most work on Tensors of exactly NumPy's dtypes, to share the ops of `functional`.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import Axes, DTypeLike, at, widened
from tracejit.functional.math import place_of_extreme
from tracejit.functional.tensor import expanded_shape, gather_along, squeezed_shape, swapped_axes, true_indices

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])

LOWERINGS: dict[Callable[..., Any], Callable[..., Any]] = {}


def lowers(*functions: Callable[..., Any]) -> Callable[[_Lowering], _Lowering]:
    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def expect(condition: object) -> None:
    if not condition:
        raise _core.NoLowering


def exact(value: Any, dtype: DTypeLike = None) -> Tensor:
    """A Tensor with the dtype that `numpy.asarray` would give."""
    expect(not isinstance(value, np.ndarray) or value.__class__ is np.ndarray)
    return _core.cast(value, dtype if dtype is not None or isinstance(value, list | tuple) else _dtype_of(value))


def as_array(tensor: Tensor) -> Any:
    return _core.stand_in_for(tensor, False)


def as_result(tensor: Tensor) -> Any:
    """A scalar if there are no axes."""
    return _core.stand_in_for(tensor, True)


def _dtype_of(value: Any) -> np.dtype[Any]:
    return (
        np.dtype(value.__class__)
        if value.__class__ in (bool, int, float)
        else np.dtype(getattr(value, "dtype", object))
    )


# NumPy writes these in terms of methods and subscripts, which stand-ins have.
for _function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.real, np.moveaxis, np.rollaxis, np.flip,
                  np.split, np.array_split, np.hsplit, np.vsplit):  # fmt: skip
    LOWERINGS[_function] = inspect.unwrap(_function)


@lowers(np.result_type)
def result_type(*values: Any) -> np.dtype[Any]:
    def plain(value: Any) -> Any:
        return (
            value.dtype if isinstance(value, _core.StandInBase) else 0 if isinstance(value, _core.SymIntBase) else value
        )

    return np.result_type(*map(plain, values))


# Reductions.


def _reduce(name: str, a: Any, axis: Axes, dtype: DTypeLike, keepdims: bool) -> Any:
    expect(not isinstance(axis, list))
    return _core.reduce(name, a, axis, keepdims, dtype)


@lowers(np.sum)
def _sum(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Any:
    return _reduce("sum", a, axis, dtype, keepdims)


@lowers(np.prod)
def _prod(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Any:
    return _reduce("prod", a, axis, dtype, keepdims)


def _reduction_without_dtype(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: _reduce(name, a, axis, None, keepdims)


for _name in ("max", "min", "amax", "amin", "any", "all"):
    LOWERINGS[getattr(np, _name)] = _reduction_without_dtype(_name[-3:])


@lowers(np.count_nonzero)
def _count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _sum(a != 0, axis, keepdims=keepdims)


def _float_type(a: Any, dtype: DTypeLike) -> np.dtype[Any]:
    result = np.dtype(dtype or (a.dtype if a.dtype.kind == "f" else np.float64))
    expect(result.kind == "f")
    return result


@lowers(np.mean)
def _mean(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Any:
    return _reduce("mean", a, axis, _float_type(a, dtype), keepdims)


def _variance(a: Any, axis: Axes, dtype: DTypeLike, ddof: int, keepdims: bool) -> Tensor:
    expect(type(ddof) is int)
    x = widened(exact(a, _float_type(a, dtype)))
    deviation = x - _core.reduce("mean", x, axis, True, None)
    count = math.prod(x.shape[reduced] for reduced in _core.normalize_axes(axis, x.ndim))
    return F.sum(deviation * deviation, axis, keepdims) / _core.combine_sizes("max", count - ddof, 0)


@lowers(np.var)
def _var(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return as_result(_core.cast(_variance(a, axis, dtype, ddof, keepdims), _float_type(a, dtype)))


@lowers(np.std)
def _std(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return as_result(_core.cast(F.sqrt(_variance(a, axis, dtype, ddof, keepdims)), _float_type(a, dtype)))


@lowers(np.argmax)
def _argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    expect(not isinstance(axis, Sequence))
    return as_result(place_of_extreme("max", exact(a), axis, keepdims, np.int64))


@lowers(np.argmin)
def _argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    expect(not isinstance(axis, Sequence))
    return as_result(place_of_extreme("min", exact(a), axis, keepdims, np.int64))


@lowers(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    is_vector = isinstance(axis, int) or (axis is None and x.ndim == 1)
    expect(ord is None if not is_vector else ord in (None, 1, 2))
    expect(not isinstance(axis, Sequence))
    return as_result(F.norm(exact(x, _float_type(x, None)), ord, _core.normalize_axes(axis, x.ndim), keepdims))


# Elementwise functions and products.


@lowers(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    expect((min is None and max is None) or (a_min is None and a_max is None))
    lower, upper = (min if a_min is None else a_min), (max if a_max is None else a_max)
    result = a if lower is None else np.maximum(a, lower)
    return np.positive(a) if lower is None and upper is None else result if upper is None else np.minimum(result, upper)


@lowers(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    expect(decimals == 0 and a.dtype.kind == "f")
    return np.rint(a)


@lowers(np.where)
def _where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return _nonzero(condition)
    result = _core.apply_ufunc("where", (condition, *branches))
    return result if result.ndim and isinstance(result, np.ndarray) else as_array(exact(result))


@lowers(np.dot)
def _dot(a: Any, b: Any) -> Any:
    expect(np.ndim(a) > 0 and 0 < np.ndim(b) <= 2)
    return _core.apply_ufunc("matmul", (a, b))


@lowers(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return as_array(exact(a)).reshape(-1, 1) * as_array(exact(b)).reshape(1, -1)


# Views.


@lowers(np.reshape)
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    expect(order == "C")
    return _core.reshape(a, shape)


@lowers(np.ravel)
def _ravel(a: Any, order: str = "C") -> Any:
    expect(order == "C")
    return _core.reshape(a if _core.is_contiguous(a) else _copy(a), a.size)


@lowers(np.transpose)
def _transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    return _core.transpose(a, range(a.ndim - 1, -1, -1) if axes is None else axes)


@lowers(np.swapaxes)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return _core.transpose(a, swapped_axes(a.ndim, axis1, axis2))


@lowers(np.expand_dims)
def _expand_dims(a: Any, axis: int | Sequence[int]) -> Any:
    return _core.reshape(a, expanded_shape(a.shape, axis))


@lowers(np.squeeze)
def _squeeze(a: Any, axis: Axes = None) -> Any:
    return _core.reshape(a, squeezed_shape(a.shape, axis))


@lowers(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any) -> Any:
    return _core.broadcast_to(_copy(array) if np.isscalar(array) else array, shape)


def _at_least(rank: int, array: Any) -> Any:
    array = array if _core.is_traced(array) else as_array(exact(array))
    return array if array.ndim >= rank else array.reshape((1,) * (rank - array.ndim) + array.shape)


LOWERINGS[np.atleast_1d] = lambda array: _at_least(1, array)
LOWERINGS[np.atleast_2d] = lambda array: _at_least(2, array)


# New arrays.


@lowers(np.copy)
def _copy(a: Any) -> Any:
    return as_array(exact(a))


@lowers(np.copyto)
def _copyto(dst: Any, src: Any) -> None:
    expect(isinstance(src, np.ndarray | np.generic))
    _core.store(dst, src)


def filled(shape: Any, value: Any, dtype: DTypeLike) -> Any:
    return as_array(_core.broadcast_to(exact(value, dtype), shape))


@lowers(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: DTypeLike = None, *, shape: Any = None) -> Any:
    return filled(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


@lowers(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: DTypeLike = None, *, shape: Any = None) -> Any:
    return _full_like(a, 0, dtype, shape=shape)


@lowers(np.ones_like)
def _ones_like(a: Any, dtype: DTypeLike = None, *, shape: Any = None) -> Any:
    return _full_like(a, 1, dtype, shape=shape)


@lowers(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    parts = [exact(part) for part in arrays]
    dtype = np.result_type(*(part.dtype for part in parts))
    return as_array(
        _core.concat([_core.cast(F.flatten(part) if axis is None else part, dtype) for part in parts], axis or 0)
    )


@lowers(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return _concatenate([F.expand_dims(exact(part), axis) for part in arrays], axis)


@lowers(np.vstack)
def _vstack(tup: Sequence[Any]) -> Any:
    return _concatenate([_at_least(2, part) for part in tup])


@lowers(np.hstack)
def _hstack(tup: Sequence[Any]) -> Any:
    parts = [_at_least(1, part) for part in tup]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@lowers(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    expect(isinstance(repeats, int | np.integer))
    return as_array(F.repeat(exact(a), repeats, axis))


@lowers(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    expect(
        isinstance(reps, int | list | tuple) and max(np.ndim(A), len(reps) if isinstance(reps, Sequence) else 1) <= 8
    )
    return as_array(F.tile(exact(A), reps))


@lowers(np.roll)
def _roll(a: Any, shift: Any, axis: Axes = None) -> Any:
    expect(isinstance(shift, int) or isinstance(shift, tuple) == isinstance(axis, tuple))
    return as_array(F.roll(exact(a), shift, axis))


@lowers(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    expect(n >= 1 and a.ndim > 0 and a.dtype.kind != "b")
    axis = _core.normalize_axis(axis, a.ndim)
    for _ in range(n):
        a = a[at(axis, slice(1, None))] - a[at(axis, slice(-1))]
    return a


@lowers(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.asarray(pad_width)
    expect(mode in ("constant", "edge") and widths.dtype.kind == "i" and (widths >= 0).all())
    expect(isinstance(constant_values, int | float))
    return as_array(F.pad(exact(array), np.broadcast_to(widths, (array.ndim, 2)).tolist(), mode, constant_values))


# Selection.


@lowers(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    return as_result(F.take(exact(a), exact(indices), axis))


@lowers(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    expect(axis is not None and indices.dtype.kind in "iu")
    return as_array(gather_along(exact(arr), axis, exact(indices), arr.shape))


@lowers(np.nonzero)
def _nonzero(a: Any) -> Any:
    expect(np.ndim(a) > 0)
    return tuple(map(as_array, true_indices(exact(a))))


@lowers(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return as_array(_core.places_of_true(a))


@lowers(np.argwhere)
def _argwhere(a: Any) -> Any:
    return stack(_nonzero(a), 1)
