"""Adadelta."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.optimizer.optimizer import Optimizer, Params, State, decayed
from tracejit.optimizer.param_group import ParamGroup


class Adadelta(Optimizer):
    """Scales a gradient by the size of recent steps over that of recent gradients."""

    def __init__(
        self, params: Params, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay})

    def _create_state(self, param_group: ParamGroup) -> None:
        for param in param_group["params"]:
            self._add_state(param, "square_avg")
            self._add_state(param, "acc_delta")
            self._add_state(param, "step", 0.0)

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        grad, rho, eps = decayed(grad, param, options["weight_decay"]), options["rho"], options["eps"]
        state["step"] = state["step"] + 1
        squares = state["square_avg"] = rho * state["square_avg"] + (1 - rho) * (grad * grad)
        delta = grad * F.sqrt((state["acc_delta"] + eps) / (squares + eps))
        state["acc_delta"] = rho * state["acc_delta"] + (1 - rho) * (delta * delta)
        return param - lr * delta
