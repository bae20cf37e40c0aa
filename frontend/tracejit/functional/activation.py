"""Activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Axes, Operand, as_float, composite, detached, widened, with_rule
from tracejit.functional.elemwise import (
    abs,
    clip,
    erf,
    exp,
    float_formula,
    isinf,
    log,
    log1p,
    logistic,
    maximum,
    select,
    sloped,
)
from tracejit.functional.math import max, sum
from tracejit.functional.tensor import squeeze

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

# fmt: off
__all__ = [
    "gelu", "hsigmoid", "hswish", "leaky_relu", "logsigmoid", "logsoftmax",
    "logsumexp", "prelu", "relu", "relu6", "sigmoid", "silu", "softmax", "softplus",
]
# fmt: on


@composite
def relu(x: Operand) -> Tensor:
    """`max(x, 0)`."""
    return maximum(x, 0)


@composite
def relu6(x: Operand) -> Tensor:
    """`x` clipped to the range from 0 to 6."""
    return clip(x, 0, 6)


@composite
def leaky_relu(inp: Operand, negative_slope: float = 0.01) -> Tensor:
    """`inp`, times `negative_slope` where it is negative."""
    return prelu(inp, negative_slope)


@composite
def prelu(x: Operand, y: Operand) -> Tensor:
    """`x`, times `y` where it is negative."""
    x = as_float(x)
    return select(x >= 0, x, x * y)


@float_formula
@sloped(lambda y, _: [y * (1 - y)])
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return logistic(x)


@float_formula
def hsigmoid(x: Tensor) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return relu6(x + 3) / 6


@float_formula
def hswish(x: Tensor) -> Tensor:
    """`x * hsigmoid(x)`."""
    return x * hsigmoid(x)


@float_formula
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`."""
    return x / (1 + exp(-x))


def _slope_of_gelu(_: Tensor, x: Tensor) -> list[Tensor]:
    x = _core.again(x)  # Keeping the erf would take as long, and more memory.
    return [0.5 + 0.5 * erf(x * math.sqrt(0.5)) + x * exp(-0.5 * x * x) * (2 * math.pi) ** -0.5]


@float_formula
@sloped(_slope_of_gelu)
def gelu(x: Tensor) -> Tensor:
    """The exact form, with erf."""
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@float_formula
@sloped(lambda _, x: [logistic(x)])
def softplus(inp: Tensor) -> Tensor:
    """`log(1 + exp(inp))`, without overflow."""
    return maximum(inp, 0) + log1p(exp(-abs(inp)))


@float_formula
def logsigmoid(inp: Tensor) -> Tensor:
    """`log(sigmoid(inp))`, without overflow."""
    return -softplus(-inp)


@composite
def softmax(inp: Operand, axis: Axes = None) -> Tensor:
    """As in MegEngine, the default axis is 0 for ranks 0, 1 and 3, and otherwise 1."""
    inp = as_float(inp)
    if axis is None and inp.ndim > 0:
        axis = 0 if inp.ndim in (1, 3) else 1
    x = widened(inp)
    weights = exp(x - max(x, axis, True))
    shares = with_rule(weights / sum(weights, axis, True), [x], lambda g, y, _: y * (g - sum(g * y, axis, True)))
    return _core.cast(shares, inp.dtype)


@composite
def logsoftmax(inp: Operand, axis: Axes) -> Tensor:
    """`log(softmax(inp, axis))`, without overflow."""
    inp = as_float(inp)
    x = widened(inp)
    shifted = x - detached(max(x, axis, True))
    return _core.cast(shifted - log(sum(exp(shifted), axis, True)), inp.dtype)


@composite
def logsumexp(inp: Operand, axis: Axes, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(inp), axis))`, without overflow."""
    inp = as_float(inp)
    x = widened(inp)
    peak = detached(max(x, axis, True))
    peak = select(isinf(peak), 0, peak)
    result = _core.cast(peak + log(sum(exp(x - peak), axis, True)), inp.dtype)
    return result if keepdims else squeeze(result, _core.normalize_axes(axis, x.ndim))
