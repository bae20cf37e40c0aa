"""Stochastic gradient descent."""

from collections.abc import Mapping
from typing import Any, Self

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.optimizer.optimizer import Optimizer, Params, State, decayed
from tracejit.optimizer.param_group import ParamGroup


class SGD(Optimizer):
    """`v = momentum * v + g`, and then `p -= lr * v`; or with `nesterov`, `p -= lr * (g + momentum * v)`."""

    def __init__(
        self, params: Params, lr: float, momentum: float = 0.0, nesterov: bool = False, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay})

    def _check(self, options: Mapping[str, Any]) -> None:
        super()._check(options)
        if options["nesterov"] and not options["momentum"]:
            raise ValueError(f"{_core.current_line()}: SGD: nesterov needs a momentum above 0")

    def _create_state(self, param_group: ParamGroup) -> None:
        for param in param_group["params"] if param_group["momentum"] else ():
            if not self._state[param]:
                self._add_state(param, "momentum_buffer")

    def step(self) -> Self:
        for group in self.param_groups:
            self._create_state(group)  # Momentum may have been turned on since.
        return super().step()

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        grad, momentum = decayed(grad, param, options["weight_decay"]), options["momentum"]
        if momentum:
            velocity = state["momentum_buffer"] = momentum * state["momentum_buffer"] + grad
            grad = grad + momentum * velocity if options["nesterov"] else velocity
        return param - lr * grad
