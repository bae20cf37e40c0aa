"""Activations. The rarer ones, such as Celu and Mish, run as ONNX's own functions."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, check_option, widened
from tracejit._tensor import Tensor
from tracejit.onnx.table import op
from tracejit.onnx.values import decided


@op("Relu")
def relu(x: Tensor) -> Tensor:
    return F.relu(x)


@op("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return F.sigmoid(x)


@op("Softplus")
def softplus(x: Tensor) -> Tensor:
    return F.softplus(x)


@op("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + F.abs(x))


@op("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return F.hswish(x)


@op("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return F.clip(x * alpha + beta, 0, 1)


@op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@op("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return _core.elementwise["where"](x < 0, x * slope, x)


@op("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return _core.elementwise["where"](x > alpha, x, 0)


@op("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return _core.elementwise["where"](x < 0, alpha * F.expm1(x), x)


@op("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@op("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    check_option("approximate", approximate, ("none", "tanh"))
    if approximate == "none":
        return F.gelu(x)
    wide = widened(x)
    inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)
    return _core.cast(0.5 * wide * (1 + F.tanh(inner)), x.dtype)


def _is_empty(x: Tensor, axis: int) -> bool:
    return bool(decided(lambda: x.shape[_core.normalize_axis(axis, x.ndim)] == 0))


@op("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x if _is_empty(x, axis) else F.softmax(x, axis)


@op("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    """The peak's own term, 1, stays out of the sum, so that a probability close to 1 keeps its digits."""
    if _is_empty(x, axis):
        return x
    shifted = widened(x) - F.max(widened(x), axis, True)
    is_peak = shifted == 0
    ties = F.sum(_core.cast(is_peak, shifted.dtype), axis, True) - 1
    return _core.cast(shifted - F.log1p(F.sum(F.where(is_peak, 0, F.exp(shifted)), axis, True) + ties), x.dtype)


@op("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    axis = _core.normalize_axis(axis, x.ndim)
    places = along(_core.iota(x.shape[axis], np.int32), axis, x.ndim)
    return x if _is_empty(x, axis) else _core.cast(places == F.argmax(x, axis, True), x.dtype)


def _before_opset_13(name: str, function: Callable[[Tensor], Tensor]) -> None:
    """All axes from `axis` on count as one."""

    @op(name)
    def flattened(x: Tensor, *, axis: int = 1) -> Tensor:
        return function(F.flatten(x, axis)).reshape(x.shape)


_before_opset_13("Softmax", softmax)
_before_opset_13("LogSoftmax", log_softmax)
_before_opset_13("Hardmax", hardmax)
