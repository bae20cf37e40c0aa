"""Normalization within each sample."""

from collections.abc import Sequence

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class _Normalization(Module):
    _loads_any_shape = True

    def __init__(self, shape: Sequence[int], eps: float, affine: bool, name: str | None) -> None:
        super().__init__(name)
        self.eps = eps
        self.affine = affine
        self.weight = new_parameter(*shape, fill=1) if affine else None
        self.bias = new_parameter(*shape) if affine else None

    def reset_parameters(self) -> None:
        """Sets the weight to 1, and the bias to 0."""
        if self.weight is not None and self.bias is not None:
            init.ones_(self.weight)
            init.zeros_(self.bias)


class LayerNorm(_Normalization):
    """`F.layer_norm`, with a weight and a bias of its own if `affine`."""

    _shown = ("normalized_shape", "eps", "affine")

    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float = 1e-5, affine: bool = True, name: str | None = None
    ) -> None:
        self.normalized_shape = (
            tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
        )
        super().__init__(self.normalized_shape, eps, affine, name)

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.affine, self.weight, self.bias, self.eps)


class GroupNorm(_Normalization):
    """`F.group_norm`, with a weight and a bias of its own if `affine`."""

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, name: str | None = None
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels do not make {num_groups} equal groups")
        super().__init__((num_channels,), eps, affine, name)
        self.num_groups = num_groups
        self.num_channels = num_channels

    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, self.affine, self.weight, self.bias, self.eps)


class InstanceNorm(_Normalization):
    """`F.instance_norm`, with a weight and a bias of its own if `affine`."""

    _shown = ("num_channels", "eps", "affine")

    def __init__(self, num_channels: int, eps: float = 1e-5, affine: bool = True, name: str | None = None) -> None:
        super().__init__((num_channels,), eps, affine, name)
        self.num_channels = num_channels

    def forward(self, x: Tensor) -> Tensor:
        return F.instance_norm(x, self.affine, self.weight, self.bias, self.eps)
