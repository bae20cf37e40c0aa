"""Decides how each layer is quantized."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit._ops import check_option
from tracejit.quantization.calibration import check_method
from tracejit.quantization.layers import ACTIVATIONS, Layer
from tracejit.quantization.measuring import Observer, Sighting, measure_errors
from tracejit.quantization.weights import check_grouping

_ALLOWANCE = 1.3
"""A faster way to quantize a layer is taken if it has at most so many times the least error."""
_OUTLIER = 4
"""Smoothing is tried if the peak of a channel is so many times the median one."""
_ROWS_FOR_MEANS = 256
"""The means of fewer rows say too little about other data, and flatter the error on their own."""


@dataclass(frozen=True)
class Settings:
    activations: str = "auto"
    method: str = "mse"
    percentile: float = 99.99
    smoothing: float = 0.5
    bits: int = 8
    group_size: int | None = None
    float_residuals: bool = False
    skip: Sequence[str] = ()
    max_error: float | None = None

    def __post_init__(self) -> None:
        check_option("activations", self.activations, ("auto", *ACTIVATIONS))
        check_option("float_residuals", self.float_residuals, (False, True))
        check_method(self.method, self.percentile)
        check_grouping(self.bits, self.group_size)
        if self.group_size and self.activations != "float":
            raise ValueError(
                'an integer product has one scale for each column, so group_size needs activations="float"'
            )
        if not 0 <= self.smoothing <= 1:
            raise ValueError(f"smoothing must be from 0 to 1, not {self.smoothing!r}")
        if self.max_error is not None and not self.max_error >= 0:
            raise ValueError(f"max_error must be None or a number from 0 on, not {self.max_error!r}")


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)  # A name may have brackets.


def _obstacle(seen: Sighting, settings: Settings) -> str:
    layer = seen.layer
    if any(_matches(layer.name, pattern) for pattern in settings.skip):
        return "it is skipped"
    if len(layer.shape) > 2 and settings.activations == "float":
        return "a convolution gains nothing from its weights alone"
    if len(layer.shape) > 2 and layer.shape[0] > 1 and layer.shape[2] == 1:
        return "it is depthwise"
    if settings.group_size and layer.shape[0] % settings.group_size:
        return "group_size does not divide its rows"
    needs_range = len(layer.shape) > 2 or settings.activations == "static"
    if not seen.rows and (needs_range or settings.max_error is not None):
        return "no batch ran it"
    if not np.isfinite(seen.peaks()).all():
        raise ValueError(f"{layer.line}: the input of {layer.name} is infinite or NaN in calibration")
    return ""


def _smoothing(peaks: NDArray[np.float64], strength: float) -> tuple[float, ...]:
    """Only channels above the median shrink: a quiet one may be loud on other data. The factors ignore the weights, so
    that layers with one input can share its integers."""
    if not strength or not peaks.any() or peaks.max() < _OUTLIER * (median := np.median(peaks[peaks > 0])):
        return ()
    return tuple(np.round(np.maximum(peaks / median, 1) ** strength, 3).tolist())


def _center(seen: Sighting) -> tuple[float, ...]:
    """Only for a matmul: a convolution's padding would no longer be zero."""
    if len(seen.layer.shape) > 2 or seen.rows < _ROWS_FOR_MEANS:
        return ()
    return tuple(float(f"{mean:.4g}") for mean in np.asarray(seen.total / seen.rows))


def _choices(seen: Sighting, settings: Settings) -> list[Layer]:
    """The fastest comes first: dynamic scales cost a pass over the input, and centering and smoothing an op each."""
    layer = replace(seen.layer, bits=settings.bits, group_size=settings.group_size)
    if settings.activations == "float":
        return [layer]
    if not seen.rows:
        return [replace(layer, activations="dynamic")]
    kinds = ["static", "dynamic"] if settings.activations == "auto" else [settings.activations]
    if len(layer.shape) > 2:
        layer, kinds = replace(layer, rounds_residual=not (settings.float_residuals or seen.is_in_region)), ["static"]
    shapings = [((), ()), *((each, _smoothing(seen.peaks(each), settings.smoothing)) for each in ((), _center(seen)))]
    return [
        replace(layer, activations=kind, center=center, smoothing=factors)
        for kind in kinds
        for center, factors in dict.fromkeys(shapings)
    ]


def _chosen(choices: Sequence[Layer], errors: Sequence[float], of_siblings: NDArray[Any], limit: float) -> Layer:
    """Layers with one input go by the sum of their errors, so that they agree and it is rounded once."""
    if not np.isfinite(of_siblings).all():
        return replace(choices[0], stays_float="its product is not finite")
    place = int(np.argmax(of_siblings <= _ALLOWANCE * of_siblings.min()))
    place = place if errors[place] <= limit else int(np.argmin(errors))
    reason = "" if errors[place] <= limit else "its error is above max_error"
    return replace(choices[place], error=errors[place], stays_float=reason)


def _measured(
    model: Any, batches: Sequence[Any], observer: Observer, choices: dict[str, list[Layer]], settings: Settings
) -> dict[str, Layer]:
    static = [layer for layers in choices.values() for layer in layers if layer.activations == "static"]
    calibrated = observer.calibrated(static, settings.method, settings.percentile)
    choices = {name: [calibrated.get(layer, layer) for layer in layers] for name, layers in choices.items()}
    errors = measure_errors(model, batches, choices)
    families = {name: (observer.sightings[name].source, len(own)) for name, own in errors.items()}
    totals: dict[object, Any] = {}
    for name, family in families.items():
        totals[family] = totals.get(family, 0) + np.array(errors[name])
    limit = math.inf if settings.max_error is None else settings.max_error
    return {name: _chosen(choices[name], errors[name], totals[family], limit) for name, family in families.items()}


def plan(model: Any, batches: Sequence[Any], observer: Observer, settings: Settings) -> tuple[Layer, ...]:
    names = observer.sightings.keys()
    if not names:
        raise ValueError("the model has no float32 matmul or convolution with a weight: there is nothing to quantize")
    for pattern in settings.skip:
        if not any(_matches(name, pattern) for name in names):
            raise ValueError(f"skip names {pattern!r}, but the layers are {', '.join(names):.400}")
    layers, choices = {}, {}
    for name, seen in observer.sightings.items():
        if obstacle := _obstacle(seen, settings):
            layers[name] = replace(seen.layer, stays_float=obstacle)
        elif not seen.rows:
            (layers[name],) = _choices(seen, settings)
        else:
            choices[name] = _choices(seen, settings)
    layers |= _measured(model, batches, observer, choices, settings)
    return tuple(layers[name] for name in names)
