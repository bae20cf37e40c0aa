"""Dropout."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class Dropout(Module):
    """`F.dropout` in training mode, and else the identity."""

    _shown = ("drop_prob",)

    def __init__(self, drop_prob: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self.drop_prob = drop_prob

    def forward(self, inputs: Tensor) -> Tensor:
        return F.dropout(inputs, self.drop_prob, self.training)
