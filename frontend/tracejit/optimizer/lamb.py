"""LAMB."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.optimizer.adam import MomentOptimizer, advance_moments
from tracejit.optimizer.optimizer import Params, State, decayed


class LAMB(MomentOptimizer):
    """AdamW, with each parameter's step scaled to the parameter's norm if it has a weight decay, or `always_adapt`."""

    def __init__(
        self,
        params: Params,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        bias_correction: bool = True,
        weight_decay: float = 0.0,
        always_adapt: bool = False,
    ) -> None:
        switches = {"bias_correction": bias_correction, "always_adapt": always_adapt}
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, **switches})

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        direction = advance_moments(state, grad, options["betas"], options["eps"], options["bias_correction"])
        direction = decayed(direction, param, options["weight_decay"])
        if options["weight_decay"] or options["always_adapt"]:
            size, length = F.sqrt(F.sum(param * param)), F.sqrt(F.sum(direction * direction))
            lr = lr * F.where((size > 0) & (length > 0), size / length, 1)
        return param - lr * direction
