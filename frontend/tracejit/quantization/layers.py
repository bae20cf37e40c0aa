"""How one product is quantized, and the plain ops that say so to the compiler."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from tracejit import _core
from tracejit._ops import along
from tracejit._tensor import Tensor
from tracejit.quantization.linear import fake_quantize_range, fake_quantize_rows
from tracejit.quantization.matrices import rounded_weight
from tracejit.quantization.products import Product

ACTIVATIONS = ("static", "dynamic", "float")


@dataclass(frozen=True)
class Layer:
    name: str
    shape: tuple[int, ...]
    """Of the weight: `(K, N)`, or for a convolution `(groups, outputs, inputs, *taps)`."""
    line: str = ""
    activations: str = "float"
    bits: int = 8
    group_size: int | None = None
    range: tuple[float, float] | None = None
    """Of static activations, after centering and smoothing."""
    center: tuple[float, ...] = field(default=(), repr=False)
    """What is taken from each input channel of a matmul. Its product with the unrounded weight is added back."""
    smoothing: tuple[float, ...] = field(default=(), repr=False)
    """What each input channel is divided by, and its weights multiplied by."""
    rounds_residual: bool = False
    """Whether later readers of its input get the rounded value too."""
    error: float | None = None
    """The norm of the error in its product over the norm of the product, on float32 inputs."""
    stays_float: str = ""
    """The reason, if it does."""


class Rounding:
    """Records layers. It holds their centers and smoothing as Tensors, so it must be made outside the trace."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        # Layers with one input have equal vectors. With one Tensor for those, the compiler rounds that input once.
        vectors = {each for layer in layers for each in (layer.center, layer.smoothing) if each}
        self._vectors = {each: Tensor(np.array(each, np.float32), device="cpu0") for each in vectors}

    def input_of(self, layer: Layer, product: Product) -> Tensor:
        x = product.x - self._vectors[layer.center] if layer.center else product.x
        x = x * (1 / self._along_channels(layer, product)) if layer.smoothing else x
        if layer.range:
            return fake_quantize_range(x, *layer.range)
        return fake_quantize_rows(x) if layer.activations == "dynamic" else x

    def restored(self, layer: Layer, product: Product, x: Tensor) -> Tensor:
        """Undoes `input_of`, but for its rounding."""
        x = x * self._along_channels(layer, product) if layer.smoothing else x
        return x + self._vectors[layer.center] if layer.center else x

    def product_of(self, layer: Layer, product: Product, x: Tensor) -> Tensor:
        """`x` is what `input_of` gave."""
        result = product.multiply(x, self._weight_of(layer, product))
        return result + (self._vectors[layer.center][:, None] * product.weight).sum(0) if layer.center else result

    def _weight_of(self, layer: Layer, product: Product) -> Tensor:
        weight, factors = product.weight, self._vectors.get(layer.smoothing)
        if product.kind == "matmul":
            return rounded_weight(
                weight if factors is None else weight * factors[:, None], layer.bits, layer.group_size
            )
        groups, outputs, inputs, *taps = product.shape
        if factors is not None:
            weight = weight * factors.reshape(groups, 1, inputs, *[1] * len(taps))
        return rounded_weight(weight.reshape(groups * outputs, -1).T, layer.bits, None).T.reshape(product.shape)

    def _along_channels(self, layer: Layer, product: Product) -> Tensor:
        return along(self._vectors[layer.smoothing], product.channel_axis, product.x.ndim)


class Quantizer:
    """The visitor of a quantized model, for one run of its body."""

    def __init__(self, layers: dict[str, Layer], rounding: Rounding) -> None:
        self._layers, self._rounding = layers, rounding
        self._rounded: dict[object, Tensor] = {}

    def __call__(self, product: Product) -> Tensor | None:
        layer = self._layers.get(product.name)
        if layer is None and not product.is_constant:
            message = f"{_core.current_line()}: {product.name} was not seen in calibration, so it stays in float"
            warnings.warn(message, stacklevel=2)
        if layer and layer.shape != product.shape:
            raise _core.ShapeError(
                f"{_core.current_line()}: {layer.name} was calibrated with a weight of {layer.shape}, and now has "
                f"{product.shape}; calibrate this model"
            )
        if layer is None or layer.stays_float:
            return None
        return self._rounding.product_of(layer, product, self._input_of(layer, product))

    def _input_of(self, layer: Layer, product: Product) -> Tensor:
        grid = layer.range, layer.center, layer.smoothing
        if (known := self._rounded.get((_core.value_id(product.x), grid))) is not None:
            return known
        x = self._rounding.input_of(layer, product)
        if layer.rounds_residual:  # Then no float copy is stored.
            restored = self._rounding.restored(layer, product, x)
            if _core.substitute(product.x, restored):
                self._rounded[_core.value_id(restored), grid] = x
        return x
