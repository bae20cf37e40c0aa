"""Convolutions. A bias is added by plain broadcasting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, along, as_tensor, at, check_option, composite, layer, lowered, shape_error
from tracejit.functional.elemwise import clip, floor, select
from tracejit.functional.math import matmul
from tracejit.functional.windows import (
    PerAxis,
    columns_of,
    contracted,
    convolve,
    convolve_transposed,
    even_windows,
    flipped,
    per_axis,
)

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d", "deformable_conv2d", "local_conv2d"]


def _grouped(x: Tensor, weight: Operand, rank: int, groups: int, conv_mode: str) -> Tensor:
    """The weight with a leading axis of groups, as cross-correlation takes it."""
    check_option("conv_mode", conv_mode.lower(), ("cross_correlation", "convolution"))
    given = as_tensor(lowered(weight))
    kernels = given[None] if groups == 1 and given.ndim == rank + 2 else given
    if x.ndim != rank + 2:
        raise shape_error("convolution", f"the input needs {rank + 2} axes, but has shape {x.shape}")
    if kernels.ndim != rank + 3 or kernels.shape[0] != groups:
        expected = f"{rank + 2} axes" if groups == 1 else f"{rank + 3} axes, the first of size {groups}"
        raise shape_error("convolution", f"with groups={groups} the weight needs {expected}, but has {given.shape}")
    return flipped(kernels, rank) if conv_mode.lower() == "convolution" else kernels


@composite
def _convolution(
    inp: Operand,
    weight: Operand,
    rank: int,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    groups: int,
    mode: str,
) -> Tensor:
    x = as_tensor(lowered(inp))
    kernels = _grouped(x, weight, rank, groups, mode)
    return convolve(x, kernels, even_windows(kernels.shape[3:], stride, padding, dilation))


@composite
def _transposed_convolution(
    inp: Operand,
    weight: Operand,
    rank: int,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    dilation: PerAxis,
    groups: int,
    mode: str,
) -> Tensor:
    x = as_tensor(lowered(inp))
    kernels = _grouped(x, weight, rank, groups, mode)
    windows, extras = (
        even_windows(kernels.shape[3:], stride, padding, dilation),
        per_axis("output_padding", output_padding, rank, 0),
    )
    return convolve_transposed(
        x, kernels, [w._replace(after=w.after - extra) for w, extra in zip(windows, extras, strict=True)]
    )


def _biased(result: Tensor, bias: Operand, compute_mode: str = "default") -> Tensor:
    check_option("compute_mode", compute_mode.lower(), ("default", "float32"))
    return result if bias is None else result + lowered(bias)


@layer
def conv1d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    conv_mode: str = "cross_correlation",
    compute_mode: str = "default",
) -> Tensor:
    """As `conv2d`, on `(N, C, L)`."""
    return _biased(_convolution(inp, weight, 1, stride, padding, dilation, groups, conv_mode), bias, compute_mode)


@layer
def conv2d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    conv_mode: str = "cross_correlation",
    compute_mode: str = "default",
) -> Tensor:
    """The weight is `(O, I, KH, KW)`, or with groups `(G, O / G, I / G, KH, KW)`. The bias is `(1, O, 1, 1)`."""
    return _biased(_convolution(inp, weight, 2, stride, padding, dilation, groups, conv_mode), bias, compute_mode)


@layer
def conv3d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    conv_mode: str = "cross_correlation",
) -> Tensor:
    """As `conv2d`, on `(N, C, D, H, W)`."""
    return _biased(_convolution(inp, weight, 3, stride, padding, dilation, groups, conv_mode), bias)


@layer
def conv_transpose2d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    conv_mode: str = "cross_correlation",
    compute_mode: str = "default",
) -> Tensor:
    """The weight is `(I, O, KH, KW)`, or with groups `(G, I / G, O / G, KH, KW)`."""
    result = _transposed_convolution(inp, weight, 2, stride, padding, output_padding, dilation, groups, conv_mode)
    return _biased(result, bias, compute_mode)


@layer
def conv_transpose3d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv_transpose2d`, on `(N, C, D, H, W)`."""
    mode = "cross_correlation"
    result = _transposed_convolution(inp, weight, 3, stride, padding, output_padding, dilation, groups, mode)
    return _biased(result, bias)


