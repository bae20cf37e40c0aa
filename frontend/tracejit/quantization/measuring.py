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
    rows: int = 0
    """In a loop or a branch, it may be recorded and get none."""
    low: NDArray[Any] | float = math.inf
    """For each input channel, as are the next two."""
    high: NDArray[Any] | float = -math.inf
    total: NDArray[Any] | float = 0.0
    fingerprint: bytes = b""
    """Of its weight."""

    def extremes(self, center: Sequence[float] = ()) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of each channel less its center, and of zero."""
        origin = np.array(center or 0, np.float64)
        return np.minimum(self.low - origin, 0), np.maximum(self.high - origin, 0)

    def peaks(self, center: Sequence[float] = ()) -> NDArray[np.float64]:
        low, high = self.extremes(center)
        return np.maximum(high, -low)


def _two_weights(layer: Layer, difference: str) -> ValueError:
    advice = "give the weights names, by which their layers are told apart"
    return ValueError(f"{layer.line}: {layer.name} has {difference} for another; {advice}")


class Observer:
    """Finds the layers, and the extremes and sums of their inputs."""

    def __init__(self, model: Any, batches: Sequence[Any]) -> None:
        self.sightings: dict[str, Sighting] = {}
        self.results: list[list[NDArray[Any]]] = []
        self._batches, self._probe = batches, _Probe(model, self._rows_of)
        for batch in batches:
            self.results.append(float_results(self._run(batch, self._widen)))

    def _run(self, batch: Any, listener: _Listener) -> Any:
        """Each product announces its weight's fingerprint, and then its rows."""

        def listen(name: str, value: NDArray[Any]) -> None:
            seen = self.sightings[name]
            if value.ndim:
                listener(name, value)
            elif seen.fingerprint not in (b"", value.tobytes()):
                raise _two_weights(seen.layer, "one weight for one batch and a different one")
            else:
                seen.fingerprint = value.tobytes()

        return self._probe.run(batch, listen)

    def _widen(self, name: str, rows: NDArray[Any]) -> None:
        seen = self.sightings[name]
        seen.rows += len(rows)
        seen.low = np.minimum(seen.low, rows.min(0, initial=math.inf))
        seen.high = np.maximum(seen.high, rows.max(0, initial=-math.inf))
        with np.errstate(invalid="ignore"):  # Infinities are reported later, with the layer's name.
            seen.total = seen.total + rows.sum(0, np.float64)

    def _rows_of(self, product: Product) -> Tensor:
        source = product.kind, _core.value_id(product.x)
        first = Sighting(Layer(product.name, product.shape, product.line), source, _core.is_in_region())
        seen = self.sightings.setdefault(product.name, first)
        if seen.layer.shape != product.shape:
            raise _two_weights(seen.layer, f"the shape {seen.layer.shape} for one batch and {product.shape}")
        _announce(abs(detached(product.weight)).sum(), name=product.name)
        x, axis = product.x, product.channel_axis
        return x.transpose(*range(axis), *range(axis + 1, x.ndim), axis).reshape(-1, int(x.shape[axis]))

    def calibrated(self, layers: Sequence[Layer], method: str, percentile: float) -> dict[Layer, Layer]:
        """Each with the range of its centered and smoothed input."""
        histograms: dict[str, list[tuple[Layer, NDArray[Any], NDArray[Any], Histogram]]] = {}
        for layer in layers:
            center, factors = np.array(layer.center or 0, np.float32), np.array(layer.smoothing or 1, np.float32)
            low, high = (
                each.astype(np.float32) / factors for each in self.sightings[layer.name].extremes(layer.center)
            )
            histogram = Histogram(float(low.min()), float(high.max()))
            histograms.setdefault(layer.name, []).append((layer, center, factors, histogram))

        def count(name: str, rows: NDArray[Any]) -> None:
            for _, center, factors, histogram in histograms.get(name, ()):
                histogram.add((rows - center) / factors, factors)

        for batch in self._batches if layers and method != "max" else ():
            self._run(batch, count)
        return {
            layer: replace(layer, range=histogram.choose_range(method, percentile))
            for entries in histograms.values()
            for layer, *_, histogram in entries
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
        rounded = [rounding.product_of(each, product, rounding.input_of(each, product)) for each in layers]
        return F.stack([F.sum(F.square(each)) for each in (exact, *(each - exact for each in rounded))])

    probe = _Probe(model, squares)
    totals = {name: np.zeros(len(layers) + 1) for name, layers in choices.items()}

    def add(name: str, sums: NDArray[Any]) -> None:
        totals[name] += sums

    for batch in batches:
        probe.run(batch, add)
    return {name: np.sqrt(total[1:] / (total[0] or 1)).tolist() for name, total in totals.items()}
