"""Elementwise ops as layers."""

from tracejit._tensor import Tensor
from tracejit.core._imperative_rt.core2 import apply
from tracejit.core.ops import builtin
from tracejit.module.module import Module


class Elemwise(Module):
    """`method` is a mode of `core.ops.builtin.Elemwise`, such as "add" or "fuse_add_relu"."""

    _shown = ("method",)

    def __init__(self, method: str, name: str | None = None) -> None:
        super().__init__(name)
        self.method = builtin.Elemwise(method).mode.lower()

    def forward(self, *inps: Tensor) -> Tensor:
        return apply(builtin.Elemwise(self.method), *inps)[0]
