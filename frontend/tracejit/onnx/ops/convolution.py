"""Convolutions, and how ONNX describes windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, check_option, shape_error
from tracejit._tensor import Tensor
from tracejit.functional.windows import Window, convolve, convolve_transposed, per_axis
from tracejit.onnx.errors import ModelError, UnsupportedError
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, greatest, ints, sizes

Ints: TypeAlias = Sequence[int] | None


def explicit_windows(kernel: Sequence[int], strides: Ints, dilations: Ints, pads: Ints) -> list[Window]:
    rank = len(kernel)
    margins = pads or [0] * (2 * rank)
    if len(margins) != 2 * rank:
        raise ModelError(f"pads needs two widths for each of {rank} axes, but is {pads}")
    steps = per_axis("strides", strides or 1, rank), per_axis("dilations", dilations or 1, rank)
    parts = per_axis("kernel_shape", kernel, rank), *steps, margins[:rank], margins[rank:]
    return [Window(*each) for each in zip(*parts, strict=True)]


def _with_margins(window: Window, total: int, is_upper: bool) -> Window:
    before = total // 2 if is_upper else total - total // 2
    return window._replace(before=before, after=total - before)


def windows_for(
    x: Tensor, kernel: Sequence[int], auto_pad: str, strides: Ints, dilations: Ints, pads: Ints
) -> list[Window]:
    check_option("auto_pad", auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    if x.ndim != len(kernel) + 2:
        raise shape_error("window", f"a kernel of {len(kernel)} axes does not suit the input {x.shape}")
    windows = explicit_windows(kernel, strides, dilations, pads if auto_pad == "NOTSET" else None)
    if not auto_pad.startswith("SAME"):
        return windows
    return [
        _with_margins(window, greatest(window.reach - (size - 1) % window.stride, 0), auto_pad == "SAME_UPPER")
        for window, size in zip(windows, x.shape[2:], strict=True)
    ]


def _grouped(weight: Tensor, group: int) -> Tensor:
    if group < 1 or weight.shape[0] % group:
        raise shape_error("convolution", f"the weight {weight.shape} does not make {group} equal groups")
    return weight.reshape(group, weight.shape[0] // group, *weight.shape[1:])


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + along(bias, 1, x.ndim)


@op("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    windows = windows_for(x, weight.shape[2:], auto_pad, strides, dilations, pads)
    return _biased(convolve(x, _grouped(weight, group), windows), bias)


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    is_same = auto_pad in ("SAME_UPPER", "SAME_LOWER")
    windows = windows_for(x, weight.shape[2:], "VALID" if is_same else auto_pad, strides, dilations, pads)
    extras = per_axis("output_padding", output_padding or 0, len(windows), 0)
    for axis, (window, size, extra) in enumerate(zip(windows, x.shape[2:], extras, strict=True)):
        if output_shape or is_same:
            wanted = output_shape[axis - len(windows)] if output_shape else size * window.stride
            excess = (size - 1) * window.stride + window.reach + 1 + extra - wanted
            window = _with_margins(window, greatest(excess, 0), auto_pad == "SAME_UPPER")
            extra += greatest(-excess, 0)
        windows[axis] = window._replace(after=window.after - extra)
    return _biased(convolve_transposed(x, _grouped(weight, group), windows), bias)


@op("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    if x.ndim != 4:
        raise UnsupportedError(f"DeformConv is supported for two axes of space, not {x.ndim - 2}")
    _, steps, gaps, margins, _ = zip(*explicit_windows(weight.shape[2:], strides, dilations, pads), strict=True)
    if mask is None:
        mask = F.ones((x.shape[0], offset_group * math.prod(weight.shape[2:]), *offset.shape[2:]), dtype=x.dtype)
    return _biased(
        F.deformable_conv2d(x, _grouped(weight, group), offset, mask, None, steps, margins, gaps, group), bias
    )


@op("Col2Im", tensors=1)
def col2im(
    x: Tensor,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    windows, space = explicit_windows(ints(block_shape), strides, dilations, pads), sizes(image_shape)
    rank, taps = len(windows), [window.size for window in windows]
    padded = [window.before + size + window.after for window, size in zip(windows, space, strict=True)]
    counts = [(size - window.reach - 1) // window.stride + 1 for window, size in zip(windows, padded, strict=True)]
    batch, channels = x.shape[0], x.shape[1] // math.prod(taps)
    columns = _core.transpose(x.reshape(batch, channels, *taps, *counts), [*range(2, 2 + 2 * rank), 0, 1])
    places = [
        along(_core.iota(window.size, INT64) * window.dilation, axis, 2 * rank)
        + along(_core.iota(count, INT64) * window.stride, rank + axis, 2 * rank)
        for axis, (window, count) in enumerate(zip(windows, counts, strict=True))
    ]
    image = _core.scatter("add", F.zeros((*padded, batch, channels), dtype=x.dtype), places, columns)
    inner = tuple(slice(window.before, window.before + size) for window, size in zip(windows, space, strict=True))
    return _core.transpose(image[inner], [rank, rank + 1, *range(rank)])
