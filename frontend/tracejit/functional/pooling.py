"""Pooling, of `(N, C, H, W)` images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, at, check_option, composite, kind_of, shape_error, widened
from tracejit.functional.elemwise import add, maximum
from tracejit.functional.tensor import ones
from tracejit.functional.windows import PerAxis, padded, per_axis, taps, windows

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "max_pool2d", "sliding_window"]


def _images(op: str, x: Tensor) -> Tensor:
    if x.ndim != 4:
        raise shape_error(op, f"takes (N, C, H, W), not {x.shape}")
    return x


def _pooled(
    x: Tensor, combine: Callable[..., Tensor], fill: float, kernel: PerAxis, stride: PerAxis | None, padding: PerAxis
) -> Tensor:
    """A maximum or a sum over a rectangle is one over its rows, and then over those."""
    sizes, widths = per_axis("kernel_size", kernel, 2), per_axis("padding", padding, 2, 0)
    strides = sizes if stride is None else per_axis("stride", stride, 2)
    if any(width >= size for width, size in zip(widths, sizes, strict=True)):
        raise ValueError(f"{_core.current_line()}: the padding {padding} must be less than the window {kernel}")
    x = padded(padded(x, 2, widths[0], fill), 3, widths[1], fill)
    for axis, size, step in zip((2, 3), sizes, strides, strict=True):
        x = functools.reduce(combine, taps(x, axis, size, step, 1))
    return x


@composite
def max_pool2d(inp: Operand, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0) -> Tensor:
    """The stride is the window's size by default."""
    x = _images("max_pool2d", as_tensor(inp))
    lowest = -math.inf if kind_of(x.dtype) == "f" else 0 if x.dtype.kind == "b" else int(np.iinfo(x.dtype).min)
    return _pooled(x, maximum, lowest, kernel_size, stride, padding)


@composite
def avg_pool2d(
    inp: Operand,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    mode: str = "average_count_exclude_padding",
) -> Tensor:
    """With the mode "average", the padding counts as zeros."""
    check_option("mode", mode.lower(), ("average", "average_count_exclude_padding"))
    x = _images("avg_pool2d", as_float(inp))
    total = _pooled(widened(x), add, 0, kernel_size, stride, padding)
    if mode.lower() == "average" or not any(per_axis("padding", padding, 2, 0)):
        return _core.cast(total / math.prod(per_axis("kernel_size", kernel_size, 2)), x.dtype)
    return _core.cast(total / _pooled(ones((1, 1, *x.shape[2:])), add, 0, kernel_size, stride, padding), x.dtype)


def _adaptive(x: Tensor, oshp: Any, reduction: str) -> Tensor:
    """As in MegEngine, windows have one size: the stride is `in // out`, and the last window ends at the edge."""
    wanted = list(oshp) if isinstance(oshp, Sequence) or getattr(oshp, "ndim", 0) > 0 else [oshp, oshp]
    if len(wanted) != 2:
        raise shape_error("adaptive pooling", f"oshp must be one or two sizes, not {len(wanted)}")
    if all(type(count) is int and count == 1 for count in wanted):
        return _core.cast(_core.reduce(reduction, x, (2, 3), True, None), x.dtype)
    pooled = x
    for axis, given in enumerate(wanted, 2):
        size = x.shape[axis]
        count = size if given is None else _core.as_size(given)
        stride = size // _core.combine_sizes("max", count, 1)
        _core.require_none(_core.cast(stride, np.int64) == 0, "adaptive pooling: the output exceeds the image")
        places = _core.iota(count, np.int64)[:, None] * stride + _core.iota(size - (count - 1) * stride, np.int64)
        pooled = _core.reduce(reduction, pooled[at(axis, places)], axis + 1, False, None)
    return _core.cast(pooled, x.dtype)


@composite
def adaptive_max_pool2d(inp: Operand, oshp: Any) -> Tensor:
    return _adaptive(_images("adaptive_max_pool2d", as_tensor(inp)), oshp, "max")


@composite
def adaptive_avg_pool2d(inp: Operand, oshp: Any) -> Tensor:
    return _adaptive(_images("adaptive_avg_pool2d", as_float(inp)), oshp, "mean")


@composite
def sliding_window(
    inp: Operand, kernel_size: PerAxis, padding: PerAxis = 0, stride: PerAxis = 1, dilation: PerAxis = 1
) -> Tensor:
    """Gives `(N, C, OH, OW, KH, KW)`."""
    x = _images("sliding_window", as_tensor(inp))
    kernel = per_axis("kernel_size", kernel_size, 2)
    return _core.transpose(windows(x, kernel, stride, padding, dilation), (0, 1, 4, 5, 2, 3))
