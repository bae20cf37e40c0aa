"""Softmax and the normalization layers. The statistics that these also give are for the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tracejit import functional as F
from tracejit._ops import widened
from tracejit._tensor import Tensor
from tracejit.device import HOST
from tracejit.torch.lowerings.table import Site, is_empty, lowers
from tracejit.torch.nodes import uses_result


def _along_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dim, half_to_float: x if is_empty(x) else function(x, dim if x.ndim else None)


lowers("_softmax", promotes=True)(_along_axis(F.softmax))
lowers("_log_softmax", promotes=True)(_along_axis(F.logsoftmax))


def _statistics(site: Site, x: Tensor, axes: Sequence[int], keepdims: bool, eps: float) -> tuple[Any, Any]:
    if not (uses_result(site.node, 1) or uses_result(site.node, 2)):
        return None, None
    return F.mean(x, axes, keepdims), 1 / F.sqrt(F.var(x, axes, keepdims) + eps)


@lowers("native_layer_norm", takes_site=True)
def _layer_norm(site: Site, x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    statistics = _statistics(site, x, tuple(range(-len(shape), 0)), True, eps)
    return F.layer_norm(x, shape, True, weight, bias, eps), *statistics


@lowers("native_group_norm", takes_site=True)
def _group_norm(
    site: Site, x: Tensor, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Any, ...]:
    statistics = _statistics(site, x.reshape(batch, groups, channels // groups * area), (2,), False, eps)
    return F.group_norm(x, groups, True, weight, bias, eps), *statistics


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Any, ...]:
    result = F.batch_norm(x, mean, variance, weight, bias, eps=eps)
    if x.device.number == HOST:  # There, PyTorch saves no statistics.
        return result, mean[:0], variance[:0]
    return result, mean, 1 / F.sqrt(widened(variance) + eps)
