"""Sequences whose length is known while tracing, as exporters write for `split` and `stack`. Each is a tuple."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import at
from tracejit._tensor import Tensor
from tracejit.onnx.ops.shapes import concat, split
from tracejit.onnx.table import op
from tracejit.onnx.values import Value, number, size, tensor

Values = tuple[Value, ...]


@op("SequenceConstruct", tensors=0)
def construct(*items: Value) -> Values:
    return items


@op("SequenceEmpty")
def empty(*, dtype: Any = None) -> Values:
    return ()


@op("SequenceLength", tensors=0)
def length(items: Values) -> Value:
    return np.array(len(items), np.int64)


def _place(position: Value, count: int, beyond: int = 0) -> int:
    place = int(number(position))
    if not -count <= place < count + beyond:
        raise IndexError(f"{_core.current_line()}: position {place} is outside a sequence of {count}")
    return place + count if place < 0 else place


@op("SequenceAt", tensors=0)
def item(items: Values, position: Value) -> Value:
    return items[_place(position, len(items))]


@op("SequenceInsert", tensors=0)
def insert(items: Values, new: Value, position: Value = None) -> Values:
    place = len(items) if position is None else _place(position, len(items), beyond=1)
    return (*items[:place], new, *items[place:])


@op("SequenceErase", tensors=0)
def erase(items: Values, position: Value = None) -> Values:
    place = _place(-1 if position is None else position, len(items))
    return (*items[:place], *items[place + 1 :])


@op("SplitToSequence", tensors=1)
def split_to_sequence(x: Tensor, lengths: Value = None, *, axis: int = 0, keepdims: int = 1) -> Values:
    axis = _core.normalize_axis(axis, x.ndim)
    if lengths is None:
        return tuple(x[at(axis, slice(place, place + 1) if keepdims else place)] for place in range(x.shape[axis]))
    if lengths.ndim:
        return tuple(split(x, lengths, axis=axis, outputs=lengths.size))
    step = size(lengths)
    count = int(-(-x.shape[axis] // step))
    return tuple(x[at(axis, slice(part * step, (part + 1) * step))] for part in range(count))


@op("ConcatFromSequence", tensors=0)
def concat_from_sequence(items: Values, *, axis: int, new_axis: int = 0) -> Value:
    return F.stack([tensor(each) for each in items], axis) if new_axis else concat(*items, axis=axis)
