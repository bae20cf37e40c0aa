"""Lowerings of the functions that give views, and of those that only look at an array's type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    array,
    as_array,
    common_dtype,
    exact,
    expect,
    expect_shape,
    is_fortran,
    is_integer,
    keep_as_written,
    lowers,
)
from tracejit._ops import Axes, at
from tracejit.functional.tensor import expanded_shape, squeezed_shape, swapped_axes

keep_as_written(np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.real, np.imag, np.moveaxis, np.rollaxis)
keep_as_written(np.flip, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.common_type)


@lowers(np.result_type)
def _result_type(*values: Any) -> np.dtype[Any]:
    return common_dtype(values)


@lowers(np.can_cast)
def _can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(common_dtype([from_]), to, casting)


def _is_by_columns(a: Any, order: str | None) -> bool:
    expect(order in (None, "C", "F", "A"))
    return order == "F" or (order == "A" and is_fortran(a))


@lowers(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    expect(copy is None or copy)
    expect_shape(shape)
    if _is_by_columns(a, order):
        return reshape(a.T, shape[::-1] if isinstance(shape, tuple | list | np.ndarray) else shape, copy=copy).T
    return _core.reshape(a.copy() if copy else a, shape)


def flattened(a: Any, order: str | None, copies: bool) -> Any:
    if order == "K":
        a = a.transpose(_core.memory_order([a]) or range(a.ndim))
    elif _is_by_columns(a, order):
        a = a.T
    return _core.reshape(_core.copy_unless_contiguous(a, [] if copies else [a], lambda: as_array(exact(a))), a.size)


@lowers(np.ravel)
def _ravel(a: Any, order: str = "C") -> Any:
    return flattened(a, order, copies=False)


@lowers(np.transpose)
def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    return _core.transpose(a, range(a.ndim - 1, -1, -1) if axes is None else axes)


@lowers(np.swapaxes)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return _core.transpose(a, swapped_axes(a.ndim, axis1, axis2))


@lowers(np.matrix_transpose, np.linalg.matrix_transpose)
def _matrix_transpose(x: Any) -> Any:
    return _swapaxes(x, -1, -2)


def _with_axes(a: Any) -> Any:
    """A scalar becomes an array of its own."""
    return as_array(exact(a)) if a._is_scalar else a


@lowers(np.expand_dims)
def _expand_dims(a: Any, axis: int | Sequence[int]) -> Any:
    return _core.reshape(_with_axes(a), expanded_shape(a.shape, axis))


@lowers(np.squeeze)
def _squeeze(a: Any, axis: Axes = None) -> Any:
    expect(not isinstance(axis, list))
    shape = squeezed_shape(a.shape, axis)
    return a if len(shape) == a.ndim else _core.reshape(a, shape)


@lowers(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    return _core.broadcast_to(_with_axes(array), shape)


def _viewable(value: Any) -> Any:
    """As `array`, but an ndarray that is not traced stays itself, so that its views share its writes."""
    return value if type(value) is np.ndarray else _with_axes(array(value))


@lowers(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any, subok: bool = False) -> Any:
    arrays = tuple(map(_viewable, arrays))
    shape: tuple[int, ...] = ()
    for one in arrays:
        shape = (_core.broadcast_to(exact(False), shape) | _core.broadcast_to(exact(False), one.shape)).shape
    return tuple(one if one.shape == shape else np.broadcast_to(one, tuple(shape)) for one in arrays)


def _for_each(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def lowering(*arrays: Any) -> Any:
        results = tuple(function(_viewable(one)) for one in arrays)
        return results[0] if len(results) == 1 else results

    return lowering


def at_least(rank: int, a: Any) -> Any:
    return a if a.ndim >= rank else a[(None,) * (rank - a.ndim)]


def at_least_3d(a: Any) -> Any:
    return a if a.ndim >= 3 else at_least(2, a)[:, :, None]


lowers(np.atleast_1d)(_for_each(lambda a: at_least(1, a)))
lowers(np.atleast_2d)(_for_each(lambda a: at_least(2, a)))
lowers(np.atleast_3d)(_for_each(at_least_3d))


def _reversed_along(axis: int, m: Any) -> Any:
    return m[at(_core.normalize_axis(axis, m.ndim), slice(None, None, -1))]


lowers(np.flipud)(lambda m: _reversed_along(0, m))
lowers(np.fliplr)(lambda m: _reversed_along(1, m))


@lowers(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Any:
    expect(is_integer(k) and len(_core.normalize_axes(axes, m.ndim)) == 2)
    for axis in ((), axes[1:], axes, axes[:1])[k % 4]:
        m = _reversed_along(axis, m)
    return _swapaxes(m, *axes) if k % 2 else m[...]


@lowers("unstack")
def _unstack(x: Any, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


@lowers(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Axes = None, *, subok: bool = False) -> Any:
    lengths = window_shape if isinstance(window_shape, tuple | list) else [window_shape]
    given = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = [_core.normalize_axis(one, x.ndim) for one in given]
    expect(len(lengths) == len(axes) > 0 and all(map(is_integer, lengths)))
    for length, one in zip(lengths, axes, strict=True):
        expect(1 <= length <= x.shape[one])
        windows: Any = _core.sliding_windows(np.moveaxis(x, one, -1), length)
        x = np.moveaxis(windows, -2, one)
    return x
