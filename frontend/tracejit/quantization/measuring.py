"""Runs a float model over the batches, to see what its layers get and what rounding costs them."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit import functional as F
from tracejit._custom import custom_op
from tracejit._ops import detached, kind_of
from tracejit._tensor import Tensor
from tracejit._trees import Tree
from tracejit.quantization.calibration import Histogram
from tracejit.quantization.layers import Layer, Rounding
from tracejit.quantization.products import Product, intercepted


def call(model: Callable[..., Any], batch: Any) -> Any:
    """A tuple holds arguments, and a mapping keywords. Anything else is the only argument."""
    if isinstance(batch, Mapping):
        return model(**batch)
    return model(*batch) if isinstance(batch, tuple) else model(batch)


def float_results(result: Any) -> list[NDArray[Any]]:
    arrays = [leaf for leaf in Tree(result).leaves if isinstance(leaf, Tensor | np.ndarray | np.generic)]
    return [np.array(np.asarray(array), np.float32) for array in arrays if kind_of(array.dtype) == "f"]


def cosine(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Equal infinities, as in masked logits, do not count."""
    if first.shape != second.shape:
        return 0.0
    counts = ~(np.isinf(first) & (first == second))
    a, b = first[counts].astype(np.float64), second[counts].astype(np.float64)
    norms = math.sqrt((a @ a) * (b @ b))
    return float(a @ b) / norms if norms else float(np.array_equal(a, b))


_Listener: TypeAlias = Callable[[str, NDArray[Any]], None]
_listener: contextvars.ContextVar[_Listener] = contextvars.ContextVar("listener")


def _tell_listener(value: NDArray[Any], *, name: str) -> None:
    _listener.get()(name, value)


_announce = custom_op(_tell_listener, outputs=lambda value, name: None)


class _Probe:
    """The model, with a call to the host at each product. Unlike a result, that can leave a loop or a branch."""

    def __init__(self, model: Any, measure: Callable[[Product], Tensor | None]) -> None:
        self._measure = measure
        self._model = intercepted(model, lambda: self._visit, {"without_host": False})

    def _visit(self, product: Product) -> None:
        if not product.is_constant and (value := self._measure(product)) is not None:
            _announce(detached(value), name=product.name)

    def run(self, batch: Any, listener: _Listener) -> Any:
        """`listener` gets a product's name and what `measure` recorded, each time that the product is computed."""
        earlier = _listener.set(listener)
        try:
            return call(self._model, batch)
        finally:
            _listener.reset(earlier)


@dataclass
class Sighting:
    layer: Layer
    source: object
    """Equal for layers of one kind with one input."""
    is_in_region: bool
    has_run: bool = False
    """In a loop or a branch, it may be recorded and never run."""
    low: NDArray[Any] | float = 0.0
    """For each input channel."""
    high: NDArray[Any] | float = 0.0

    @property
    def peaks(self) -> NDArray[np.float64]:
        return np.asarray(np.maximum(self.high, np.negative(self.low)), np.float64)


class Observer:
    """Finds the layers, and the extremes of their inputs."""

    def __init__(self, model: Any, batches: Sequence[Any]) -> None:
        self.sightings: dict[str, Sighting] = {}
        self.results: list[list[NDArray[Any]]] = []
        self._batches, self._probe = batches, _Probe(model, self._rows_of)
        for batch in batches:
            self.results.append(float_results(self._probe.run(batch, self._widen)))

    def _widen(self, name: str, rows: NDArray[Any]) -> None:
        seen = self.sightings[name]
        seen.has_run |= rows.size > 0
        seen.low = np.minimum(seen.low, rows.min(0, initial=0))
        seen.high = np.maximum(seen.high, rows.max(0, initial=0))

    def _rows_of(self, product: Product) -> Tensor:
        source = product.kind, _core.value_id(product.x)
        first = Sighting(Layer(product.name, product.shape, product.line), source, _core.is_in_region())
        seen = self.sightings.setdefault(product.name, first)
        if seen.layer.shape != product.shape:
            raise ValueError(
                f"{product.line}: {product.name} has the shape {seen.layer.shape} for one batch and {product.shape} "
                "for another; give the weights names, by which their layers are told apart"
            )
        x, axis = product.x, product.channel_axis
        return x.transpose(*range(axis), *range(axis + 1, x.ndim), axis).reshape(-1, int(x.shape[axis]))

    def calibrated(self, layers: Sequence[Layer], method: str, percentile: float) -> dict[Layer, Layer]:
        """Each with the range of its smoothed input."""
        histograms: dict[str, list[tuple[Layer, NDArray[Any], Histogram]]] = {}
        for layer in layers:
            seen, factors = self.sightings[layer.name], np.array(layer.smoothing or 1, np.float32)
            histogram = Histogram(float(np.min(seen.low / factors)), float(np.max(seen.high / factors)))
            histograms.setdefault(layer.name, []).append((layer, factors, histogram))

        def count(name: str, rows: NDArray[Any]) -> None:
            for _, factors, histogram in histograms.get(name, ()):
                histogram.add(rows / factors)

        for batch in self._batches if layers and method != "max" else ():
            self._probe.run(batch, count)
        return {
            layer: replace(layer, range=histogram.choose_range(method, percentile))
            for entries in histograms.values()
            for layer, _, histogram in entries
        }


def measure_errors(
    model: Any, batches: Sequence[Any], choices: Mapping[str, Sequence[Layer]]
) -> dict[str, list[float]]:
    """For each way to quantize each layer. All get the float model's inputs, so that no error hides another."""
    rounding = Rounding(layer for layers in choices.values() for layer in layers)

    def squares(product: Product) -> Tensor | None:
        if not (layers := choices.get(product.name)):
            return None
        exact = product.multiply(product.x, product.weight)
        rounded = [
            product.multiply(rounding.input_of(each, product), rounding.weight_of(each, product)) for each in layers
        ]
        return F.stack([F.sum(F.square(each)) for each in (exact, *(each - exact for each in rounded))])

    probe = _Probe(model, squares)
    totals = {name: np.zeros(len(layers) + 1) for name, layers in choices.items()}

    def add(name: str, sums: NDArray[Any]) -> None:
        totals[name] += sums

    for batch in batches:
        probe.run(batch, add)
    return {name: np.sqrt(total[1:] / (total[0] or 1)).tolist() for name, total in totals.items()}
