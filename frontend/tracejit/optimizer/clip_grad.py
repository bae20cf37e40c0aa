"""Gradient clipping, in place."""

import math
from collections.abc import Iterable

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import composite, widened
from tracejit._tensor import Tensor
from tracejit.optimizer.gradients import gradients_of, overwrite

__all__ = ["clip_grad_norm", "clip_grad_value"]


@composite
def _clip_norm(grads: list[Tensor], max_norm: float, ord: float) -> Tensor:
    wide = [widened(grad) for grad in grads]
    total = _core.cast(0, "float32")
    for size in map(F.abs, wide):
        total = F.maximum(total, size.max()) if ord == math.inf else total + F.sum(size**ord)
    total = total if ord == math.inf else total ** (1 / ord)
    scale = F.minimum(max_norm / (total + 1e-6), 1)
    overwrite(grads, [grad * scale.astype(grad.dtype) for grad in wide])
    return total


def clip_grad_norm(tensors: Tensor | Iterable[Tensor], max_norm: float, ord: float = 2.0) -> Tensor:
    """Scales the gradients so that their norm, as one vector, is at most `max_norm`. Gives the norm that they had."""
    if not (max_norm >= 0 and ord > 0):
        raise ValueError(f"{_core.current_line()}: clip_grad_norm: needs max_norm >= 0 and ord > 0: {max_norm}, {ord}")
    return _clip_norm(gradients_of(tensors), max_norm, ord)


@composite
def _clip_values(grads: list[Tensor], lower: float | None, upper: float | None) -> None:
    overwrite(grads, [F.clip(grad, lower, upper) for grad in grads])


def clip_grad_value(tensors: Tensor | Iterable[Tensor], lower: float | None, upper: float | None) -> None:
    """Clamps each element of each gradient."""
    if lower is not None and upper is not None and not lower <= upper:
        raise ValueError(f"{_core.current_line()}: clip_grad_value: lower is {lower}, which is not at most {upper}")
    _clip_values(gradients_of(tensors), lower, upper)
