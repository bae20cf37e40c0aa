"""Normalization."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import check_option, widened
from tracejit._tensor import Tensor
from tracejit.functional.windows import Window, pool
from tracejit.onnx.errors import UnsupportedError
from tracejit.onnx.table import op

_FLOAT32 = np.dtype(np.float32)


@op("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> Any:
    if outputs > 1 and not training_mode:
        raise UnsupportedError("BatchNormalization in training is supported from opset 14 on")
    shape = x.shape
    if not spatial or x.ndim == 1:  # Each element of a sample is a channel.
        x = x.reshape(shape[0], math.prod(shape[1:]))
    if not training_mode:
        result = F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
        return result if x.ndim == len(shape) else result.reshape(shape)
    axes = (0, *range(2, x.ndim))
    own_mean, own_variance = F.mean(x, axes), F.var(x, axes)
    return [
        F.batch_norm(x, own_mean, own_variance, scale, bias, eps=epsilon).reshape(shape),
        _core.cast(mean * momentum + own_mean * (1 - momentum), mean.dtype),
        _core.cast(variance * momentum + own_variance * (1 - momentum), variance.dtype),
    ]


@op("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.instance_norm(x, True, scale, bias, epsilon)


def _stashed(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """At least as precise as the model asks."""
    return _core.cast(x, dtype) if dtype == np.float64 else widened(x)


@op("GroupNormalization", since=21)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: Any = _FLOAT32
) -> Tensor:
    return _core.cast(F.group_norm(_stashed(x, stash_type), num_groups, True, scale, bias, epsilon), x.dtype)


@op("GroupNormalization")
def group_normalization_18(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5) -> Tensor:
    """It has a scale and a bias for each group."""
    scale, bias = (F.repeat(each, x.shape[1] // num_groups) for each in (scale, bias))
    return F.group_norm(x, num_groups, True, scale, bias, epsilon)


@op("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Any = _FLOAT32,
    outputs: int,
) -> Any:
    axis, wide = _core.normalize_axis(axis, x.ndim), _stashed(x, stash_type)
    result = _core.cast(F.layer_norm(wide, x.shape[axis:], True, scale, bias, epsilon), x.dtype)
    if outputs < 2:
        return result
    axes = tuple(range(axis, x.ndim))
    statistics = F.mean(wide, axes, True), 1 / F.sqrt(F.var(wide, axes, True) + epsilon)
    return [result, *(_core.cast(each, stash_type) for each in statistics)]


@op("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Any = _FLOAT32
) -> Tensor:
    axes, wide = tuple(range(_core.normalize_axis(axis, x.ndim), x.ndim)), _stashed(x, stash_type)
    normalized = wide * (1 / F.sqrt(F.mean(wide * wide, axes, True) + epsilon))
    return _core.cast(_core.cast(normalized, x.dtype) * scale, scale.dtype)


@op("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    check_option("p", p, (1, 2))
    wide = widened(x)
    norm = F.norm(wide, p, axis, True)
    return _core.cast(F.where(norm == 0, 0, wide / norm), x.dtype)


@op("LRN")
def lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    wide = widened(x)
    channels = Window(size, before=(size - 1) // 2, after=size // 2)
    squares = pool(wide * wide, "sum", [channels, *[Window(1)] * (x.ndim - 2)])
    return _core.cast(wide * (bias + alpha / size * squares) ** -beta, x.dtype)
