"""Batch normalization."""

from typing import Any, ClassVar

import numpy as np

from tracejit import functional as F
from tracejit._groups import WORLD, Group
from tracejit._ops import shape_error
from tracejit._tensor import Tensor
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class _BatchNorm(Module):
    """Its four Tensors are `(1, C, 1, 1)`. In training, `running = momentum * running + (1 - momentum) * batch`. With
    `freeze` it always uses the running values, and gives `weight` and `bias` no gradient. Without
    `track_running_stats` it always uses the batch's."""

    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    _loads_any_shape = True
    _ranks: ClassVar[tuple[int, ...]] = (2, 3, 4)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        track_running_stats: bool = True,
        freeze: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if freeze and not track_running_stats:
            raise ValueError("a frozen batch norm uses its running statistics, so it needs track_running_stats")
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self.freeze = freeze
        shape = (1, num_features, 1, 1)
        self.weight = new_parameter(*shape, fill=1) if affine else None
        self.bias = new_parameter(*shape) if affine else None
        self.running_mean = Tensor(np.zeros(shape)) if track_running_stats else None
        self.running_var = Tensor(np.ones(shape)) if track_running_stats else None

    def reset_running_stats(self) -> None:
        """Sets the running mean to 0, and the variance to 1."""
        if self.running_mean is not None and self.running_var is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)

    def reset_parameters(self) -> None:
        """Also resets the running statistics."""
        self.reset_running_stats()
        if self.weight is not None and self.bias is not None:
            init.ones_(self.weight)
            init.zeros_(self.bias)

    def forward(self, inp: Tensor) -> Tensor:
        if inp.ndim not in self._ranks:
            raise shape_error(type(self).__name__, f"takes {' or '.join(map(str, self._ranks))} axes, not {inp.shape}")
        uses_batch = (self.training and not self.freeze) or self.running_mean is None
        running = (None, None) if uses_batch and not self.track_running_stats else (self.running_mean, self.running_var)
        affine = [each.detach() if self.freeze and each is not None else each for each in (self.weight, self.bias)]
        return self._normalize(inp, *running, *affine, training=uses_batch, momentum=self.momentum, eps=self.eps)

    def _normalize(self, *operands: Any, **options: Any) -> Tensor:
        result: Tensor = F.batch_norm(*operands, **options)
        return result


class BatchNorm1d(_BatchNorm):
    """Batch normalization of `(N, C)` or `(N, C, L)`. In `eval()` mode it uses the running statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalization of `(N, C, H, W)`. In `eval()` mode it uses the running statistics."""

    _ranks = (4,)


class SyncBatchNorm(_BatchNorm):
    """In training, its statistics are those of the batches of all ranks of `group`."""

    def __init__(self, *args: Any, group: Group = WORLD, **options: Any) -> None:
        super().__init__(*args, **options)
        self.group = group

    def _normalize(self, *operands: Any, **options: Any) -> Tensor:
        if not self.training:  # A rank may evaluate on its own.
            return super()._normalize(*operands, **options)
        result: Tensor = F.sync_batch_norm(*operands, **options, group=self.group)
        return result
