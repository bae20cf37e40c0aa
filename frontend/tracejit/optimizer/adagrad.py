"""Adagrad."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.optimizer.optimizer import Optimizer, Params, State, decayed
from tracejit.optimizer.param_group import ParamGroup


class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients so far. As in MegEngine, `eps` is under the root."""

    def __init__(
        self, params: Params, lr: float = 0.01, lr_decay: float = 0.0, eps: float = 1e-10, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay})

    def _create_state(self, param_group: ParamGroup) -> None:
        for param in param_group["params"]:
            self._add_state(param, "square_avg")
            self._add_state(param, "step", 0.0)

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        grad = decayed(grad, param, options["weight_decay"])
        step = state["step"] = state["step"] + 1
        squares = state["square_avg"] = state["square_avg"] + grad * grad
        delta: Tensor = grad / F.sqrt(squares + options["eps"])
        rate: Tensor = lr / (1 + (step - 1) * options["lr_decay"])
        return param - rate * delta
