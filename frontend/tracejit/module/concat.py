"""Concatenation as a layer."""

from collections.abc import Iterable

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class Concat(Module):
    """`F.concat` as a layer."""

    def forward(self, inps: Iterable[Tensor], axis: int = 0) -> Tensor:
        return F.concat(list(inps), axis)
