"""Fully connected layers."""

from tracejit import functional as F
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class Linear(Module):
    """The weight is `(out_features, in_features)`, and starts normal with variance `1 / in_features`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        compute_mode: str = "default",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.in_features = in_features
        self.out_features = out_features
        self.weight = new_parameter(out_features, in_features)
        self.bias = new_parameter(out_features) if bias else None
        check_option("compute_mode", compute_mode.lower(), ("default", "float32"))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weight from a normal distribution, scaled by its fan-in, and zeroes the bias."""
        init.normal_(self.weight, 0, max(self.in_features, 1) ** -0.5)
        if self.bias is not None:
            init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)

    def _module_info_string(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class LinearRelu(Linear):
    """`Linear`, and then a ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(super().forward(x))
