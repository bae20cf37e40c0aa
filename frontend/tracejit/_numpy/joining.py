"""Lowerings of the functions that copy arrays into new ones: alone, joined, repeated or with margins."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._numpy.lowering import (
    along_or_flat,
    array,
    as_array,
    common_dtype,
    counting,
    exact,
    expect,
    filled,
    holds_traced,
    in_order,
    is_integer,
    laid_out,
    lined_up,
    lowers,
    unfused,
)
from tracejit._numpy.views import at_least, at_least_3d
from tracejit._ops import DTypeLike, at
from tracejit.functional import padding

if TYPE_CHECKING:
    from tracejit._tensor import Tensor


@lowers(np.copy)
def _copy(a: Any, order: str = "K", subok: bool = False) -> Any:
    return laid_out(exact(a), order, a)


@lowers(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: DTypeLike = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    return filled(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, order, a)


lowers(np.zeros_like, np.empty_like)(lambda a, *args, **options: _full_like(a, 0, *args, **options))
lowers(np.ones_like)(lambda a, *args, **options: _full_like(a, 1, *args, **options))


def _arrays(values: Any) -> list[Any]:
    expect(isinstance(values, list | tuple | np.ndarray))
    return [array(value) for value in values]


@lowers(np.concatenate)
def concatenate(
    arrays: Sequence[Any], axis: int | None = 0, *, dtype: DTypeLike = None, casting: Any = "same_kind"
) -> Any:
    parts = _arrays(arrays)
    expect(parts and (axis is not None or not any(isinstance(given, int | float | complex) for given in arrays)))
    dtype = common_dtype(parts) if dtype is None else dtype
    expect(all(np.can_cast(part.dtype, dtype, casting) for part in parts))
    if axis is None:
        parts = [part.reshape(part.size) for part in parts]
    joined = _core.concat([exact(part, dtype) for part in parts], axis or 0)
    return in_order(joined, _core.memory_order(parts))


@lowers(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, **options: Any) -> Any:
    parts = _arrays(arrays)
    expect(parts and is_integer(axis))
    return concatenate([np.expand_dims(part, axis) for part in parts], axis, **options)


@lowers(np.vstack)
def _vstack(tup: Sequence[Any], **options: Any) -> Any:
    return concatenate([at_least(2, array(part)[...]) for part in _arrays(tup)], 0, **options)


@lowers(np.hstack)
def _hstack(tup: Sequence[Any], **options: Any) -> Any:
    parts = [at_least(1, part) for part in _arrays(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, **options)


@lowers(np.dstack)
def _dstack(tup: Sequence[Any]) -> Any:
    return concatenate(list(map(at_least_3d, _arrays(tup))), 2)


@lowers(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Any:
    return concatenate([part if part.ndim >= 2 else at_least(2, part).T for part in _arrays(tup)], 1)


@lowers(np.block)
def _block(arrays: Any) -> Any:
    def depth_and_rank(blocks: Any) -> tuple[int, int]:
        if type(blocks) is not list:
            expect(type(blocks) is not tuple)
            return 0, np.ndim(blocks)
        found = [depth_and_rank(block) for block in blocks]
        expect(len({depth for depth, _ in found}) == 1)
        return found[0][0] + 1, max(rank for _, rank in found)

    def join(blocks: Any, depth: int) -> Any:
        if depth == 0:
            return at_least(max(nesting, rank), array(blocks))
        return concatenate([join(block, depth - 1) for block in blocks], -depth)

    nesting, rank = depth_and_rank(arrays)
    return join(arrays, nesting) if nesting else as_array(exact(arrays))


@lowers(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([array(arr), array(values)], axis)


def _known_places(obj: Any, length: int) -> Any:
    """The indices that `insert` or `delete` is given, unless they are traced."""
    expect(not holds_traced(obj))
    places = np.arange(*obj.indices(length)) if isinstance(obj, slice) else np.asarray(obj)
    expect(places.dtype.kind in "iu" and places.ndim <= 1)
    return places


@lowers(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    a, axis = along_or_flat(arr, axis)
    length = a.shape[axis]
    places, new = _known_places(obj, length), at_least(a.ndim, array(values, a.dtype))
    expect(places.size and -length <= places.min() and places.max() <= length and new.ndim == a.ndim)
    if places.ndim == 0:
        new = np.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = np.broadcast_to(new, (*a.shape[:axis], count, *a.shape[axis + 1 :]))
    if places.size == 1:
        place = places.item()
        return concatenate([a[at(axis, slice(place))], new, a[at(axis, slice(place, None))]], axis)
    sources = np.insert(np.arange(int(length)), places, int(length) + np.arange(count))
    return np.take(concatenate([a, new], axis), sources, axis)


@lowers(np.delete)
def _delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    a, axis = along_or_flat(arr, axis)
    length = a.shape[axis]
    if is_integer(obj):
        expect(-length <= obj < length)
        place = obj + length if obj < 0 else obj
        return concatenate([a[at(axis, slice(place))], a[at(axis, slice(place + 1, None))]], axis)
    if not holds_traced(obj):
        return np.take(a, np.delete(np.arange(int(length)), obj), axis)
    obj = array(obj)
    expect(obj.dtype.kind != "b" or obj.shape == (length,))
    is_kept = filled(length, True, bool)
    is_kept[obj] = False
    return a[at(axis, is_kept)]


@lowers(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = along_or_flat(a, axis)
    if is_integer(repeats):
        return as_array(F.repeat(exact(a), repeats, axis))
    if not holds_traced(repeats):
        return np.take(a, np.repeat(np.arange(int(a.shape[axis])), repeats), axis)
    expect(np.can_cast(array(repeats).dtype, np.int64))
    counts = np.broadcast_to(array(repeats, np.int64), a.shape[axis])
    _core.require_none(counts < 0, "a number of repeats is negative")
    return np.take(a, np.searchsorted(np.cumsum(counts), counting(counts.sum()), side="right"), axis)


@lowers(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = list(reps) if isinstance(reps, list | tuple) else [reps]
    expect(all(map(is_integer, counts)) and max(np.ndim(A), len(counts)) <= 8)
    return as_array(F.tile(exact(A), counts))


@lowers(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    result = filled(new_shape, 0, a.dtype)
    if a.size == 0 or result.size == 0:
        return result
    return _tile(a.reshape(a.size), -(-result.size // a.size))[: result.size].reshape(result.shape)


@lowers(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    shifts, axes = (list(given) if isinstance(given, list | tuple) else [given] for given in (shift, axis))
    expect(shifts and axes and (1 in (len(shifts), len(axes)) or len(shifts) == len(axes)))
    if all(map(is_integer, shifts)):
        return as_array(F.roll(exact(a), shift, axis), like=None if axis is None else a)
    expect(len(shifts) == len(axes) == 1 and np.ndim(shifts[0]) == 0 and array(shifts[0]).dtype.kind == "i")
    rows, axis = along_or_flat(a, axes[0])
    length = rows.shape[axis]
    return np.take(rows, (counting(length) - shifts[0]) % length, axis).reshape(a.shape)


@lowers(np.meshgrid)
def _meshgrid(*vectors: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    expect(indexing in ("xy", "ij") and (copy or all(map(_core.is_traced, vectors))))
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [lined_up(array(vector).reshape(-1), axis, len(axes)) for vector, axis in zip(vectors, axes, strict=True)]
    if not sparse:
        shape = [grids[axis].size for axis in axes]
        grids = [np.broadcast_to(grid, shape) for grid in grids]
    return tuple(as_array(exact(grid)) if copy else grid for grid in grids)


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """An option of `pad`, as (before, after) for each axis."""
    if not holds_traced(given):
        expect(np.asarray(given).dtype.kind in "biufc")
        return np.broadcast_to(given, (rank, 2)).tolist()  # type: ignore[no-any-return]
    leaves = np.empty(_nesting_of(given), object)
    for place in np.ndindex(leaves.shape):
        leaves[place] = functools.reduce(lambda outer, i: outer[i], place, given)
    return np.broadcast_to(leaves, (rank, 2)).tolist()  # type: ignore[no-any-return]


def _nesting_of(given: Any) -> tuple[int, ...]:
    return (len(given), *_nesting_of(given[0])) if isinstance(given, list | tuple) else np.shape(given)


def _statistic(name: str, lengths: Any) -> padding.Margin:
    def margin(padded: Tensor, axis: int, side: int, width: int) -> Tensor:
        length = None if lengths is None else lengths[axis][side]
        expect(padded.shape[axis] > 0 and (length is None or (is_integer(length) and length > 0)))
        part = slice(length) if side == 0 or length is None else slice(-length, None)
        value = getattr(np, name)(as_array(padded[at(axis, part)]), axis, keepdims=True)
        return exact(np.rint(value) if padded.dtype.kind in "iu" and value.dtype.kind == "f" else value, padded.dtype)

    return margin


def _ramp(ends: Any) -> padding.Margin:
    def margin(padded: Tensor, axis: int, side: int, width: int) -> Tensor:
        edge, end = array(padding.edge(padded, axis, side, width)), ends[axis][side]
        edge = array(edge, np.result_type(edge.dtype, 1.0))
        places = lined_up(counting(width, np.finfo(edge.dtype).dtype), axis, padded.ndim)
        ramp = unfused(places * ((edge - end) / width)) + end
        ramp = np.flip(ramp, axis) if side else ramp
        return exact(np.floor(ramp) if padded.dtype.kind in "iu" else ramp, padded.dtype)

    return margin


def _mirror(repeats_edge: bool, reflect_type: str) -> padding.Margin:
    even = padding.mirror(repeats_edge)

    def odd(padded: Tensor, axis: int, side: int, width: int) -> Tensor:
        expect(width < padded.shape[axis] and padded.dtype.kind != "b")
        return 2 * padding.edge(padded, axis, side, width) - even(padded, axis, side, width)

    return odd if reflect_type == "odd" else even


def _margin(mode: str, a: Any, options: dict[str, Any]) -> padding.Margin:
    """Takes from `options` those that the mode has."""
    if mode in ("constant", "empty"):
        values = _pairs(options.pop("constant_values", 0) if mode == "constant" else 0, a.ndim)
        return lambda _, axis, side, width: exact(values[axis][side], a.dtype)
    if mode in ("reflect", "symmetric"):
        return _mirror(mode == "symmetric", options.pop("reflect_type", "even"))
    if mode in ("maximum", "minimum", "mean", "median"):
        lengths = options.pop("stat_length", None)
        return _statistic(mode.removesuffix("imum"), None if lengths is None else _pairs(lengths, a.ndim))
    if mode == "linear_ramp":
        return _ramp(_pairs(options.pop("end_values", 0), a.ndim))
    expect(mode in ("edge", "wrap"))
    return padding.edge if mode == "edge" else padding.wrap


@lowers(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    widths, margin = _pairs(pad_width, array.ndim), _margin(mode, array, options)
    expect(array.ndim and not options and all(is_integer(width) and width >= 0 for pair in widths for width in pair))
    return laid_out(padding.padded(exact(array), widths, margin), "A", array)
