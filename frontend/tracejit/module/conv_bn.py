"""A convolution followed by a batch norm."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.functional.windows import PerAxis
from tracejit.module.batchnorm import BatchNorm2d
from tracejit.module.conv import Conv2d
from tracejit.module.module import Module


class ConvBn2d(Module):
    """A `Conv2d`, and then a `BatchNorm2d`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        conv_mode: str = "cross_correlation",
        compute_mode: str = "default",
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        track_running_stats: bool = True,
        padding_mode: str = "zeros",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        self.conv = Conv2d(*sizes, bias, conv_mode, compute_mode, padding_mode)
        self.bn = BatchNorm2d(out_channels, eps, momentum, affine, track_running_stats)

    def forward(self, inp: Tensor) -> Any:
        return self.bn(self.conv(inp))


class ConvBnRelu2d(ConvBn2d):
    """`ConvBn2d`, and then a ReLU."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.relu(super().forward(inp))
