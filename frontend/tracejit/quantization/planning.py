"""Decides how each layer is quantized."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from tracejit._ops import check_option
from tracejit.quantization.calibration import check_method
from tracejit.quantization.layers import ACTIVATIONS, Layer
from tracejit.quantization.measuring import Observer, Sighting, measure_errors
from tracejit.quantization.weights import check_grouping

_STATIC_ALLOWANCE = 1.5
"""Static scales save a pass over the activations, which is worth so many times the error of dynamic ones."""
_OUTLIER = 4
"""Smoothing costs a product for each activation, and pays if a channel is so many times the median one."""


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


def _obstacle(seen: Sighting, settings: Settings) -> str:
    layer = seen.layer
    if any(fnmatchcase(layer.name, pattern) or layer.name == pattern for pattern in settings.skip):
        return "it is skipped"
    if len(layer.shape) > 2 and settings.activations == "float":
        return "a convolution gains nothing from its weights alone"
    if len(layer.shape) > 2 and layer.shape[0] > 1 and layer.shape[2] == 1:
        return "it is depthwise"
    if settings.group_size and layer.shape[0] % settings.group_size:
        return "group_size does not divide its rows"
    if not np.isfinite([seen.low, seen.high]).all():
        raise ValueError(f"{layer.line}: the input of {layer.name} is infinite or NaN in calibration")
    return ""


def _smoothing(seen: Sighting, strength: float) -> tuple[float, ...]:
    """Only channels above the median shrink: a quiet one may be loud on other data. The factors ignore the weights, so
    that layers with one input can share its integers."""
    peaks = np.maximum(seen.high, np.negative(seen.low)).astype(np.float64)
    if not strength or not peaks.any() or peaks.max() < _OUTLIER * (median := np.median(peaks[peaks > 0])):
        return ()
    return tuple(np.round(np.maximum(peaks / median, 1) ** strength, 3).tolist())


def _choices(seen: Sighting, settings: Settings) -> list[Layer]:
    """The fastest comes first."""
    layer = replace(seen.layer, bits=settings.bits, group_size=settings.group_size)
    if settings.activations == "float":
        return [layer]
    layer = replace(layer, smoothing=_smoothing(seen, settings.smoothing))
    if len(layer.shape) > 2:
        return [replace(layer, activations="static", rounds_residual=not settings.float_residuals)]
    kinds = ("static", "dynamic") if settings.activations == "auto" else (settings.activations,)
    return [replace(layer, activations=kind) for kind in kinds]


def _chosen(choices: Sequence[Layer], errors: Sequence[float], max_error: float | None) -> Layer:
    if not all(map(math.isfinite, errors)):
        return replace(choices[0], stays_float="its product is not finite")
    bound = min(_STATIC_ALLOWANCE * min(errors), math.inf if max_error is None else max_error)
    measured = [replace(layer, error=error) for layer, error in zip(choices, errors, strict=True)]
    fitting = (layer for layer, error in zip(measured, errors, strict=True) if error <= bound)
    return next(fitting, replace(measured[errors.index(min(errors))], stays_float="its error is above max_error"))


def plan(model: Any, batches: Sequence[Any], observer: Observer, settings: Settings) -> tuple[Layer, ...]:
    sightings = observer.sightings
    if not sightings:
        raise ValueError(
            "the model has no float32 matmul or convolution with a weight, so there is nothing to quantize"
        )
    for pattern in settings.skip:
        if not any(fnmatchcase(name, pattern) or name == pattern for name in sightings):
            raise ValueError(f"skip names {pattern!r}, but the layers are {', '.join(sightings):.400}")
    obstacles = {name: _obstacle(seen, settings) for name, seen in sightings.items()}
    choices = {name: _choices(seen, settings) for name, seen in sightings.items() if not obstacles[name]}

    static = [layers[0] for layers in choices.values() if layers[0].activations == "static"]
    for name, limits in observer.ranges(static, settings.method, settings.percentile).items():
        choices[name][0] = replace(choices[name][0], range=limits)

    errors = measure_errors(model, batches, choices)
    return tuple(
        replace(seen.layer, stays_float=obstacles[name])
        if obstacles[name]
        else _chosen(choices[name], errors[name], settings.max_error)
        for name, seen in sightings.items()
    )
