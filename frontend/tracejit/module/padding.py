"""Padding as a layer."""

from collections.abc import Sequence

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class Pad(Module):
    """`F.pad` as a layer."""

    _shown = ("pad_width", "mode", "constant_val")

    def __init__(
        self,
        pad_width: Sequence[Sequence[int]],
        mode: str = "constant",
        constant_val: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.pad_width = pad_width
        self.mode = mode
        self.constant_val = constant_val

    def forward(self, src: Tensor) -> Tensor:
        return F.pad(src, self.pad_width, self.mode, self.constant_val)
