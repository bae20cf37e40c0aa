"""Gives a graph file the weights of another ONNX model with the same structure."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, helper

from tracejit.jit.files import Graph
from tracejit.onnx.errors import ModelError
from tracejit.onnx.reading import Source, read_array, read_model


def initializers_of(graph: GraphProto) -> dict[str, Any]:
    return {each.name: each for each in graph.initializer} | {
        each.values.name: each for each in graph.sparse_initializer
    }


def _parts_of(nodes: Iterable[NodeProto], folder: Path | None) -> Iterator[Any]:
    for node in nodes:
        yield node.domain, node.op_type, node.overload, list(node.input), list(node.output)
        for attribute in sorted(node.attribute, key=lambda each: each.name):
            value = None if attribute.ref_attr_name else helper.get_attribute_value(attribute)
            yield attribute.name, attribute.ref_attr_name
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, GraphProto):
                    yield [(name, _digest_of(read_array(each, folder))) for name, each in initializers_of(item).items()]
                    yield from _parts_of_graph(item, folder)
                elif isinstance(item, TensorProto | SparseTensorProto):  # Its data may be in another file.
                    yield _digest_of(read_array(item, folder))
                else:
                    yield item


def _parts_of_graph(graph: GraphProto, folder: Path | None) -> Iterator[Any]:
    yield [[(port.name, port.type.SerializeToString()) for port in ports] for ports in (graph.input, graph.output)]
    yield from _parts_of(graph.node, folder)


def structure_of(model: ModelProto, folder: Path | None) -> str:
    """A digest of all that bears on the results, but for the main graph's initializers."""
    parts = [
        sorted((entry.domain, entry.version) for entry in model.opset_import),
        *_parts_of_graph(model.graph, folder),
    ]
    for function in model.functions:
        call = NodeProto(
            op_type=function.name,
            domain=function.domain,
            overload=function.overload,
            input=function.input,
            output=function.output,
            attribute=function.attribute_proto,
        )
        parts += [
            [(entry.domain, entry.version) for entry in function.opset_import],
            *_parts_of([call, *function.node], folder),
        ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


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
    if structure_of(model, path and path.parent) != provenance["onnx"]["structure"]:
        raise ModelError(
            "the model's nodes, constants, inputs or outputs are not those that the graph was compiled from: "
            "import it anew"
        )
    initializers = initializers_of(model.graph)

    def read(name: str) -> NDArray[Any]:
        if name not in initializers:
            raise ModelError(f"the model lacks the initializer {name!r}")
        return read_array(initializers[name], path and path.parent)

    for name, digest in provenance["onnx"]["fixed"].items():
        if _digest_of(read(name)) != digest:
            raise ModelError(f"the initializer {name!r} has changed, and is part of the code: import the model anew")
    graph.refit({port.name: read(port.name) for port in graph.weights})
