"""`MultiStepLR`."""

import bisect
from collections.abc import Iterable

from tracejit import _core
from tracejit.optimizer.lr_scheduler import LRScheduler
from tracejit.optimizer.optimizer import Optimizer
from tracejit.optimizer.param_group import check_range


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, current_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        if self.milestones != sorted(self.milestones):
            raise ValueError(f"{_core.current_line()}: MultiStepLR: milestones must rise, but are {self.milestones}")
        check_range("gamma", gamma)
        super().__init__(optimizer, current_epoch)

    def get_lr(self) -> list[float]:
        return [rate * self.gamma ** bisect.bisect_right(self.milestones, self.current_epoch) for rate in self.base_lrs]
