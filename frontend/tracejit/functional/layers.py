"""Fully connected, embedding and reshaping layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Operand, as_tensor, composite, layer, lowered, shape_error
from tracejit.functional.math import matmul
from tracejit.functional.tensor import take

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["embedding", "linear", "pixel_shuffle"]


@layer
def linear(inp: Operand, weight: Operand, bias: Operand = None, compute_mode: str = "default") -> Tensor:
    """`inp @ weight.T + bias`."""
    product = matmul(inp, weight, transpose_b=True, compute_mode=compute_mode)
    return product if bias is None else product + lowered(bias)


@composite
def embedding(
    inp: Operand, weight: Operand, padding_idx: None = None, max_norm: None = None, norm_type: None = None
) -> Tensor:
    """The rows of `weight` that the integers in `inp` name."""
    if (padding_idx, max_norm, norm_type) != (None, None, None):
        raise ValueError(f"{_core.current_line()}: embedding: padding_idx, max_norm and norm_type must be None")
    return take(as_tensor(weight), inp, 0)


@composite
def pixel_shuffle(inp: Operand, upscale_factor: int) -> Tensor:
    """From `(..., C * r * r, H, W)` to `(..., C, H * r, W * r)`."""
    inp, factor = as_tensor(inp), upscale_factor
    if inp.ndim < 3 or factor < 1 or inp.shape[-3] % (factor * factor):
        raise shape_error("pixel_shuffle", f"cannot spread the channels of {inp.shape} over {factor}x{factor} pixels")
    *batch, channels, height, width = inp.shape
    channels //= factor * factor
    blocks = inp.reshape(*batch, channels, factor, factor, height, width)
    blocks = _core.transpose(blocks, [*range(len(batch) + 1), -2, -4, -1, -3])
    return blocks.reshape(*batch, channels, height * factor, width * factor)
