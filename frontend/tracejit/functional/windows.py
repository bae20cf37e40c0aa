"""Sliding windows as slices, for convolution and pooling. Only for use in a composite."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from tracejit import _core
from tracejit._ops import at, shape_error
from tracejit.functional.tensor import full, stack

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

PerAxis: TypeAlias = int | Sequence[int]


def per_axis(name: str, value: PerAxis, rank: int, least: int = 1) -> tuple[int, ...]:
    """One int for each of the `rank` axes of space."""
    values = tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),) * rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{_core.current_line()}: {name} must be one or {rank} ints from {least} on, not {value}")
    return values


def padded(x: Tensor, axis: int, width: int, value: float) -> Tensor:
    if not width:
        return x
    margin = full((*x.shape[:axis], width, *x.shape[axis + 1 :]), value, dtype=x.dtype)
    return _core.concat([margin, x, margin], axis)


def taps(x: Tensor, axis: int, size: int, stride: int, dilation: int) -> list[Tensor]:
    """For each place in a window, the elements that the windows along `axis` have there."""
    last_start = x.shape[axis] - dilation * (size - 1) - 1
    if last_start < 0:
        raise shape_error("window", f"{size} taps, {dilation} apart, do not fit an axis of {x.shape[axis]}")
    return [x[at(axis, slice(i * dilation, i * dilation + last_start + 1, stride))] for i in range(size)]


def windows(x: Tensor, kernel: Sequence[int], stride: PerAxis, padding: PerAxis, dilation: PerAxis) -> Tensor:
    """From `(N, C, *space)` to `(N, C, *kernel, *places)`, with zeros for padding."""
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    for axis, width in enumerate(per_axis("padding", padding, rank, 0), 2):
        x = padded(x, axis, width, 0)
    for i in reversed(range(rank)):
        x = stack(taps(x, x.ndim - rank + i, kernel[i], strides[i], dilations[i]), 2)
    return x
