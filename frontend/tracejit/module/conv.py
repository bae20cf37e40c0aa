"""Convolutions. A weight has a leading axis of groups if there are several, and a bias is `(1, O, 1, ...)`."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tracejit import functional as F
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.functional.windows import PerAxis, per_axis
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class _Convolution(Module):
    _shown = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
    _rank: ClassVar[int] = 2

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
        padding_mode: str = "zeros",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} input and {out_channels} output channels do not make {groups} equal groups"
            )
        check_option("compute_mode", compute_mode.lower(), ("default", "float32"))
        check_option("padding_mode", padding_mode, ("zeros", "reflect", "replicate"))
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = self._per_axis("kernel_size", kernel_size)
        self.stride = self._per_axis("stride", stride)
        self.padding = self._per_axis("padding", padding, 0)
        self.dilation = self._per_axis("dilation", dilation)
        self.groups = groups
        self.conv_mode = conv_mode
        self.compute_mode = compute_mode
        self.padding_mode = padding_mode
        self.weight = new_parameter(*self._weight_shape(per_axis("kernel_size", kernel_size, self._rank)))
        self.bias = new_parameter(1, out_channels, *[1] * self._rank) if bias else None
        self.reset_parameters()

    def _per_axis(self, name: str, value: PerAxis, least: int = 1) -> Any:
        values = per_axis(name, value, self._rank, least)
        return values[0] if self._rank == 1 else values

    def _weight_shape(self, kernel: tuple[int, ...]) -> tuple[int, ...]:
        groups = self.groups
        return (groups,) * (groups > 1) + (self.out_channels // groups, self.in_channels // groups, *kernel)

    def _fan_in(self) -> int:
        return int(np.prod(self.kernel_size)) * self.in_channels

    def reset_parameters(self) -> None:
        """Draws the weight from a normal distribution, scaled by its fan-in, and zeroes the bias."""
        init.normal_(self.weight, 0, self._fan_in() ** -0.5)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _convolve(self, op: Callable[..., Tensor], inp: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            widths = (0, 0, *per_axis("padding", padding, self._rank, 0))
            inp, padding = F.pad(inp, [(width, width) for width in widths], self.padding_mode), 0
        return op(inp, weight, bias, self.stride, padding, self.dilation, self.groups, self.conv_mode)


class Conv1d(_Convolution):
    """`F.conv1d` with a weight and a bias of its own."""

    _rank = 1

    def forward(self, inp: Tensor) -> Tensor:
        return self._convolve(F.conv1d, inp, self.weight, self.bias)


class Conv2d(_Convolution):
    """`F.conv2d` with a weight and a bias of its own."""

    def calc_conv(self, inp: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """This layer's convolution, with another weight and bias."""
        return self._convolve(F.conv2d, inp, weight, bias)

    def forward(self, inp: Tensor) -> Tensor:
        return self.calc_conv(inp, self.weight, self.bias)


class Conv3d(_Convolution):
    """`F.conv3d` with a weight and a bias of its own."""

    _rank = 3

    def forward(self, inp: Tensor) -> Tensor:
        return self._convolve(F.conv3d, inp, self.weight, self.bias)


class ConvRelu2d(Conv2d):
    """`Conv2d`, and then a ReLU."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.relu(super().forward(inp))


class _TransposedConvolution(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        conv_mode: str = "cross_correlation",
        compute_mode: str = "default",
        name: str | None = None,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        super().__init__(*sizes, bias, conv_mode, compute_mode, name=name)
        self.output_padding = self._per_axis("output_padding", output_padding, 0)

    def _weight_shape(self, kernel: tuple[int, ...]) -> tuple[int, ...]:
        groups = self.groups
        return (groups,) * (groups > 1) + (self.in_channels // groups, self.out_channels // groups, *kernel)

    def _fan_in(self) -> int:
        return int(np.prod(self.kernel_size)) * self.out_channels

    def _geometry(self) -> tuple[PerAxis, PerAxis, PerAxis, PerAxis, int]:
        return self.stride, self.padding, self.output_padding, self.dilation, self.groups


class ConvTranspose2d(_TransposedConvolution):
    """`F.conv_transpose2d` with a weight and a bias of its own."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.conv_transpose2d(inp, self.weight, self.bias, *self._geometry(), self.conv_mode)


class ConvTranspose3d(_TransposedConvolution):
    """`F.conv_transpose3d` with a weight and a bias of its own."""

    _rank = 3

    def forward(self, inp: Tensor) -> Tensor:
        check_option("conv_mode", self.conv_mode, ("cross_correlation",))
        return F.conv_transpose3d(inp, self.weight, self.bias, *self._geometry())


class LocalConv2d(_Convolution):
    """Each output pixel has its own kernels. There is no bias."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        input_height: int,
        input_width: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        conv_mode: str = "cross_correlation",
        name: str | None = None,
    ) -> None:
        self.input_height = input_height
        self.input_width = input_width
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        super().__init__(*sizes, False, conv_mode, name=name)

    def _weight_shape(self, kernel: tuple[int, ...]) -> tuple[int, ...]:
        places = [
            (size + 2 * self.padding[i] - self.dilation[i] * (kernel[i] - 1) - 1) // self.stride[i] + 1
            for i, size in enumerate((self.input_height, self.input_width))
        ]
        return (self.groups, *places, self.in_channels // self.groups, *kernel, self.out_channels // self.groups)

    def forward(self, inp: Tensor) -> Tensor:
        return F.local_conv2d(inp, self.weight, None, self.stride, self.padding, self.dilation, self.conv_mode)


class DeformableConv2d(_Convolution):
    """`F.deformable_conv2d` with a weight and a bias of its own. A call also takes the offsets and the mask."""

    def forward(self, inp: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        check_option("padding_mode", self.padding_mode, ("zeros",))
        geometry = (self.stride, self.padding, self.dilation, self.groups)
        return F.deformable_conv2d(inp, self.weight, offset, mask, self.bias, *geometry, self.conv_mode)
