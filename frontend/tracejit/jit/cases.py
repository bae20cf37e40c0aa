"""The test cases that `dump(input_data=...)` keeps in a file's listing."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core

if TYPE_CHECKING:
    from tracejit.jit.files import Graph, Port

_RANDOM = re.compile(r"#rand\(([^,]+),([^,]+?)((?:,\s*\d+\s*)*)(,\s*\.\.\.\s*)?\)")


def _encoded(array: NDArray[Any]) -> str:
    np.save(file := io.BytesIO(), array)
    return base64.b64encode(file.getvalue()).decode()


def _loaded(file: str | io.BytesIO) -> NDArray[Any]:
    array = np.asarray(np.load(file))
    return array.view(_core.dtype("bfloat16")) if array.dtype == "V2" else array  # NumPy saves it as raw bytes.


def _decoded(text: str) -> NDArray[Any]:
    return _loaded(io.BytesIO(base64.b64decode(text)))


def _array_for(port: Port, source: str, transform: str | None, generator: np.random.Generator) -> NDArray[Any]:
    if match := _RANDOM.fullmatch(source):
        given = [int(size) for size in match[3].split(",")[1:]]
        shape: list[Any] = given if given and not match[4] else [*given, *port.shape[len(given) :]]
        if any(isinstance(size, str) for size in shape):
            raise ValueError(f"input_data: {port.name} has a dynamic axis, so write #rand(low, high, sizes...)")
        array = generator.uniform(float(match[1]), float(match[2]), shape)
    elif source.endswith(".npy"):
        array = _loaded(source)
    else:
        raise ValueError(f"input_data takes .npy files and #rand(low, high, sizes...), not {source!r}")
    array = np.asarray(eval(transform, {"data": array, "np": np}) if transform else array).astype(port.dtype)
    return array.reshape(()) if not port.shape and array.size == 1 else array


def _sources(spec: str, names: list[str]) -> list[str]:
    """One for each input, from "name:source;name:source". The name of an only input may be left out."""
    parts = [(part.strip() if ":" in part else f"{names[0]}:{part}").partition(":") for part in spec.split(";")]
    sources = {name: source for name, _, source in parts}
    if sorted(sources) != sorted(names) or len(parts) != len(names):
        raise ValueError(f"input_data: {spec!r} must give one source for each of {names}")
    return [sources[name].strip() for name in names]


def _run(graph: Graph, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
    results = graph(*inputs)
    return [np.asarray(result) for result in ([results] if len(graph.outputs) == 1 else results)]


def _error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference: relative for values above 1, and else absolute."""
    if actual.shape != expected.shape:
        return np.inf
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    ours, theirs = actual[differs].astype(complex), expected[differs].astype(complex)
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(abs(ours - theirs) / np.maximum(abs(theirs), 1), nan=np.inf).max(initial=0))


def make_cases(
    graph: Graph, specs: str | Sequence[str], repeat: int, transform: str | None, keeps_outputs: bool
) -> list[dict[str, list[str]]]:
    if not graph.inputs or repeat < 1:
        raise ValueError("input_data needs a graph with inputs, and a repeat of at least 1")
    generator = np.random.default_rng(0)  # Equal dumps give equal files.
    cases = []
    for spec in [specs] if isinstance(specs, str) else specs:
        sources = _sources(spec, [port.name for port in graph.inputs])
        for _ in range(repeat):
            inputs = [_array_for(*pair, transform, generator) for pair in zip(graph.inputs, sources, strict=True)]
            outputs = _run(graph, inputs)
            if keeps_outputs and any(map(_error, _run(graph, inputs), outputs)):
                raise ValueError("input_data: the graph draws random numbers, so its cases need no_assert=True")
            cases.append({"inputs": [*map(_encoded, inputs)], "outputs": [*map(_encoded, outputs * keeps_outputs)]})
    return cases


def check_cases(graph: Graph, tests: dict[str, Any]) -> int:
    for number, case in enumerate(tests["cases"]):
        results = _run(graph, [*map(_decoded, case["inputs"])])
        for port, result, expected in zip(graph.outputs, results, case["outputs"], strict=False):
            error = _error(result, _decoded(expected))
            report = f"test case {number}: {port.name} differs by {error:.3g}, and maxerr is {tests['maxerr']:g}"
            if error > tests["maxerr"]:
                raise AssertionError(report)
            if not tests["silent"]:
                print(report)
    return len(tests["cases"])
