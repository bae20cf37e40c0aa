"""Weights of 8, 7 or 4 bits, for products whose other operand stays in float."""

from __future__ import annotations

import numpy as np

from tracejit import functional as F
from tracejit._ops import Operand, as_tensor, check_option, kind_of, shape_error
from tracejit._tensor import Tensor
from tracejit.module.module import Module
from tracejit.quantization.matrices import WIDTHS, restore_matrix, round_matrix

GROUP_STEP = 32
"""The kernels take groups of rows in multiples of this."""


class QuantizedWeight(Module):
    """A matrix `(K, N)` as int8 `values` and float32 `scales`, `(groups, N)`. Calling it gives `x @ dequantize()`."""

    def __init__(self, values: Tensor, scales: Tensor, bits: int = 8) -> None:
        super().__init__()
        check_option("bits", bits, WIDTHS)
        if values.dtype != np.int8 or scales.dtype != np.float32:
            raise TypeError(f"needs int8 values and float32 scales, not {values.dtype} and {scales.dtype}")
        if values.ndim != 2 or scales.shape[1:] != values.shape[1:] or values.shape[0] % scales.shape[0]:
            raise shape_error("QuantizedWeight", f"the scales {scales.shape} do not suit the values {values.shape}")
        self.values, self.scales, self.bits = values, scales, bits

    def dequantize(self) -> Tensor:
        """The float32 matrix. A traced product with it reads the integers, and the matrix is never made."""
        return restore_matrix(self.values, self.scales, self.bits)

    def forward(self, x: Operand) -> Tensor:
        return F.matmul(x, self.dequantize())


def check_grouping(bits: int, group_size: int | None) -> None:
    check_option("bits", bits, WIDTHS)
    if group_size is not None and (type(group_size) is not int or group_size <= 0 or group_size % GROUP_STEP):
        raise ValueError(f"group_size must be None or a positive multiple of {GROUP_STEP}, not {group_size!r}")


def quantize_weight(weight: Operand, bits: int = 8, group_size: int | None = None) -> QuantizedWeight:
    """Rounds the matrix `(K, N)` of `x @ weight`. Each column has a scale for every `group_size` rows, or just one."""
    check_grouping(bits, group_size)
    matrix = as_tensor(weight)
    if kind_of(matrix.dtype) != "f":
        raise TypeError(f"quantize_weight: needs floats, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.size == 0:
        raise shape_error("quantize_weight", f"needs a matrix with elements, not the shape {matrix.shape}")
    depth = int(matrix.shape[0])
    if group_size and depth % group_size:
        raise shape_error("quantize_weight", f"group_size={group_size} does not divide the {depth} rows")
    return QuantizedWeight(*round_matrix(matrix, bits, depth // (group_size or depth)), bits)
