"""The ops between floats and evenly spaced integers: `x` is about `(q - zero_point) * scale`."""

from __future__ import annotations

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import (
    DTypeLike,
    Operand,
    along,
    as_tensor,
    check_option,
    composite,
    detached,
    kind_of,
    shape_error,
    with_rule,
)
from tracejit._tensor import Tensor
from tracejit.quantization import grids


def _floats(op: str, x: Operand) -> Tensor:
    tensor = as_tensor(x)
    if kind_of(tensor.dtype) != "f":
        raise TypeError(f"{_core.current_line()}: {op}: needs floats, not {tensor.dtype}")
    return _core.cast(tensor, np.float32)


def _spread(op: str, parameter: Operand, x: Tensor, axis: int | None) -> Tensor:
    """A scale or a zero point, in float32 and shaped to broadcast to `x`."""
    if type(parameter) in (int, float):
        return _core.cast(parameter, np.float32)
    tensor = _core.cast(as_tensor(parameter), np.float32)
    if axis is None or tensor.ndim == 0:
        return tensor
    axis = _core.normalize_axis(axis, x.ndim)
    if tensor.shape != (x.shape[axis],):
        raise shape_error(op, f"axis {axis} of {x.shape} needs a vector of {x.shape[axis]}, not {tensor.shape}")
    return along(tensor, axis, x.ndim)


def _parameters(op: str, x: Tensor, scale: Operand, zero: Operand, axis: int | None) -> tuple[Tensor, Tensor | None]:
    if type(scale) in (int, float) and not 0 < scale < np.inf:
        raise ValueError(f"{_core.current_line()}: {op}: the scale must be positive and finite, not {scale}")
    return _spread(op, scale, x, axis), None if type(zero) is int and zero == 0 else _spread(op, zero, x, axis)


def _limits(dtype: DTypeLike, bits: int) -> tuple[int, int]:
    check_option("dtype", _core.dtype(dtype).name, ("int8", "uint8"))
    check_option("bits", bits, range(2, 9))
    least = -(1 << bits - 1) if _core.dtype(dtype).kind == "i" else 0
    return least, least + (1 << bits) - 1


def _integers(x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DTypeLike, bits: int) -> Tensor:
    limits = _limits(dtype, bits)
    if bits == 8:
        return grids.rounded(x * (1 / scale), zero, dtype)
    return _core.cast(F.clip(grids.levels(x * (1 / scale), zero), *limits), dtype)


@composite
def quantize_linear(
    x: Operand,
    scale: Operand,
    zero_point: Operand = 0,
    dtype: DTypeLike = "int8",
    *,
    axis: int | None = None,
    bits: int = 8,
) -> Tensor:
    """`round(x * (1 / scale)) + zero_point`, with ties to even, clipped to so many bits of int8 or uint8. The scale
    and the zero point broadcast to `x`; with `axis`, a vector runs along that axis."""
    x = _floats("quantize_linear", x)
    return _integers(x, *_parameters("quantize_linear", x, scale, zero_point, axis), dtype, bits)


@composite
def dequantize_linear(q: Operand, scale: Operand, zero_point: Operand = 0, *, axis: int | None = None) -> Tensor:
    """`(q - zero_point) * scale`, in float32."""
    q = as_tensor(q)
    if q.dtype.kind not in "iu":
        raise TypeError(f"{_core.current_line()}: dequantize_linear: needs integers, not {q.dtype}")
    return grids.restored(q, *_parameters("dequantize_linear", q, scale, zero_point, axis))


@composite
def fake_quantize(
    x: Operand,
    scale: Operand,
    zero_point: Operand = 0,
    dtype: DTypeLike = "int8",
    *,
    axis: int | None = None,
    bits: int = 8,
) -> Tensor:
    """`quantize_linear` and then `dequantize_linear`. Gradients take the rounding for the identity: that of `x` passes
    where it is not clipped, and the scale has one too."""
    x = _floats("fake_quantize", x)
    step, zero = _parameters("fake_quantize", x, scale, zero_point, axis)
    result = grids.restored(_integers(x, step, zero, dtype, bits), step, zero)
    if not _core.records_gradients():
        return result
    least, greatest = _limits(dtype, bits)

    def rule(grad: Tensor, result: Tensor, x: Tensor, step: Tensor, zero: Tensor | None = None) -> list[Tensor | None]:
        levels = grids.levels(x * (1 / step), zero)
        is_inside = (levels >= least) & (levels <= greatest)
        of_step = grad * (result - F.where(is_inside, x, 0)) / step
        return [F.where(is_inside, grad, 0), of_step, *([] if zero is None else [None])]

    operands = [_core.broadcast_to(each, result.shape) for each in (x, step, zero) if each is not None]
    return with_rule(result, operands, rule)


def fake_quantize_range(x: Tensor, low: float, high: float) -> Tensor:
    """To uint8, for a range that holds zero."""
    scale = float(np.float32((high - low) / 255))
    scale = scale if scale >= grids.SMALLEST_SCALE else 1.0
    return fake_quantize(x, scale, round(-low / scale), "uint8")


def fake_quantize_rows(x: Tensor) -> Tensor:
    """To uint8, for each row's own range."""
    return fake_quantize(x, *grids.grid_of(detached(x), -1), "uint8")
