"""Pooling."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.functional.windows import PerAxis
from tracejit.module.module import Module


class _Pool(Module):
    _shown = ("kernel_size", "stride", "padding")

    def __init__(
        self, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.kernel_size = kernel_size
        self.stride = stride or kernel_size
        self.padding = padding


class MaxPool2d(_Pool):
    """`F.max_pool2d` as a layer."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.max_pool2d(inp, self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pool):
    """`F.avg_pool2d` as a layer."""

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        mode: str = "average_count_exclude_padding",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, name)
        self.mode = mode

    def forward(self, inp: Tensor) -> Tensor:
        return F.avg_pool2d(inp, self.kernel_size, self.stride, self.padding, self.mode)
