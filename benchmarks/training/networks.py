"""The networks that are trained, written once for all engines, with seeded weights and batches."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.workloads import Array

_BATCHES = (
    32  # Enough that no network learns them by heart, and so computes with denormal gradients, while it is timed.
)
_CLASSES = 10


class Layers(ABC):
    """An engine's layers. Each finds its weights by name, in PyTorch's layout."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights

    def affine(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def running(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.running_mean"], self.weights[f"{name}.running_var"]

    relu: Callable[[Array], Array]
    gelu: Callable[[Array], Array]
    cross_entropy: Callable[[Array, Array], Array]

    @abstractmethod
    def linear(self, name: str, x: Array) -> Array: ...
    @abstractmethod
    def layer_norm(self, name: str, x: Array) -> Array: ...
    @abstractmethod
    def embedding(self, name: str, ids: Array) -> Array: ...
    @abstractmethod
    def conv_bn(self, name: str, x: Array, stride: int) -> Array:
        """A convolution that pads, and a batch norm in training."""

    def pool(self, x: Array) -> Array:
        return x.mean((2, 3))

    @abstractmethod
    def attend(self, qkv: Array) -> Array:
        """Causal attention, from `(batch, length, 3, heads, width)` to `(batch, length, heads, width)`."""


Shapes = Iterator[tuple[str, tuple[int, ...]]]


def is_trained(name: str) -> bool:
    return ".running_" not in name


@dataclass(frozen=True)
class Network(ABC):
    batch: int
    optimizer: str
    options: dict[str, float]
    dtype: str = field(default="float32", kw_only=True)

    @abstractmethod
    def shapes(self) -> Shapes: ...
    @abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A batch of inputs, and its labels."""

    @abstractmethod
    def logits(self, layers: Layers, x: Array) -> Array: ...

    def loss(self, layers: Layers, x: Array, labels: Array) -> Array:
        return layers.cross_entropy(self.logits(layers, x), labels)

    def weights(self) -> dict[str, Array]:
        rng = np.random.default_rng(0)

        def first(name: str, shape: tuple[int, ...]) -> Array:
            if len(shape) > 1:
                return rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
            return np.full(shape, name.endswith(("weight", "var")))

        return {name: first(name, shape).astype(self.dtype) for name, shape in self.shapes()}

    def batches(self) -> list[tuple[Array, Array]]:
        rng = np.random.default_rng(1)
        return [self.sample(rng) for _ in range(_BATCHES)]


def _affine(name: str, *shape: int) -> Shapes:
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


@dataclass(frozen=True)
class Perceptron(Network):
    widths: tuple[int, ...]

    def shapes(self) -> Shapes:
        for index, outputs in enumerate((*self.widths[1:], _CLASSES)):
            yield from _affine(f"fc{index}", outputs, self.widths[index])

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        return rng.standard_normal((self.batch, self.widths[0])).astype(self.dtype), rng.integers(
            0, _CLASSES, self.batch
        )

    def logits(self, layers: Layers, x: Array) -> Array:
        for index in range(len(self.widths)):
            x = layers.linear(f"fc{index}", layers.relu(x) if index else x)
        return x


@dataclass(frozen=True)
class ResNet(Network):
    """Stages of basic blocks, each at half the resolution of the one before."""

    image: int
    widths: tuple[int, ...]
    depth: int

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        inputs = self.widths[0]
        for stage, outputs in enumerate(self.widths):
            for index in range(self.depth):
                yield f"stage{stage}.{index}", inputs, outputs
                inputs = outputs

    def shapes(self) -> Shapes:
        def conv_bn(name: str, inputs: int, outputs: int, size: int) -> Shapes:
            yield f"{name}.kernel", (outputs, inputs, size, size)
            yield from ((f"{name}.{part}", (outputs,)) for part in ("weight", "bias", "running_mean", "running_var"))

        yield from conv_bn("stem", 3, self.widths[0], 3)
        for name, inputs, outputs in self._blocks():
            yield from conv_bn(f"{name}.first", inputs, outputs, 3)
            yield from conv_bn(f"{name}.second", outputs, outputs, 3)
            if inputs != outputs:
                yield from conv_bn(f"{name}.shortcut", inputs, outputs, 1)
        yield from _affine("head", _CLASSES, self.widths[-1])

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        images = rng.standard_normal((self.batch, 3, self.image, self.image)).astype(self.dtype)
        return images, rng.integers(0, _CLASSES, self.batch)

    def logits(self, layers: Layers, x: Array) -> Array:
        x = layers.relu(layers.conv_bn("stem", x, 1))
        for name, inputs, outputs in self._blocks():
            stride = 1 if inputs == outputs else 2
            shortcut = x if stride == 1 else layers.conv_bn(f"{name}.shortcut", x, stride)
            x = layers.relu(layers.conv_bn(f"{name}.first", x, stride))
            x = layers.relu(layers.conv_bn(f"{name}.second", x, 1) + shortcut)
        return layers.linear("head", layers.pool(x))


@dataclass(frozen=True)
class Gpt(Network):
    vocabulary: int
    length: int
    width: int
    heads: int
    depth: int

    def shapes(self) -> Shapes:
        width = self.width
        yield "tokens", (self.vocabulary, width)
        yield "positions", (self.length, width)
        for index in range(self.depth):
            yield from _affine(f"{index}.norm1", width)
            yield from _affine(f"{index}.qkv", 3 * width, width)
            yield from _affine(f"{index}.out", width, width)
            yield from _affine(f"{index}.norm2", width)
            yield from _affine(f"{index}.up", 4 * width, width)
            yield from _affine(f"{index}.down", width, 4 * width)
        yield from _affine("norm", width)
        yield from _affine("head", self.vocabulary, width)

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        text = rng.integers(0, self.vocabulary, (self.batch, self.length + 1))
        return text[:, :-1].copy(), text[:, 1:].flatten()

    def logits(self, layers: Layers, x: Array) -> Array:
        x = layers.embedding("tokens", x) + layers.weights["positions"]
        for index in range(self.depth):
            qkv = layers.linear(f"{index}.qkv", layers.layer_norm(f"{index}.norm1", x))
            attended = layers.attend(qkv.reshape(self.batch, self.length, 3, self.heads, self.width // self.heads))
            x = x + layers.linear(f"{index}.out", attended.reshape(x.shape))
            hidden = layers.linear(f"{index}.up", layers.layer_norm(f"{index}.norm2", x))
            x = x + layers.linear(f"{index}.down", layers.gelu(hidden))
        return layers.linear("head", layers.layer_norm("norm", x)).reshape(-1, self.vocabulary)


_perceptron = functools.partial(Perceptron, optimizer="Adam", options={"lr": 1e-3})
_resnet = functools.partial(ResNet, optimizer="SGD", options={"lr": 0.05, "momentum": 0.9, "weight_decay": 5e-4})
_gpt = functools.partial(Gpt, optimizer="AdamW", options={"lr": 1e-3, "weight_decay": 0.1})

NETWORKS: dict[str, Network] = {
    "mlp": _perceptron(batch=128, widths=(784, 512, 256)),
    "resnet20": _resnet(batch=64, image=32, widths=(16, 32, 64), depth=3),
    "gpt": _gpt(batch=16, vocabulary=256, length=128, width=128, heads=4, depth=4),
}
TINY_NETWORKS: dict[str, Network] = {
    "mlp": _perceptron(batch=8, widths=(20, 16, 12)),
    # In float32, rounding soon flips one of its ReLUs, and then even PyTorch's two layouts part by 1%.
    "resnet": _resnet(batch=8, image=8, widths=(4, 8), depth=1, dtype="float64"),
    "gpt": _gpt(batch=3, vocabulary=11, length=6, width=8, heads=2, depth=1),
}
"""For tests."""

Step = Callable[[], Any]
"""Trains on the next batch, and gives its loss."""