@composite
def local_conv2d(
    inp: Operand,
    weight: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    conv_mode: str = "cross_correlation",
) -> Tensor:
    """Each output pixel has its own kernels: the weight is `(G, OH, OW, I / G, KH, KW, O / G)`."""
    check_option("conv_mode", conv_mode.lower(), ("cross_correlation",))
    x, kernels = as_tensor(inp), as_tensor(weight)
    if x.ndim != 4 or kernels.ndim != 7:
        raise shape_error("local_conv2d", f"takes an input of 4 axes and a weight of 7, not {x.shape}, {kernels.shape}")
    groups, height, width, inputs, *kernel, outputs = map(int, kernels.shape)
    batch, depth = x.shape[0], inputs * math.prod(kernel)
    columns = columns_of(x, even_windows(kernel, stride, padding, dilation))
    if columns.shape[1:] != (groups * inputs, *kernel, height, width):
        raise shape_error("local_conv2d", f"the weight {kernels.shape} does not suit the input {x.shape}")
    rows = _core.transpose(columns.reshape(batch, groups, depth, height, width), (1, 3, 4, 0, 2))
    product = matmul(rows, kernels.reshape(groups, height, width, depth, outputs))
    return _biased(_core.transpose(product, (3, 0, 4, 1, 2)).reshape(batch, groups * outputs, height, width), bias)


def _neighbours(place: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The index and the share of the two pixels around each place. One outside the image has no share."""
    first = floor(place)
    return [
        (_core.cast(clip(p, 0, size - 1), np.int32), select((p >= 0) & (p < size), share, 0))
        for p, share in [(first, 1 - (place - first)), (first + 1, place - first)]
    ]


@composite
def deformable_conv2d(
    inp: Operand,
    weight: Operand,
    offset: Operand,
    mask: Operand,
    bias: Operand = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    conv_mode: str = "cross_correlation",
    compute_mode: str = "default",
) -> Tensor:
    """Each tap moves by a (y, x) pair of `offset`, `(N, D * KH * KW * 2, OH, OW)`, and is scaled by `mask`,
    `(N, D * KH * KW, OH, OW)`. The channels make `D` groups that move together."""
    x, offset, mask = as_tensor(inp), as_tensor(offset), as_tensor(mask)
    kernels = _grouped(x, weight, 2, groups, conv_mode)
    batch, channels, *image = x.shape
    kernel, places = [*map(int, kernels.shape[3:])], mask.shape[2:]
    movers = int(mask.shape[1]) // math.prod(kernel)
    taps_shape = (batch, movers, 1, *kernel, *places)
    moves = offset.reshape(*taps_shape[:5], 2, *places)
    strides, dilations = per_axis("stride", stride, 2), per_axis("dilation", dilation, 2)
    around = []
    for i, width in enumerate(per_axis("padding", padding, 2, 0)):
        start = along(_core.iota(places[i], np.int32), 5 + i, 7) * strides[i] - width
        tap = along(_core.iota(kernel[i], np.int32), 3 + i, 7) * dilations[i]
        around.append(_neighbours(moves[at(5, i)] + (start + tap), image[i]))
    source = x.reshape(batch, movers, channels // movers, *image)
    leading = [along(_core.iota(size, np.int32), axis, 7) for axis, size in enumerate(source.shape[:3])]
    first, *others = (_core.gather(source, [*leading, i, j]) * (a * b) for i, a in around[0] for j, b in around[1])
    columns = sum(others, first) * mask.reshape(taps_shape)
    return _biased(contracted(columns.reshape(batch, channels, *kernel, *places), kernels, 2), bias, compute_mode)
