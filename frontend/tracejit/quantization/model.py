"""`quantize`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tracejit import _core
from tracejit.jit.files import Graph
from tracejit.module.module import Module
from tracejit.quantization.cache import read_cache, write_cache
from tracejit.quantization.layers import Layer, Quantizer, Rounding
from tracejit.quantization.measuring import Observer, call, cosine, float_results
from tracejit.quantization.planning import Settings, plan
from tracejit.quantization.products import intercepted
from tracejit.quantization.report import Report


class Quantized(NamedTuple):
    model: Any
    """An imported model of the same kind, or else a traced function."""
    report: Report


def _check_model(model: object) -> None:
    if isinstance(model, Graph):
        raise TypeError("a loaded file is compiled code; quantize the function or the model that it was dumped from")
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        raise TypeError("quantize takes what tracejit.torch.export makes of a PyTorch module")
    if isinstance(model, Module) and any(each.training and hasattr(each, "running_mean") for each in model.modules()):
        raise ValueError("calibration would change the statistics of a batch norm: call eval() on the module first")
    if not callable(model):
        raise TypeError(f"quantize takes a function, a module or an imported model, not a {type(model).__name__}")
    if _core.is_recording():
        raise _core.TraceError("quantize runs the model, so it cannot be called in a trace or a recording of gradients")


def _listed(batches: Iterable[Any]) -> list[Any]:
    if hasattr(batches, "shape") or isinstance(batches, Mapping):
        raise TypeError("batches must be an iterable of batches; put a single one in a list")
    if not (listed := list(batches)):
        raise ValueError("calibration needs at least one batch")
    return listed


def _with_layers(model: Any, layers: tuple[Layer, ...], options: Mapping[str, Any]) -> Any:
    by_name = {layer.name: layer for layer in layers}
    return intercepted(model, functools.partial(Quantizer, by_name, Rounding(layers)), options)


def quantize(
    model: Callable[..., Any],
    batches: Iterable[Any] | None = None,
    *,
    activations: str = "auto",
    method: str = "mse",
    percentile: float = 99.99,
    smoothing: float = 0.5,
    bits: int = 8,
    group_size: int | None = None,
    float_residuals: bool = False,
    skip: str | Iterable[str] = (),
    max_error: float | None = None,
    cache: str | os.PathLike[str] | None = None,
    trace_options: Mapping[str, Any] | None = None,
) -> Quantized:
    """Gives a model whose products with weights run in integers, and a report on each. The original stays as it is.

    A batch is a tuple of arguments, a mapping of keywords, or the only argument. With `batches`, the `cache` is
    written; without, it is read. docs/quantization.md describes the other options."""
    _check_model(model)
    patterns = (skip,) if isinstance(skip, str) else tuple(skip)
    settings = Settings(
        activations, method, percentile, smoothing, bits, group_size, float_residuals, patterns, max_error
    )
    options = trace_options or {}
    if batches is None:
        if cache is None:
            raise TypeError("quantize needs batches to calibrate on, or the cache of an earlier call")
        if settings != Settings():
            raise TypeError("a cache has settled how each layer is quantized; other settings need batches")
        report = read_cache(cache)
        return Quantized(_with_layers(model, report.layers, options), report)

    listed = _listed(batches)
    observer = Observer(model, listed)
    layers = plan(model, listed, observer, settings)
    quantized = _with_layers(model, layers, options)
    cosines = [
        cosine(expected, actual)
        for batch, results in zip(listed, observer.results, strict=True)
        for expected, actual in zip(results, float_results(call(quantized, batch)), strict=False)
    ]
    report = Report(layers, float(np.nan_to_num(cosines).min()) if cosines else None)
    if cache is not None:
        write_cache(cache, report)
    return Quantized(quantized, report)
