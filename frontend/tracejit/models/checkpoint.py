"""Makes layers from a checkpoint's arrays: in the wanted precision, on the wanted device, and split among ranks."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tracejit._groups import Group
from tracejit._tensor import Parameter, Tensor
from tracejit.device import Device
from tracejit.models.layers import Attention, FeedForward, Norm, Projection, TiedHead
from tracejit.quantization.weights import QuantizedWeight, quantize_weight

BITS = {"int8": 8, "int4": 4}


class Config(dict[str, Any]):
    """The contents of config.json."""

    def __missing__(self, key: str) -> Any:
        raise ValueError(f"config.json has no {key!r}")

    def require(self, **supported: Any) -> None:
        """Refuses a variant of the architecture that would silently give other results."""
        for key, value in supported.items():
            if self.get(key) not in (None, value):
                raise ValueError(f"config.json has {key}={self[key]!r}, and only {value!r} is supported")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    arrays: Mapping[str, NDArray[Any]]
    dtype: np.dtype[Any]
    device: Device = None
    weights: str | None = None
    """How the matrices are stored, if not as `dtype`."""
    group_size: int = 32
    group: Group | None = None
    prefix: str = ""

    def __truediv__(self, name: object) -> Checkpoint:
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def trunk(self, name: str) -> Checkpoint:
        """A model with a head has its other layers under this name, and a bare one at the top."""
        return self / name if any(key.startswith(f"{name}.") for key in self.arrays) else self

    def array(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise ValueError(f"the checkpoint has no {self.prefix + name!r}")
        return self.arrays[self.prefix + name]

    def share(self, array: NDArray[Any], axis: int, unit: int = 1) -> NDArray[Any]:
        """This rank's part, in whole units."""
        if self.group is None:
            return array
        if array.shape[axis] % (unit * self.group.size):
            count = f"{array.shape[axis] // unit} heads or features"
            raise ValueError(f"the {count} of {self.prefix[:-1]} cannot be split among {self.group.size} ranks")
        return np.split(array, self.group.size, axis)[self.group.rank]

    def parameter(self, array: str | NDArray[Any]) -> Tensor:
        return Parameter(self.array(array) if isinstance(array, str) else array, self.dtype, self.device)

    def _matrix(self, array: NDArray[Any]) -> Tensor | QuantizedWeight:
        if self.weights not in BITS:
            return Parameter(array, self.weights or self.dtype, self.device)
        group_size = None if array.shape[0] % self.group_size else self.group_size
        return quantize_weight(Tensor(array, "float32", self.device), BITS[self.weights], group_size)

    def projection(
        self,
        matrix: NDArray[Any],
        bias: NDArray[Any] | None = None,
        split: Literal["columns", "rows"] | None = None,
        unit: int = 1,
    ) -> Projection:
        """`matrix` is `(in, out)`."""
        if split is not None:
            matrix = self.share(matrix, int(split == "columns"), unit)
        if bias is not None and split == "columns":
            bias = self.share(bias, 0, unit)
        group = self.group if split == "rows" else None
        return Projection(self._matrix(matrix), None if bias is None else self.parameter(bias), group)

    def linear(self, name: str, split: Literal["columns", "rows"] | None = None, unit: int = 1) -> Projection:
        """Of a layer whose weight is `(out, in)`."""
        layer = self / name
        return layer.projection(layer.array("weight").T, layer.array("bias") if "bias" in layer else None, split, unit)

    def exact(self) -> Checkpoint:
        """For small layers whose errors would count for much."""
        return dataclasses.replace(self, weights=None)

    def head(self, name: str, words: Tensor, bias: NDArray[Any] | None = None) -> Projection | TiedHead:
        """Scores words by their embeddings, unless the checkpoint has a matrix for that."""
        if self.weights == "int4":  # In 4 bits, this layer alone makes GPT-2's perplexity many times larger.
            return dataclasses.replace(self, weights="int8").head(name, words, bias)
        if f"{name}.weight" in self:
            return self.projection(self.array(f"{name}.weight").T, bias)
        if self.weights is not None:
            return self.projection(words.numpy().T, bias)
        return TiedHead(words, None if bias is None else self.parameter(bias))

    def norm(self, name: str, eps: float, has_bias: bool = True) -> Norm:
        layer = self / name
        weight, bias = ("gamma", "beta") if "gamma" in layer else ("weight", "bias")
        return Norm(layer.parameter(weight), layer.parameter(bias) if has_bias else None, eps)

    def joined_attention(
        self, matrices: Sequence[NDArray[Any]], biases: Sequence[NDArray[Any]], out: Projection, depth: int
    ) -> Attention:
        """From the `(in, out)` matrices of queries, keys and values, and all or none of their biases."""
        own = [self.share(matrix, 1, depth) for matrix in matrices]
        bias = np.concatenate([self.share(each, 0, depth) for each in biases]) if biases else None
        return Attention(self.projection(np.concatenate(own, 1), bias), out, own[0].shape[1] // depth, depth)

    def attention(self, query: str, key: str, value: str, out: str, depth: int) -> Attention:
        matrices = [self.array(f"{name}.weight").T for name in (query, key, value)]
        biases = [self.array(f"{name}.bias") for name in (query, key, value) if f"{query}.bias" in self]
        return self.joined_attention(matrices, biases, self.linear(out, "rows", depth), depth)

    def feed_forward(self, up: str, down: str, activation: str, gate: str | None = None) -> FeedForward:
        gating = None if gate is None else self.linear(gate, "columns")
        return FeedForward(self.linear(up, "columns"), self.linear(down, "rows"), activation, gating)
