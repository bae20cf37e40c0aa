"""A layer that does nothing."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class Identity(Module):
    """Gives a copy of its input."""

    def forward(self, x: Tensor) -> Tensor:
        return F.copy(x)
