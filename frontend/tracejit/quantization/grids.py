"""The arithmetic between floats and evenly spaced integers, for this package and for ONNX's ops. Nothing is checked."""

from __future__ import annotations

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import DTypeLike, widened
from tracejit._tensor import Tensor
from tracejit.functional.elemwise import select

SMALLEST_SCALE = 2.0**-100
"""The range of a smaller one is as good as empty, and its reciprocal may overflow."""

_rint = _core.elementwise["rint"]


def usable(scale: Tensor) -> Tensor:
    return select(abs(scale) < SMALLEST_SCALE, 1, scale)


def levels(scaled: Tensor, zero: Tensor | None = None) -> Tensor:
    """The nearest integers, as floats and not yet clipped. The caller divides, as ONNX allows no reciprocal."""
    steps = _rint(widened(scaled))
    return steps if zero is None else steps + _core.cast(zero, steps.dtype)


def rounded(scaled: Tensor, zero: Tensor | None, dtype: DTypeLike) -> Tensor:
    """The cast saturates."""
    return _core.cast(levels(scaled, zero), dtype)


def restored(q: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    steps = _core.cast(q, np.float32)
    return (steps if zero is None else steps - _core.cast(zero, np.float32)) * scale


def restored_in_blocks(q: Tensor, scales: Tensor, axis: int, block_size: int) -> Tensor:
    """With an axis for the blocks, a product can read the integers and scale each block's sum."""
    shape = (*scales.shape[: axis + 1], block_size, *q.shape[axis + 1 :])
    return (_core.cast(q, np.float32).reshape(shape) * F.expand_dims(scales, axis + 1)).reshape(q.shape)


def grid_of(x: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """The scale and the zero point with which uint8 spans `x` and zero: all of it, or each line along `axis`."""
    keeps = axis is not None
    low, high = F.minimum(F.min(x, axis, keeps), 0), F.maximum(F.max(x, axis, keeps), 0)
    scale = usable((high - low) / 255)
    return scale, levels(-low / scale)
