"""Sliding windows, and what convolution and pooling of any rank do with them. Only for use in a composite."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._ops import at, kind_of, shape_error
from tracejit.functional.tensor import full, stack, swapaxes, zeros

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

PerAxis: TypeAlias = int | Sequence[int]


class Window(NamedTuple):
    """How windows move along one axis of space. Only the margins may be symbolic."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return self.dilation * (self.size - 1)


def per_axis(name: str, value: PerAxis, rank: int, least: int = 1) -> tuple[int, ...]:
    """One int for each of the `rank` axes of space."""
    values = tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),) * rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{_core.current_line()}: {name} must be one or {rank} ints from {least} on, not {value}")
    return values


def even_windows(kernel: Sequence[int], stride: PerAxis, padding: PerAxis, dilation: PerAxis = 1) -> list[Window]:
    """With the same margin on both sides."""
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    margins = per_axis("padding", padding, rank, 0)
    return [Window(*each) for each in zip(map(int, kernel), strides, dilations, margins, margins, strict=True)]


def _taps(x: Tensor, axis: int, window: Window, fill: float) -> list[Tensor]:
    def margin(width: int) -> Tensor:
        return full((*x.shape[:axis], width, *x.shape[axis + 1 :]), fill, dtype=x.dtype)

    x = _core.concat([margin(window.before), x, margin(window.after)], axis)
    last_start = x.shape[axis] - window.reach - 1
    if last_start < 0:
        raise shape_error(
            "window", f"{window.size} taps, {window.dilation} apart, do not fit an axis of {x.shape[axis]}"
        )
    starts = range(0, window.reach + 1, window.dilation)
    return [x[at(axis, slice(start, start + last_start + 1, window.stride))] for start in starts]


def unfold(x: Tensor, windows: Sequence[Window], fill: float = 0) -> Tensor:
    """From `(..., *space)` to `(..., *places, *taps)`, with `fill` in the margins."""
    for axis, window in enumerate(windows, x.ndim - len(windows)):
        x = stack(_taps(x, axis, window, fill), x.ndim)
    return x


def pool(x: Tensor, reduction: Literal["max", "sum"], windows: Sequence[Window]) -> Tensor:
    """Over the last axes. The margins never win a maximum."""
    lowest = -math.inf if kind_of(x.dtype) == "f" else 0 if x.dtype.kind == "b" else int(np.iinfo(x.dtype).min)
    taps = unfold(x, windows, lowest if reduction == "max" else 0)
    return _core.reduce(reduction, taps, tuple(range(x.ndim, taps.ndim)), False, None)


def columns_of(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """From `(N, C, *space)` to `(N, C, *taps, *places)`."""
    return _core.transpose(unfold(x, windows), (0, 1, *range(x.ndim, 2 * x.ndim - 2), *range(2, x.ndim)))


def contracted(columns: Tensor, kernels: Tensor, rank: int) -> Tensor:
    """Of windows `(N, C, *kernel, *places)` with a weight `(G, O, I, *kernel)`."""
    groups, outputs, inputs, *kernel = map(int, kernels.shape)
    if columns.shape[1] != groups * inputs:
        raise shape_error("convolution", f"the weight takes {groups * inputs} channels, not {columns.shape[1]}")
    batch, places, depth = columns.shape[0], columns.shape[-rank:], inputs * math.prod(kernel)
    product = kernels.reshape(groups, outputs, depth) @ columns.reshape(batch, groups, depth, math.prod(places))
    return product.reshape(batch, groups * outputs, *places)


def convolve(x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    """Correlates `(N, G * I, *space)` with `(G, O, I, *taps)`, and gives `(N, G * O, *places)`."""
    return contracted(columns_of(x, windows), kernels, len(windows))


def flipped(kernels: Tensor, rank: int) -> Tensor:
    return kernels[(..., *[slice(None, None, -1)] * rank)]


def convolve_transposed(x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    """The adjoint of `convolve`, of `(N, G * I, *places)` with `(G, I, O, *taps)`. The margins are cut off the result;
    a negative one adds to it."""
    for axis, window in enumerate(windows, 2):
        start = window.reach + max(-window.before, 0)
        end = start + (x.shape[axis] - 1) * window.stride + 1
        length = end + window.reach + max(-window.after, 0)
        spread = zeros((*x.shape[:axis], length, *x.shape[axis + 1 :]), dtype=x.dtype)
        spread[at(axis, slice(start, end, window.stride))] = x
        x = spread[at(axis, slice(max(window.before, 0), length - max(window.after, 0)))]
    dense = [Window(window.size, 1, window.dilation) for window in windows]
    return convolve(x, swapaxes(flipped(kernels, len(windows)), 1, 2), dense)
