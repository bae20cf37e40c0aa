"""Gives a graph file the weights of another ONNX model with the same structure."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto

from tracejit.jit.files import Graph
from tracejit.onnx.errors import ModelError
from tracejit.onnx.reading import Source, read_array, read_model


def initializers_of(model: ModelProto) -> dict[str, Any]:
    dense = {each.name: each for each in model.graph.initializer}
    return dense | {each.values.name: each for each in model.graph.sparse_initializer}


def structure_of(model: ModelProto) -> str:
    """A digest of all that bears on the results, but for the main graph's initializers."""
    parts: list[Any] = [sorted((entry.domain, entry.version) for entry in model.opset_import)]
    parts += [[port.name for port in ports] for ports in (model.graph.input, model.graph.output)]
    parts += [function.SerializeToString() for function in model.functions]
    digest = hashlib.sha256(repr(parts).encode())
    for node in model.graph.node:
        attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
        fields = node.domain, node.op_type, node.overload, list(node.input), list(node.output)
        digest.update(repr((fields, list(map(len, attributes)))).encode() + b"".join(attributes))
    return digest.hexdigest()


def _digest_of(array: NDArray[Any]) -> str:
    return hashlib.sha256(repr((array.dtype.name, array.shape)).encode() + array.tobytes()).hexdigest()


def provenance_of(structure: str, fixed: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """What a file keeps of its model. `fixed` has the initializers that went into its code."""
    return {"onnx": {"structure": structure, "fixed": {name: _digest_of(array) for name, array in fixed.items()}}}


def refit(graph: Graph, source: Source) -> None:
    """Replaces all the weights of a graph with those of a model, or on an error none. The graph's file was dumped from
    a model loaded with `refittable=True`, from which this one may differ only in its weights."""
    provenance = graph.provenance
    if not isinstance(provenance, dict) or "onnx" not in provenance:
        raise ValueError("the graph was not dumped from an ONNX model that was loaded with refittable=True")
    model, path = read_model(source)
    if structure_of(model) != provenance["onnx"]["structure"]:
        raise ModelError("the model's nodes are not those that the graph was compiled from: import it anew")
    initializers = initializers_of(model)

    def read(name: str) -> NDArray[Any]:
        if name not in initializers:
            raise ModelError(f"the model lacks the initializer {name!r}")
        return read_array(initializers[name], path and path.parent)

    for name, digest in provenance["onnx"]["fixed"].items():
        if _digest_of(read(name)) != digest:
            raise ModelError(f"the initializer {name!r} has changed, and is part of the code: import the model anew")
    graph.refit({port.name: read(port.name) for port in graph.weights})
