"""Matrix products and determinants."""

from __future__ import annotations

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import kind_of
from tracejit._tensor import Tensor
from tracejit.onnx.table import op


@op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return F.matmul(a, b)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if kind_of(x.dtype) == "f" else _core.cast(x, "float64") * factor


@op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = _scaled(F.matmul(a, b, bool(transA), bool(transB)), alpha)
    if c is not None and beta != 0:
        product = product + _core.broadcast_to(_scaled(c, beta), product.shape)
    return _core.cast(product, a.dtype)


@op("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return F.einsum(equation, *operands)


@op("Det")
def det(x: Tensor) -> Tensor:
    return F.det(x)
