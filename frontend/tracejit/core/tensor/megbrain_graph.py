"""The operators of a dumped graph, read from its listing."""

from __future__ import annotations

import base64
import json
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit.jit import files


@dataclass(eq=False)
class VarNode:
    id: int
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    """A dynamic size is given as text."""
    owner: OpNode = field(repr=False)

    @property
    def value(self) -> NDArray[Any] | None:
        """Of a constant that is one number. A file holds weights only as its kernels read them."""
        if "value" not in self.owner.params:
            return None
        text = self.owner.params["value"]
        return np.array(text == "True" if self.dtype == np.bool_ else text).astype(self.dtype)


@dataclass(eq=False)
class OpNode:
    id: int
    name: str
    type: str
    params: dict[str, Any]
    inputs: list[VarNode] = field(repr=False)
    outputs: list[VarNode] = field(repr=False)


class Metadata(Mapping[str, Any]):
    """What `dump` noted. "user_info" is a pickle, which is loaded only when that key is read."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self._entries = entries

    def __getitem__(self, key: str) -> Any:
        return pickle.loads(base64.b64decode(self._entries[key])) if key == "user_info" else self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr({**self._entries, "user_info": ...})


class CompGraphLoadResult(NamedTuple):
    graph: files.Graph
    output_vars_dict: dict[str, VarNode]
    output_vars_list: list[VarNode]
    metadata: Metadata | None


def load_graph(fpath: files.File) -> CompGraphLoadResult:
    """`graph` is what `tracejit.load` gives. The file can run code: trust it as you would a shared library."""
    executable = files.read(fpath)
    if not executable.listing:
        raise ValueError("the graph file has no listing, as `dump` did not write it")
    document = json.loads(executable.listing)
    variables: dict[int, VarNode] = {}
    for entry in document["operators"]:
        inputs = [variables[number] for number in entry["inputs"]]
        owner = OpNode(entry["id"], entry["name"], entry["type"], entry["params"], inputs, [])
        for output in entry["outputs"]:
            variable = VarNode(
                output["id"], output["name"], _core.dtype(output["dtype"]), tuple(output["shape"]), owner
            )
            owner.outputs.append(variables.setdefault(variable.id, variable))
    metadata = Metadata(document["metadata"]) if "metadata" in document else None
    graph = files.Graph(executable)
    outputs = [variables[number] for number in document["outputs"]]
    return CompGraphLoadResult(
        graph, {p.name: v for p, v in zip(graph.outputs, outputs, strict=True)}, outputs, metadata
    )
