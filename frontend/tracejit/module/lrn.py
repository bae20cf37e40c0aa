"""Local response normalization."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class LocalResponseNorm(Module):
    """`F.local_response_norm` as a layer."""

    _shown = ("kernel_size", "k", "alpha", "beta")

    def __init__(
        self, kernel_size: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.kernel_size = kernel_size
        self.k = k
        self.alpha = alpha
        self.beta = beta

    def forward(self, inp: Tensor) -> Tensor:
        return F.local_response_norm(inp, self.kernel_size, self.k, self.alpha, self.beta)
