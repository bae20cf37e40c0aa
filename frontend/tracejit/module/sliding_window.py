"""An image's windows."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.functional.windows import PerAxis
from tracejit.module.module import Module


class SlidingWindow(Module):
    """`F.sliding_window` as a layer."""

    _shown = ("kernel_size", "padding", "stride", "dilation")

    def __init__(
        self,
        kernel_size: PerAxis,
        padding: PerAxis = 0,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel_size = kernel_size
        self.padding = padding
        self.stride = stride
        self.dilation = dilation

    def forward(self, inp: Tensor) -> Tensor:
        return F.sliding_window(inp, self.kernel_size, self.padding, self.stride, self.dilation)
