"""Pooling, of `(N, C, H, W)` images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, at, check_option, composite, shape_error, widened
from tracejit.functional.math import pooled
from tracejit.functional.tensor import ones
from tracejit.functional.windows import PerAxis, Window, even_windows, per_axis, pool, unfold

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "max_pool2d", "sliding_window"]


def _images(op: str, x: Tensor) -> Tensor:
    if x.ndim != 4:
        raise shape_error(op, f"takes (N, C, H, W), not {x.shape}")
    return x


def _windows(kernel: PerAxis, stride: PerAxis | None, padding: PerAxis) -> list[Window]:
    windows = even_windows(per_axis("kernel_size", kernel, 2), kernel if stride is None else stride, padding)
    if any(window.before >= window.size for window in windows):
        raise ValueError(f"{_core.current_line()}: the padding {padding} must be less than the window {kernel}")
    return windows


@composite
def max_pool2d(inp: Operand, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0) -> Tensor:
    """The stride is the window's size by default."""
    return pool(_images("max_pool2d", as_tensor(inp)), "max", _windows(kernel_size, stride, padding))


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
    windows = _windows(kernel_size, stride, padding)
    total = pool(widened(x), "sum", windows)
    if mode.lower() == "average" or not any(per_axis("padding", padding, 2, 0)):
        return _core.cast(total / math.prod(per_axis("kernel_size", kernel_size, 2)), x.dtype)
    return _core.cast(total / pool(ones((1, 1, *x.shape[2:])), "sum", windows), x.dtype)


def _adaptive(x: Tensor, oshp: Any, reduction: str) -> Tensor:
    """As in MegEngine, windows have one size: the stride is `in // out`, and the last window ends at the edge."""
    wanted = list(oshp) if isinstance(oshp, Sequence) or getattr(oshp, "ndim", 0) > 0 else [oshp, oshp]
    if len(wanted) != 2:
        raise shape_error("adaptive pooling", f"oshp must be one or two sizes, not {len(wanted)}")
    if all(type(count) is int and count == 1 for count in wanted):
        return _core.cast(pooled(reduction, x, (2, 3), True), x.dtype)
    result = x
    for axis, given in enumerate(wanted, 2):
        size = x.shape[axis]
        count = size if given is None else _core.as_size(given)
        stride = size // _core.combine_sizes("max", count, 1)
        _core.require_none(_core.cast(stride, np.int64) == 0, "adaptive pooling: the output exceeds the image")
        places = _core.iota(count, np.int64)[:, None] * stride + _core.iota(size - (count - 1) * stride, np.int64)
        result = pooled(reduction, result[at(axis, places)], [axis + 1])
    return _core.cast(result, x.dtype)


@composite
def adaptive_max_pool2d(inp: Operand, oshp: Any) -> Tensor:
    """The maxima of windows that cover `(N, C, H, W)`, such that the result's height and width are `oshp`."""
    return _adaptive(_images("adaptive_max_pool2d", as_tensor(inp)), oshp, "max")


@composite
def adaptive_avg_pool2d(inp: Operand, oshp: Any) -> Tensor:
    """As `adaptive_max_pool2d`, for the means."""
    return _adaptive(_images("adaptive_avg_pool2d", as_float(inp)), oshp, "mean")


@composite
def sliding_window(
    inp: Operand, kernel_size: PerAxis, padding: PerAxis = 0, stride: PerAxis = 1, dilation: PerAxis = 1
) -> Tensor:
    """Gives `(N, C, OH, OW, KH, KW)`."""
    x = _images("sliding_window", as_tensor(inp))
    return unfold(x, even_windows(per_axis("kernel_size", kernel_size, 2), stride, padding, dilation))
