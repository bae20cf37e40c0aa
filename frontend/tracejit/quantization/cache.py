"""The calibration cache: a report as JSON, with a line for each layer. People may edit it, so all of it is checked."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tracejit._atomic import write_atomically
from tracejit.quantization.layers import ACTIVATIONS, Layer
from tracejit.quantization.matrices import WIDTHS
from tracejit.quantization.report import Report
from tracejit.quantization.weights import GROUP_STEP

_FORMAT, _VERSION = "tracejit calibration", 1
_LARGEST = float(np.finfo(np.float32).max)


def write_cache(path: str | os.PathLike[str], report: Report) -> None:
    head = json.dumps({"format": _FORMAT, "version": _VERSION, "cosine": report.cosine})
    layers = ",\n".join(json.dumps(dataclasses.asdict(layer)) for layer in report.layers)
    write_atomically(path, f'{head[:-1]}, "layers": [\n{layers}\n]}}\n'.encode())


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= _LARGEST


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_list(value: Any, test: Callable[[Any], bool]) -> bool:
    return type(value) is list and all(map(test, value))


_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("text", lambda value: type(value) is str),
    "shape": ("2 integers, or 4 or more", lambda value: _is_list(value, _is_count) and len(value) not in (0, 1, 3)),
    "line": ("text", lambda value: type(value) is str),
    "activations": (f"one of {', '.join(ACTIVATIONS)}", lambda value: value in ACTIVATIONS),
    "bits": ("8, 7 or 4", lambda value: _is_count(value) and value in WIDTHS),
    "group_size": (
        f"null or a multiple of {GROUP_STEP}",
        lambda value: value is None or (_is_count(value) and value % GROUP_STEP == 0),
    ),
    "range": (
        "null or two numbers with zero between them",
        lambda value: value is None or (_is_list(value, _is_number) and len(value) == 2 and value[0] <= 0 <= value[1]),
    ),
    "center": ("numbers", lambda value: _is_list(value, _is_number)),
    "smoothing": ("numbers from 1 on", lambda value: _is_list(value, lambda each: _is_number(each) and each >= 1)),
    "rounds_residual": ("true or false", lambda value: type(value) is bool),
    "error": ("null or a number", lambda value: value is None or _is_number(value)),
    "stays_float": ("text", lambda value: type(value) is str),
}


def _layer_of(fields: Any, number: int) -> Layer:
    if type(fields) is not dict:
        raise ValueError(f"layer {number} is not an object")
    if odd := sorted(fields.keys() ^ _FIELDS.keys()):
        raise ValueError(f"layer {number} {'has the unknown field' if odd[0] in fields else 'lacks'} {odd[0]!r}")
    for key, (expected, test) in _FIELDS.items():
        if not test(fields[key]):
            raise ValueError(f"in layer {number}, {key} must be {expected}, not {json.dumps(fields[key]):.60}")
    values: dict[str, Any] = {key: tuple(value) if type(value) is list else value for key, value in fields.items()}
    layer = Layer(**values)
    is_matmul = len(layer.shape) == 2
    channels = layer.shape[0] * (1 if is_matmul else layer.shape[2])
    if (layer.activations == "static") != bool(layer.range):
        raise ValueError(f"in layer {number}, static activations need a range, and no others have one")
    if len(layer.smoothing) not in (0, channels):
        raise ValueError(f"layer {number} has {channels} channels, but {len(layer.smoothing)} factors of smoothing")
    if len(layer.center) not in (0, channels):
        raise ValueError(f"layer {number} has {channels} channels, but a center for {len(layer.center)}")
    if not is_matmul and (layer.group_size or layer.center or layer.activations == "dynamic"):
        raise ValueError(f"layer {number} is a convolution, which has no groups of rows, center or dynamic activations")
    if layer.group_size and channels % layer.group_size:
        raise ValueError(f"in layer {number}, group_size does not divide the {channels} rows")
    return layer


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError(f"{next(key for key in fields if [k for k, _ in pairs].count(key) > 1)!r} is given twice")
    return fields


def _report_of(document: Any) -> Report:
    if type(document) is not dict or document.get("format") != _FORMAT:
        raise ValueError(f'it lacks "format": "{_FORMAT}"')
    if document.get("version") != _VERSION:
        raise ValueError(f"it has version {document.get('version')!r}, and this tracejit reads {_VERSION}")
    if type(document.get("layers")) is not list or not document["layers"]:
        raise ValueError('it needs a list of "layers"')
    if (cosine := document.get("cosine")) is not None and not _is_number(cosine):
        raise ValueError(f"cosine must be null or a number, not {json.dumps(cosine):.60}")
    layers: dict[str, Layer] = {}
    for number, fields in enumerate(document["layers"], 1):
        layer = _layer_of(fields, number)
        if layers.setdefault(layer.name, layer) is not layer:
            raise ValueError(f"layer {number} repeats the name {layer.name!r}")
    return Report(tuple(layers.values()), cosine)


def read_cache(path: str | os.PathLike[str]) -> Report:
    try:
        return _report_of(json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)} is not a valid calibration cache: {error}") from None
