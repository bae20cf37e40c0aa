"""Applies operator objects."""

from tracejit._ops import Operand
from tracejit._tensor import Tensor
from tracejit.core.ops.builtin import OpDef

__all__ = ["Tensor", "apply"]


def apply(op: OpDef, *operands: Operand) -> tuple[Tensor]:
    return (op(*operands),)
