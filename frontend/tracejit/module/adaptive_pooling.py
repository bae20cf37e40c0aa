"""Pooling to a given size."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module.module import Module


class _AdaptivePool(Module):
    _shown = ("oshp",)

    def __init__(self, oshp: Any, name: str | None = None) -> None:
        super().__init__(name)
        self.oshp = oshp


class AdaptiveMaxPool2d(_AdaptivePool):
    """`F.adaptive_max_pool2d` as a layer."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.adaptive_max_pool2d(inp, self.oshp)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`F.adaptive_avg_pool2d` as a layer."""

    def forward(self, inp: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(inp, self.oshp)
