"""Gathers, scatters and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, at, check_option, kind_of
from tracejit._tensor import Tensor
from tracejit.functional.tensor import indices_along, true_indices
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Sizes, Value, has_data, size, tensor


@op("Gather", tensors=1)
def gather(x: Tensor, indices: Value, *, axis: int = 0) -> Tensor:
    axis = _core.normalize_axis(axis, x.ndim)
    if type(indices) in (np.ndarray, Sizes) and indices.size == 1 and not has_data(indices):  # A view will do.
        return x[at(axis, size(indices))].reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return F.take(x, tensor(indices), axis)


@op("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return F.gather(x, axis, indices)


def _coordinates(indices: Tensor, batch_dims: int = 0) -> list[Tensor]:
    counts = [along(_core.iota(indices.shape[axis], INT64), axis, indices.ndim - 1) for axis in range(batch_dims)]
    return counts + [indices[..., axis] for axis in range(indices.shape[-1])]


@op("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    # A leading axis of one gives the result all the axes of `indices`, even if its tuples are empty.
    if indices.shape[-1] == 0:
        first = _core.broadcast_to(_core.cast(0, INT64), indices.shape[:-1])
        return _core.gather(x[None], [first, *_coordinates(indices, batch_dims)])
    return _core.gather(x, _coordinates(indices, batch_dims))


def _scatter(x: Tensor, places: Sequence[Tensor], updates: Tensor, reduction: str) -> Any:
    check_option("reduction", reduction, ("none", "add", "mul", "max", "min", "mean"))
    if x.dtype.kind == "b":
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    if reduction != "mean":
        return _core.scatter("set" if reduction == "none" else reduction, x, places, updates)
    counts = _core.scatter("add", F.ones(x.shape, dtype=INT64), places, 1)
    if kind_of(x.dtype) == "f":
        return _core.cast(_core.scatter("add", _core.cast(x, np.float64), places, updates) / counts, x.dtype)
    # A sum may overflow where the mean does not, so quotients and remainders are summed apart.
    wide = np.dtype(np.uint64 if x.dtype.kind == "u" else np.int64)
    own, others, counts = (_core.cast(each, wide) for each in (x, updates, counts))
    shares = _core.gather(counts, places)
    rests = _core.scatter("add", own % counts, places, others % shares)
    return _core.cast(_core.scatter("add", own // counts, places, others // shares) + rests // counts, x.dtype)


@op("Scatter", "ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Any:
    return _scatter(x, indices_along(x, axis, indices, indices.shape), updates, reduction)


@op("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Any:
    if indices.shape[-1] == 0:
        return _scatter(x[None], [F.zeros(indices.shape[:-1], dtype=INT64)], updates, reduction)[0]
    return _scatter(x, _coordinates(indices), updates, reduction)


@op("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    check_option("mode", mode, ("linear", "circular"))
    axis = _core.normalize_axis(axis, cache.ndim)
    *outer, places = (along(_core.iota(update.shape[each], INT64), each, axis + 1) for each in range(axis + 1))
    if starts is not None:
        places = places + along(starts, 0, axis + 1)
    return _core.scatter("set", cache, [*outer, places % cache.shape[axis] if mode == "circular" else places], update)


@op("NonZero")
def non_zero(x: Tensor) -> Tensor:
    places = F.stack(true_indices(_core.cast(x, np.bool_)))
    return places if x.ndim else places[:0]


@op("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return F.take(x, _core.places_of_true(condition), axis)


def _one_hot(indices: Tensor, depth: Value, values: Value, axis: int, wraps: bool) -> Any:
    count = size(_core.cast(depth, INT64) if type(depth) is Tensor else depth)
    axis = _core.normalize_axis(axis, indices.ndim + 1)
    places = F.expand_dims(_core.cast(indices, INT64), axis)
    if wraps:
        places = F.where(places < 0, places + count, places)
    off, on = tensor(values)
    return F.where(places == along(_core.iota(count, INT64), axis, places.ndim), on, off)


@op("OneHot", tensors=1)
def one_hot_9(indices: Tensor, depth: Value, values: Value, *, axis: int = -1) -> Any:
    return _one_hot(indices, depth, values, axis, wraps=False)


@op("OneHot", since=11, tensors=1)
def one_hot(indices: Tensor, depth: Value, values: Value, *, axis: int = -1) -> Any:
    return _one_hot(indices, depth, values, axis, wraps=True)


@op("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    times, rows = (along(_core.iota(x.shape[axis], INT64), axis, 2) for axis in (time_axis, batch_axis))
    ends = along(_core.cast(lengths, INT64), batch_axis, 2)
    sources = F.where(times < ends, ends - 1 - times, times)
    return _core.gather(x, [rows, sources] if time_axis else [sources, rows])
