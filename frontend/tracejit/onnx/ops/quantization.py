"""Quantization to integers of 8 bits and more."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, at, kind_of, widened
from tracejit._tensor import Tensor
from tracejit.onnx.ops.convolution import Ints, conv
from tracejit.onnx.table import op
from tracejit.onnx.values import is_exactly
from tracejit.quantization import grids


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, shaped to broadcast to `x`."""
    if is_exactly(parameter.size, 1):
        return parameter.reshape(())
    axis = _core.normalize_axis(axis, x.ndim)
    if block_size:
        return F.repeat(parameter, block_size, axis)[at(axis, slice(x.shape[axis]))]
    return along(parameter, axis, x.ndim)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return _core.cast(x, np.int32) if zero is None else _core.cast(x, np.int32) - _core.cast(zero, np.int32)


@op("QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
    precision: Any = None,
    saturate: int = 1,
) -> Tensor:
    dtype = precision or (scale.dtype if kind_of(scale.dtype) == "f" else np.float64)
    scaled = _core.cast(x, dtype) / _core.cast(_spread(scale, x, axis, block_size), dtype)
    if zero is None:
        return grids.rounded(scaled, None, output_dtype or np.uint8)
    return grids.rounded(scaled, _spread(zero, x, axis, block_size), zero.dtype)


def _has_whole_blocks(x: Tensor, scale: Tensor, axis: int, block_size: int) -> bool:
    return scale.ndim == x.ndim and is_exactly(scale.shape[axis] * block_size - x.shape[axis], 0)


@op("DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
) -> Tensor:
    if block_size and zero is None and _has_whole_blocks(x, scale, axis, block_size):
        floats = grids.restored_in_blocks(x, scale, _core.normalize_axis(axis, x.ndim), block_size)
    else:
        zero = None if zero is None else _spread(zero, x, axis, block_size)
        floats = grids.restored(x, _spread(scale, x, axis, block_size), zero)
    return _core.cast(floats, output_dtype or scale.dtype)


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> list[Tensor]:
    scale, zero = grids.grid_of(x, None)
    return [grids.rounded(x / scale, zero, np.uint8), scale, _core.cast(zero, np.uint8)]


def _for_rows(parameter: Tensor) -> Tensor:
    return parameter[:, None] if parameter.ndim == 1 and not is_exactly(parameter.size, 1) else _squeezed(parameter)


def _squeezed(parameter: Tensor) -> Tensor:
    return parameter.reshape(()) if is_exactly(parameter.size, 1) else parameter


@op("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    rows = _centred(a, None if a_zero is None else _for_rows(a_zero))
    if min(a.ndim, b.ndim) < 2 or b.dtype.itemsize > 1:
        return F.matmul(rows, _centred(b, b_zero))
    # The kernels take int8 weights with no zero point, so that is a term of its own. Most often it is a constant 0.
    shift = 128 if b.dtype == np.uint8 else 0
    product = F.matmul(rows, _core.cast(_core.cast(_core.cast(b, np.int32) - shift, np.int8), np.int32))
    offset = (0 if b_zero is None else _core.cast(b_zero, np.int32)) - shift
    return product - F.sum(rows, -1, keepdims=True) * offset


def _requantized(total: Tensor, scale: Tensor, y_scale: Tensor, y_zero: Tensor) -> Tensor:
    return grids.rounded(grids.restored(total, scale / widened(y_scale)), y_zero, y_zero.dtype)


@op("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    scale = widened(_for_rows(a_scale)) * widened(_squeezed(b_scale))
    return _requantized(matmul_integer(a, b, a_zero, b_zero), scale, _for_rows(y_scale), _for_rows(y_zero))


@op("ConvInteger")
def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    kernels = _centred(weight, None if w_zero is None else _spread(w_zero, weight, 0))
    return conv(
        _centred(x, x_zero), kernels, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides
    )


@op("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    total = conv_integer(
        x, weight, x_zero, w_zero, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides
    )
    total = total if bias is None else total + along(bias, 1, total.ndim)
    return _requantized(total, x_scale * _spread(w_scale, total, 1), y_scale, y_zero)
