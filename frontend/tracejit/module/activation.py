"""Activations."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module, new_parameter


class ReLU(Module):
    """`F.relu` as a layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        return F.relu(inputs)


class Sigmoid(Module):
    """`F.sigmoid` as a layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        return F.sigmoid(inputs)


class SiLU(Module):
    """`F.silu` as a layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        return F.silu(inputs)


class GELU(Module):
    """`F.gelu` as a layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        return F.gelu(inputs)


class LeakyReLU(Module):
    """`F.leaky_relu` as a layer."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self.negative_slope = negative_slope

    def forward(self, inputs: Tensor) -> Tensor:
        return F.leaky_relu(inputs, self.negative_slope)


class PReLU(Module):
    """One slope, or one for each channel of an image."""

    _shown = ("num_parameters",)

    def __init__(self, num_parameters: int = 1, init: float = 0.25, name: str | None = None) -> None:
        super().__init__(name)
        self.num_parameters = num_parameters
        self.weight = new_parameter(*((1, num_parameters, 1, 1) if num_parameters > 1 else (1,)), fill=init)

    def forward(self, inputs: Tensor) -> Tensor:
        slopes = self.weight if self.num_parameters == 1 else self.weight.reshape(-1, *[1] * (inputs.ndim - 2))
        return F.prelu(inputs, slopes)


class Softmax(Module):
    """`F.softmax` as a layer."""

    _shown = ("axis",)

    def __init__(self, axis: int | None = None, name: str | None = None) -> None:
        super().__init__(name)
        self.axis = axis

    def forward(self, inputs: Tensor) -> Tensor:
        return F.softmax(inputs, self.axis)
