"""Matrix products and determinants."""

from __future__ import annotations

from typing import Any

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import kind_of, widened
from tracejit._tensor import Tensor
from tracejit.functional.contraction import parse_equation
from tracejit.onnx.table import op
from tracejit.onnx.values import decided, is_exactly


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
    # A 16-bit product may overflow where its multiple does not.
    factors = (a, b) if alpha == 1 else (widened(a), widened(b))
    product = _scaled(F.matmul(*factors, bool(transA), bool(transB)), alpha)
    if c is not None and beta != 0:
        product = product + _core.broadcast_to(_scaled(c, beta), product.shape)
    return _core.cast(product, a.dtype)


@op("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    labels, _ = parse_equation(equation, (operand.ndim for operand in operands))
    first: dict[int, Any] = {}

    def agreed(label: int, size: Any) -> Any:
        """Sizes that depend on data cannot be compared while tracing. The graph checks a broadcast instead."""
        known = size if is_exactly(size, 1) else first.setdefault(label, size)
        return known if decided(lambda: size == known) is None else size

    shapes = [list(map(agreed, own, operand.shape)) for own, operand in zip(labels, operands, strict=True)]
    return F.einsum(equation, *map(_core.broadcast_to, operands, shapes))


@op("Det")
def det(x: Tensor) -> Tensor:
    return F.det(x)
