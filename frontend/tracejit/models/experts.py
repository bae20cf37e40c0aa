"""A mixture of experts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracejit import functional as F
from tracejit._ops import shape_error
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class MixtureOfExperts(Module):
    """Sends each token to the `top_k` experts that `router` scores highest, and sums their results, each times its
    softmax share. With `normalize`, a token's shares add up to 1. An expert computes only the tokens that chose it."""

    def __init__(
        self,
        router: Callable[[Tensor], Tensor],
        experts: Sequence[Callable[[Tensor], Tensor]],
        top_k: int = 2,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        if not 1 <= top_k <= len(experts):
            raise ValueError(f"top_k must be from 1 to the {len(experts)} experts, not {top_k}")
        self.router, self.experts, self.top_k, self.normalize = router, list(experts), top_k, normalize

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.reshape(-1, x.shape[-1])
        scores = self.router(tokens)
        if scores.shape[-1] != len(self.experts):
            raise shape_error("MixtureOfExperts", f"{scores.shape[-1]} scores for {len(self.experts)} experts")
        shares, chosen = F.topk(F.softmax(scores.astype("float32"), -1), self.top_k)
        if self.normalize:
            shares = shares / F.sum(shares, -1, True)
        total = F.zeros_like(tokens).astype("float32")
        for number, expert in enumerate(self.experts):
            rows, ranks = F.non_zero(chosen == number, as_tuple=True)
            total[rows] = total[rows] + expert(tokens[rows]) * shares[rows, ranks][:, None]
        return total.astype(x.dtype).reshape(x.shape)
