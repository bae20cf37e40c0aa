"""Gives a Tensor its first values, in place."""

from __future__ import annotations

import math

import numpy as np

from tracejit import _core, random
from tracejit._ops import check_option
from tracejit._tensor import Tensor

_GAINS = {
    **dict.fromkeys(
        "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d sigmoid".split(), 1
    ),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
}


def fill_(tensor: Tensor, val: float) -> None:
    """Sets each element to `val`."""
    tensor._reset(Tensor(np.full(tensor.shape, val), tensor.dtype))


def zeros_(tensor: Tensor) -> None:
    """Sets each element to 0."""
    fill_(tensor, 0)


def ones_(tensor: Tensor) -> None:
    """Sets each element to 1."""
    fill_(tensor, 1)


def _take(tensor: Tensor, flat: Tensor) -> None:
    """Draws are flat and their parameters arrays, so that one compiled graph serves all layers."""
    _core.reset(tensor, (flat if flat.dtype == tensor.dtype else flat.astype(tensor.dtype)).reshape(tensor.shape))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Draws each element from `a` to `b`."""
    _take(tensor, random.uniform(Tensor(a, np.float32), Tensor(b, np.float32), tensor.size))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Draws each element from a normal distribution."""
    _take(tensor, random.normal(Tensor(mean, np.float32), Tensor(std, np.float32), tensor.size))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """`param` is the slope of "leaky_relu", 0.01 by default."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    check_option("nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"])
    return _GAINS[nonlinearity]


def calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[float, float]:
    """Of a weight `(O, I, *kernel)`. One of five or more axes has the groups first, which both fans leave out."""
    if tensor.ndim < 2:
        raise ValueError(f"a weight needs two axes to have fans, but the shape is {tensor.shape}")
    outputs, inputs, *kernel = tensor.shape[1:] if tensor.ndim >= 5 else tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def calculate_correct_fan(tensor: Tensor, mode: str) -> float:
    """The "fan_in" or the "fan_out" of a weight."""
    check_option("mode", mode.lower(), ("fan_in", "fan_out"))
    return calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(calculate_fan_in_and_fan_out(tensor)))


def _msra_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(calculate_correct_fan(tensor, mode))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> None:
    """Draws uniformly, with the deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> None:
    """As `xavier_uniform_`, from a normal distribution."""
    normal_(tensor, 0, _xavier_std(tensor, gain))


def msra_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
    """Kaiming He's."""
    bound = math.sqrt(3) * _msra_std(tensor, a, mode, nonlinearity)
    uniform_(tensor, -bound, bound)


def msra_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
    """As `msra_uniform_`, from a normal distribution."""
    normal_(tensor, 0, _msra_std(tensor, a, mode, nonlinearity))
