"""AdamW."""

from typing import Any

from tracejit._tensor import Tensor
from tracejit.optimizer.adam import MomentOptimizer, advance_moments
from tracejit.optimizer.optimizer import Params, State, decayed


class AdamW(MomentOptimizer):
    """Adam, with a weight decay that does not pass through the moments."""

    def __init__(
        self,
        params: Params,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        direction = advance_moments(state, grad, options["betas"], options["eps"])
        return param - lr * decayed(direction, param, options["weight_decay"])
