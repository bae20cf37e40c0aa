"""Adam, and the moments that AdamW and LAMB share with it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.optimizer.optimizer import Optimizer, Params, State, decayed
from tracejit.optimizer.param_group import ParamGroup, check_range


def _correction(beta: float, step: Tensor) -> Tensor | float:
    """`1 / (1 - beta ** step)`. As written there, it would lose half of float32's digits."""
    return -1 / F.expm1(step * math.log(beta)) if beta else 1.0


def advance_moments(state: State, grad: Tensor, betas: Sequence[float], eps: float, corrects: bool = True) -> Tensor:
    """Gives the first moment over the root of the second."""
    first, second = betas
    step = state["step"] = state["step"] + 1
    mean = state["exp_avg"] = first * state["exp_avg"] + (1 - first) * grad
    square = state["exp_avg_sq"] = second * state["exp_avg_sq"] + (1 - second) * (grad * grad)
    if corrects:
        mean, square = mean * _correction(first, step), square * _correction(second, step)
    return mean / (F.sqrt(square) + eps)


class MomentOptimizer(Optimizer):
    """One with "betas", and the state that `advance_moments` needs."""

    def _check(self, options: Mapping[str, Any]) -> None:
        super()._check(options)
        if np.shape(options["betas"]) != (2,):
            raise ValueError(f"{_core.current_line()}: betas must be two numbers, not {options['betas']}")
        for beta in options["betas"]:
            check_range("each of betas", beta, 1)

    def _create_state(self, param_group: ParamGroup) -> None:
        for param in param_group["params"]:
            self._add_state(param, "exp_avg")
            self._add_state(param, "exp_avg_sq")
            self._add_state(param, "step", 0.0)


class Adam(MomentOptimizer):
    """The weight decay is added to the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        grad = decayed(grad, param, options["weight_decay"])
        return param - lr * advance_moments(state, grad, options["betas"], options["eps"])
