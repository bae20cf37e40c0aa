"""Dropout."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, composite
from tracejit.functional.elemwise import select
from tracejit.random import rng

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["dropout"]


@composite
def _dropout(inp: Operand, drop_prob: float) -> Tensor:
    inp = as_float(inp)
    return select(rng.uniform(size=inp.shape) >= drop_prob, inp * (1 / (1 - drop_prob)), 0)


def dropout(inp: Operand, drop_prob: float, training: bool = True) -> Tensor:
    """In training, zeroes each element with this probability, and scales the others so that the mean is kept."""
    if not 0 <= drop_prob < 1:
        raise ValueError(f"{_core.current_line()}: dropout: drop_prob must be at least 0 and below 1, not {drop_prob}")
    return _dropout(inp, drop_prob) if training and drop_prob else as_tensor(inp)[...]
