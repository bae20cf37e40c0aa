"""A graph whose nodes have found their lowerings, and how it is recorded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tracejit._tensor import Tensor
from tracejit.onnx.errors import ModelError
from tracejit.onnx.table import Lowering
from tracejit.onnx.values import NotConstant, Sizes, Value, tensor


@dataclass(slots=True, eq=False)
class Node:
    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    lowering: Lowering
    fold: Callable[..., Value] | None
    attributes: dict[str, Any]
    graphs: dict[str, Graph]
    """The attributes that are graphs."""
    reads: list[str]
    """Its inputs, and the names that its graphs capture."""
    last_reads: list[str] = field(default_factory=list)

    def record(self, scope: dict[str, Value]) -> None:
        values = [scope[name] for name in self.inputs]
        results = self.fold(*values, **self.attributes) if self.fold and Tensor not in map(type, values) else None
        if results is None:
            count = self.lowering.tensors
            bodies = {key: Body(graph, scope) for key, graph in self.graphs.items()}
            results = self.lowering.function(*map(tensor, values[:count]), *values[count:], **self.attributes, **bodies)
        if type(results) is not list:
            results = [results]
        if len(results) < len(self.outputs):
            raise ModelError(f"the node names {len(self.outputs)} outputs, but has {len(results)}")
        scope.update(zip(self.outputs, results, strict=False))
        scope[""] = None


def _call(record: Callable[[dict[str, Value]], None], scope: dict[str, Value]) -> None: record(scope)  # fmt: skip


def _frame_at(file: str, line: int) -> Callable[..., None]:
    """Ops take their place in the source from the nearest frame outside tracejit. This makes one for a node, so that
    `explain()` and errors name it, even those that a dumped file raises."""
    return FunctionType(_call.__code__.replace(co_filename=file, co_firstlineno=line, co_name="node"), {})


@dataclass(slots=True, eq=False)
class Graph:
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Value]
    nodes: list[tuple[int, Node]]
    """Each with its number in the model, from 1."""
    captured: list[str]
    """The names that it reads from enclosing graphs."""

    def record(self, given: Mapping[str, Value], file: str = "") -> list[Value]:
        scope = {"": None, **self.constants, **given}
        for number, node in self.nodes:
            try:
                if file:
                    _frame_at(file, number)(node.record, scope)
                else:
                    node.record(scope)
            except Exception as error:
                if isinstance(error, NotConstant):
                    wanted = [name for name in node.reads if any(scope[name] is value for value in error.values)]
                    error.values = [given[name] for name in self._origins(wanted) if name in given]
                    error.values = [value for value in error.values if isinstance(value, Tensor | Sizes)]
                error.add_note(f"in node {number}, {node.op_type} {node.name!r}".removesuffix(" ''"))
                raise
            for name in node.last_reads:  # A Tensor that is alive where the graph is split would be stored.
                del scope[name]
        return [scope[name] for name in self.outputs]

    def _origins(self, names: Sequence[str]) -> set[str]:
        """All that the elements of these values depend on."""
        found = set(names)
        for _, node in reversed(self.nodes):
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(node.outputs):
                found.update(filter(None, node.reads))
        return found


class Body:
    """A graph attribute, as a function."""

    def __init__(self, graph: Graph, scope: Mapping[str, Value]) -> None:
        self._graph = graph
        self._captured = {name: scope[name] for name in graph.captured}

    def __call__(self, *arguments: Value) -> list[Value]:
        if len(arguments) != len(self._graph.inputs):
            raise ModelError(f"a subgraph takes {len(self._graph.inputs)} inputs, but gets {len(arguments)}")
        return self._graph.record(self._captured | dict(zip(self._graph.inputs, arguments, strict=True)))
