"""Lowerings of the functions that read or write elements by index or by mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._numpy.lowering import (
    along_or_flat,
    array,
    as_array,
    as_result,
    as_scalar_if_0d,
    common_dtype,
    counting,
    exact,
    expect,
    is_integer,
    is_weak,
    lined_up,
    lowers,
)
from tracejit.functional.tensor import gather_along, true_indices


def _indices(indices: Any, length: int, mode: str) -> Any:
    """As `mode=` treats those out of range. The graph's gathers and scatters raise."""
    indices = array(indices)
    expect(indices.dtype.kind in "iu" and mode in ("raise", "wrap", "clip"))
    if mode == "raise":
        return indices
    expect(length > 0)
    return array(indices, np.int64) % length if mode == "wrap" else np.clip(array(indices, np.int64), 0, length - 1)


@lowers(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = along_or_flat(a, axis)
    return as_result(F.take(exact(a), exact(_indices(indices, a.shape[axis], mode)), axis))


@lowers(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    a, axis = along_or_flat(arr, axis)
    return as_array(gather_along(exact(a), axis, exact(_indices(indices, 0, "raise")), a.shape))


@lowers(np.choose)
def _choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    options = [choice if is_weak(choice) else array(choice) for choice in choices]
    expect(0 < len(options) <= 64)
    which = _indices(array(a, np.int64) if array(a).dtype.kind == "b" else a, len(options), mode)
    if mode == "raise":
        _core.require_none((which < 0) | (which >= len(options)), "a choice is out of range")
    result = array(options[0], common_dtype(options))
    for number, option in enumerate(options):
        result = np.where(which == number, option, result)
    return as_scalar_if_0d(result)


@lowers(np.compress)
def _compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    expect(np.ndim(condition) == 1)
    return _take(a, _flatnonzero(condition), axis)


@lowers(np.extract)
def _extract(condition: Any, arr: Any) -> Any:
    return _take(arr, _flatnonzero(condition))


@lowers(np.nonzero)
def _nonzero(a: Any) -> Any:
    expect(np.ndim(a) > 0)
    return tuple(map(as_array, true_indices(exact(a))))


@lowers(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return as_array(_core.places_of_true(exact(a)))


@lowers(np.argwhere)
def _argwhere(a: Any) -> Any:
    return np.stack(_nonzero(a), 1)


@lowers(np.ix_)
def _ix(*vectors: Any) -> Any:
    arrays = [array(vector) for vector in vectors]
    expect(all(one.ndim == 1 and one.dtype.kind in "biu" for one in arrays))
    return tuple(
        lined_up(_flatnonzero(one) if one.dtype.kind == "b" else one, axis, len(arrays))
        for axis, one in enumerate(arrays)
    )


@lowers(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    expect(sizes and order in ("C", "F") and all(map(is_integer, sizes)))
    rest = array(_indices(indices, 0, "raise"), np.int64)
    _core.require_none((rest < 0) | (rest >= math.prod(sizes)), "an index is out of range")
    places = []
    for size in sizes[::-1] if order == "C" else sizes:
        rest, place = divmod(rest, size)
        places.append(place)
    return tuple(places[::-1] if order == "C" else places)


@lowers(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Sequence[Any], dims: Sequence[int], mode: str = "raise", order: str = "C") -> Any:
    expect(len(multi_index) == len(dims) > 0 and order in ("C", "F") and all(map(is_integer, dims)))
    flat = 0
    for given, size in list(zip(multi_index, dims, strict=True))[:: 1 if order == "C" else -1]:
        place = array(_indices(given, size, mode), np.int64)
        if mode == "raise":
            _core.require_none((place < 0) | (place >= size), "an index is out of range")
        flat = flat * size + place
    return flat


# Writes.


def _target(a: Any) -> Any:
    expect(_core.is_traced(a) and not a._is_scalar)
    return a


@lowers(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = array(src, common_dtype([_target(dst), src]) if is_weak(src) else None)
    expect(np.can_cast(source.dtype, dst.dtype, casting) and source.ndim <= dst.ndim)
    store_where(dst, array(source, dst.dtype), where)


def store_where(out: Any, value: Any, where: Any) -> None:
    if where is not True:
        mask = array(where)
        expect(mask.dtype.kind == "b")
        value = np.where(mask, value, out)
    _core.store(out, value)


def _cycled(values: Any, dtype: np.dtype[Any], places: Any) -> Any:
    """The values at these flat places, where they begin again once they run out."""
    values = array(values, dtype)
    expect(values.size > 0)
    return values.reshape(()) if values.size == 1 else _take(values, places, mode="wrap")


@lowers(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    places = _indices(ind, _target(a).size, mode).reshape(-1)
    flat = a.flatten()
    flat[places] = _cycled(v, a.dtype, counting(places.shape[0]))
    _core.store(a, flat.reshape(a.shape))


@lowers(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    expect(np.size(mask) == _target(a).size and (is_weak(values) or np.can_cast(array(values).dtype, a.dtype)))
    store_where(a, _cycled(values, a.dtype, counting(a.size).reshape(a.shape)), array(mask, bool).reshape(a.shape))


@lowers(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    expect(np.size(mask) == _target(arr).size and (is_weak(vals) or np.can_cast(array(vals).dtype, arr.dtype)))
    mask = array(mask, bool).reshape(arr.shape)
    store_where(arr, _cycled(vals, arr.dtype, np.cumsum(mask).reshape(arr.shape) - 1), mask)


@lowers(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    axis = _core.normalize_axis(axis, _target(arr).ndim)
    indices = _indices(indices, 0, "raise")
    expect(indices.ndim == arr.ndim)
    others = [lined_up(counting(size), other, arr.ndim) for other, size in enumerate(arr.shape)]
    arr[(*others[:axis], indices, *others[axis + 1 :])] = values
