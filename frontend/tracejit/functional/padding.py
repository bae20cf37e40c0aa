"""Margins around an array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tracejit import _core
from tracejit._ops import Operand, as_tensor, at, composite

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["pad"]

Margin: TypeAlias = Callable[["Tensor", int, int, int], "Tensor"]
"""Given an array, an axis, a side (0 before, 1 after) and a width: values that broadcast to that margin."""


def padded(array: Tensor, widths: Sequence[Sequence[int]], margin: Margin) -> Tensor:
    """Each axis in turn, so that a corner is the margin of a margin. Only for use in a composite."""
    for axis, (before, after) in enumerate(widths):
        parts = [array]
        for side, width in enumerate((before, after)):
            if width:
                shape = (*array.shape[:axis], width, *array.shape[axis + 1 :])
                parts.insert(2 * side, _core.broadcast_to(margin(array, axis, side, width), shape))
        array = _core.concat(parts, axis)
    return _core.cast(array, None)


def _check_length(array: Tensor, axis: int) -> None:
    if array.shape[axis] == 0:
        raise _core.ShapeError(f"{_core.current_line()}: pad: axis {axis} is empty, so only a constant can extend it")


def edge(array: Tensor, axis: int, side: int, width: int) -> Tensor:
    _check_length(array, axis)
    return array[at(axis, slice(-1, None) if side else slice(1))]


def wrap(array: Tensor, axis: int, side: int, width: int) -> Tensor:
    _check_length(array, axis)
    while array.shape[axis] < width:
        array = _core.concat([array, array], axis)
    return array[at(axis, slice(width) if side else slice(array.shape[axis] - width, None))]


def mirror(repeats_edge: bool) -> Margin:
    def margin(array: Tensor, axis: int, side: int, width: int) -> Tensor:
        skipped = 0 if repeats_edge or array.shape[axis] == 1 else 1
        length, backward = array.shape[axis] - skipped, array[at(axis, slice(None, None, -1))]
        nearest = backward[at(axis, slice(skipped, None) if side else slice(length))]
        if width > length:  # Further out, the mirror images alternate.
            forward = array[at(axis, slice(skipped, None) if side else slice(length))]
            nearest = _core.concat([nearest, forward] if side else [forward, nearest], axis)
        return wrap(nearest, axis, side, width)

    return margin


@composite
def pad(
    src: Operand, pad_width: Sequence[Sequence[int]], mode: str = "constant", constant_value: float = 0.0
) -> Tensor:
    """`pad_width` has a pair (before, after) for each leading axis."""
    array = as_tensor(src)
    if len(pad_width) > array.ndim:
        raise ValueError(f"pad: got {len(pad_width)} pairs of widths for {array.ndim} axes")
    if (mode := mode.lower()) == "constant":
        return padded(array, pad_width, lambda *_: _core.convert(constant_value, array.dtype))
    if mode in ("edge", "replicate"):
        return padded(array, pad_width, edge)
    if mode != "reflect":
        raise ValueError(f"pad: the mode must be 'constant', 'reflect', 'replicate' or 'edge', not {mode!r}")
    for widths, size in zip(pad_width, array.shape, strict=False):
        if max(widths) >= size:
            raise ValueError(f"pad: cannot reflect {max(widths)} elements of an axis of size {size}")
    return padded(array, pad_width, mirror(repeats_edge=False))
