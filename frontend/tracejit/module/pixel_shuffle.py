"""Turns channels into pixels."""

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class PixelShuffle(Module):
    """`F.pixel_shuffle` as a layer."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int, name: str | None = None) -> None:
        super().__init__(name)
        self.upscale_factor = upscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self.upscale_factor)
