"""Learning-rate schedulers. An epoch is whatever `step()` is called for: a pass over the data, or one batch."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tracejit import _core
from tracejit.optimizer.optimizer import Optimizer
from tracejit.optimizer.param_group import check_range


def _check_length(name: str, value: int) -> None:
    if not value >= 1:
        raise ValueError(f"{_core.current_line()}: {name} must be at least 1, not {value}")


class LRScheduler:
    """Sets each group's "lr" for epoch `current_epoch + 1` at once, and for the next on each `step()`.

    A subclass defines `get_lr` from `base_lrs` and `current_epoch`, and sets its attributes before it calls this."""

    def __init__(self, optimizer: Optimizer, current_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{_core.current_line()}: a scheduler takes an Optimizer, not {type(optimizer).__name__}")
        if current_epoch != -1 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise KeyError("to resume at current_epoch, first load the optimizer's state, which has initial_lr")
        self.optimizer = optimizer
        self.current_epoch = current_epoch
        self.step()

    @property
    def base_lrs(self) -> list[float]:
        """Each group's "initial_lr": its rate when a scheduler first saw it."""
        return [group["initial_lr"] for group in self.optimizer.param_groups]

    def get_lr(self) -> list[float]:
        """The rate of each group of parameters at `current_epoch`. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Goes on to the next epoch, or to this one."""
        self.current_epoch = self.current_epoch + 1 if epoch is None else epoch
        for group in self.optimizer.param_groups:
            if "initial_lr" not in group:
                group["initial_lr"] = group["lr"]
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """Its attributes, but for the optimizer and functions."""
        return {
            name: value.state_dict() if isinstance(value, LRScheduler) else copy.deepcopy(value)
            for name, value in vars(self).items()
            if name not in ("optimizer", "_functions") and not callable(value)
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Also sets the rates."""
        own = self.state_dict()
        if missing := sorted(own.keys() - state_dict.keys()):
            raise KeyError(f"load_state_dict: missing keys: {missing}")
        for name in own:
            if isinstance(inner := getattr(self, name), LRScheduler):
                inner.load_state_dict(state_dict[name])
        vars(self).update(
            {name: copy.deepcopy(state_dict[name]) for name in own if not isinstance(getattr(self, name), LRScheduler)}
        )
        self.step(self.current_epoch)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, current_epoch: int = -1) -> None:
        _check_length("step_size", step_size)
        check_range("gamma", gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, current_epoch)

    def get_lr(self) -> list[float]:
        return [rate * self.gamma ** (self.current_epoch // self.step_size) for rate in self.base_lrs]


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, current_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, current_epoch)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate along half a cosine to `eta_min` at epoch `T_max`, and leaves it there."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, current_epoch: int = -1) -> None:
        _check_length("T_max", T_max)
        check_range("eta_min", eta_min)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, current_epoch)

    def get_lr(self) -> list[float]:
        share = (1 + math.cos(math.pi * min(self.current_epoch / self.T_max, 1))) / 2
        return [self.eta_min + (rate - self.eta_min) * share for rate in self.base_lrs]


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`. Each group may have a function of its own."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        current_epoch: int = -1,
    ) -> None:
        if not callable(lr_lambda) and len(lr_lambda) != len(optimizer.param_groups):
            raise ValueError(f"{_core.current_line()}: LambdaLR: needs one function, or one for each group")
        self._functions = lr_lambda
        super().__init__(optimizer, current_epoch)

    def get_lr(self) -> list[float]:
        functions = [self._functions] * len(self.base_lrs) if callable(self._functions) else self._functions
        return [rate * function(self.current_epoch) for rate, function in zip(self.base_lrs, functions, strict=True)]


class WarmupLR(LRScheduler):
    """Raises the rate in a straight line from `start_factor` of it at epoch 0 to all of it at `warmup_epochs`. From
    there it follows `after` from that one's epoch 0, if it is given."""

    def __init__(
        self,
        optimizer: Optimizer,
        warmup_epochs: int,
        start_factor: float = 0.0,
        after: LRScheduler | None = None,
        current_epoch: int = -1,
    ) -> None:
        _check_length("warmup_epochs", warmup_epochs)
        check_range("start_factor", start_factor)
        if after is not None and after.optimizer is not optimizer:
            raise ValueError(f"{_core.current_line()}: WarmupLR: `after` must schedule the same optimizer")
        self.warmup_epochs, self.start_factor, self.after = warmup_epochs, start_factor, after
        super().__init__(optimizer, current_epoch)

    def get_lr(self) -> list[float]:
        if self.after is not None and self.current_epoch >= self.warmup_epochs:
            self.after.current_epoch = self.current_epoch - self.warmup_epochs
            return self.after.get_lr()
        share = min(self.current_epoch / self.warmup_epochs, 1)
        return [rate * (self.start_factor * (1 - share) + share) for rate in self.base_lrs]
