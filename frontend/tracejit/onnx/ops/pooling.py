"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import widened
from tracejit._tensor import Tensor
from tracejit.functional.math import place_of_extreme
from tracejit.functional.windows import Window, pool, unfold
from tracejit.onnx.ops.convolution import Ints, explicit_windows, windows_for
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, greatest, is_exactly, least, sizes


def _rounded_up(x: Tensor, windows: Sequence[Window]) -> list[Window]:
    """With the margin that `ceil_mode` adds. No window starts beyond the input."""
    result = []
    for window, size in zip(windows, x.shape[2:], strict=True):
        last = (window.before + size + window.after - window.reach + window.stride - 2) // window.stride
        last = least(last, (window.before + size - 1) // window.stride)
        result.append(
            window._replace(after=greatest(last * window.stride + window.reach + 1 - window.before - size, 0))
        )
    return result


def _places_of_maxima(x: Tensor, peaks: Tensor, windows: Sequence[Window], storage_order: int) -> Tensor:
    """Flat places in `x`. With `storage_order`, the axes of space count in reverse."""
    order = range(x.ndim - 1, 1, -1) if storage_order else range(2, x.ndim)
    places = _core.iota(x.size, INT64).reshape(*x.shape[:2], *(x.shape[axis] for axis in order))
    candidates = unfold(_core.transpose(places, [0, 1, *order]), windows, -1)
    candidates, taps = F.flatten(candidates, x.ndim), F.flatten(unfold(x, windows), x.ndim)
    is_peak = ((taps == peaks[..., None]) | F.isnan(taps)) & (candidates >= 0)
    return F.gather(candidates, -1, place_of_extreme("max", is_peak, -1, True, INT64))[..., 0]


@op("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    outputs: int,
) -> Any:
    windows = windows_for(x, kernel_shape, auto_pad, strides, dilations, pads)
    windows = _rounded_up(x, windows) if ceil_mode and auto_pad == "NOTSET" else windows
    peaks = pool(x, "max", windows)
    return peaks if outputs < 2 else [peaks, _places_of_maxima(x, peaks, windows, storage_order)]


@op("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    given = windows_for(x, kernel_shape, auto_pad, strides, dilations, pads)
    windows = _rounded_up(x, given) if ceil_mode and auto_pad == "NOTSET" else given
    total = pool(widened(x), "sum", windows)
    space = list(x.shape[2:])
    if count_include_pad:  # What `ceil_mode` adds still does not count.
        space = [window.before + size + window.after for window, size in zip(given, space, strict=True)]
        windows = [
            w._replace(before=0, after=greatest(w.after - g.after, 0)) for w, g in zip(windows, given, strict=True)
        ]
    if all(is_exactly(window.before, 0) and is_exactly(window.after, 0) for window in windows):
        return _core.cast(total / math.prod(kernel_shape), x.dtype)
    return _core.cast(total / pool(F.ones((1, 1, *space), dtype=total.dtype), "sum", windows), x.dtype)


@op("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    windows = windows_for(x, kernel_shape, auto_pad, strides, dilations, pads)
    windows = _rounded_up(x, windows) if ceil_mode and auto_pad == "NOTSET" else windows
    return _core.cast(pool(F.abs(widened(x)) ** p, "sum", windows) ** (1 / p), x.dtype)


@op("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return _core.cast(F.mean(x, tuple(range(2, x.ndim)), True), x.dtype)


@op("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return F.max(x, tuple(range(2, x.ndim)), True)


@op("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return F.norm(x, p, tuple(range(2, x.ndim)), True)


@op("MaxUnpool", tensors=2)
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Value = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    pairs = zip(explicit_windows(kernel_shape, strides, None, pads), x.shape[2:], strict=True)
    inferred = [*x.shape[:2], *((size - 1) * w.stride + w.size - w.before - w.after for w, size in pairs)]
    shape = inferred if output_shape is None else sizes(output_shape)
    return _core.scatter("set", F.zeros(math.prod(shape), dtype=x.dtype), [indices], x).reshape(shape)
