"""Splits an ATen graph into segments for tracejit, and the ops between them that stay in PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tracejit.torch import lowerings
from tracejit.torch.nodes import aten, example, is_arithmetic, is_view, tensors_of
from tracejit.torch.program import symbolic_axes
from tracejit.torch.segments import Segment
from tracejit.torch.tensors import memory_order, obstacle

# These compute nothing: they hand a value to Python, or check a number.
_ON_THE_HOST = (
    aten._local_scalar_dense.default,
    aten._assert_scalar.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)


def _readers(node: Node) -> Iterator[Node]:
    """Its users, and those of its views."""
    for user in node.users:
        yield user
        if is_view(user):
            yield from _readers(user)


def _shows_odd_strides(node: Node) -> bool:
    """A segment's results are dense. Most ops cannot tell, but the caller and `as_strided` can."""
    if is_view(node) or not isinstance(example(node), torch.Tensor) or memory_order(example(node)) is not None:
        return False
    return any(user.op == "output" or "as_strided" in str(user.target) for user in _readers(node))


class Partition:
    """`module` does what the given graph does. `fallbacks` names the ops that it leaves to PyTorch.

    A segment grows until PyTorch needs one of its values. Views and arithmetic on sizes cost nothing, and are repeated
    on each side that uses them: so a view that PyTorch gets is a real one, with its strides and its base."""

    def __init__(self, source: GraphModule, weights: Collection[Node], options: Mapping[str, Any]) -> None:
        self.segments: list[Segment] = []
        self.fallbacks: list[str] = []
        self._weights, self._options = weights, options
        self._graph = Graph()
        self._places = {node: place for place, node in enumerate(source.graph.nodes)}
        self._in_torch: dict[Node, Node] = {}
        self._free: set[Node] = set()
        self._pending: dict[Node, None] = {}
        self._gpu = next((each.device for each in tensors_of(*source.graph.nodes) if each.is_cuda), None)
        for node in source.graph.nodes:
            self._add(node)
        self.module = GraphModule(source, self._graph)

    def _obstacle(self, node: Node) -> str:
        if any(each.is_cuda and each.device != self._gpu for each in tensors_of(node, *node.all_input_nodes)):
            return f"{node.target} on a second GPU"
        return lowerings.obstacle(node) or (
            f"{node.target} with gaps in its result" if _shows_odd_strides(node) else ""
        )

    def _add(self, node: Node) -> None:
        if node.target is operator.getitem:
            if node.args[0] in self._free:
                self._free.add(node)
            elif node not in self._pending and node not in self._in_torch:
                self._copy(node)
        elif node.op != "call_function" or node.target in _ON_THE_HOST:
            if node.op == "output":
                self._flush()
            self._copy(node)
        elif reason := self._obstacle(node):
            self.fallbacks.append(reason)
            self._copy(node)
        elif is_view(node) or is_arithmetic(node):
            self._free.add(node)
        else:
            parts = [user for user in node.users if user.target is operator.getitem]
            self._pending |= dict.fromkeys([node, *parts])

    def _copy(self, node: Node) -> None:
        copy = self._in_torch[node] = self._graph.node_copy(node, self._value_in_torch)
        if copy.target in (aten.view.default, aten._unsafe_view.default):
            copy.target = aten.reshape.default  # The same wherever strides are as expected, and right elsewhere too.

    def _value_in_torch(self, node: Node) -> Node:
        if node in self._pending:
            self._flush()
        elif node not in self._in_torch:
            self._copy(node)
        return self._in_torch[node]

    def _escapes(self, node: Node) -> bool:
        return any(self._escapes(user) if user in self._free else user not in self._pending for user in node.users)

    def _flush(self) -> None:
        if not self._pending:
            return
        nodes, inputs = set(self._pending), set[Node]()
        unseen = list(nodes)
        while unseen:
            for operand in unseen.pop().all_input_nodes:
                if operand in self._free and operand not in nodes:
                    unseen.append(operand)
                (nodes if operand in self._free or operand in self._pending else inputs).add(operand)
        sizes = self._find_sizes(inputs)
        inputs = (inputs - sizes.keys()) | {source for source, _ in sizes.values()}
        arguments, ordered = (sorted(each, key=self._places.__getitem__) for each in (inputs, nodes))
        outputs = [node for node in self._pending if self._escapes(node)]
        segment = Segment(ordered, arguments, outputs, sizes, self._weights, self._options)
        self.segments.append(segment)
        self._pending = {}
        call = self._graph.call_function(segment.run, tuple(self._in_torch[node] for node in arguments))
        for place, node in enumerate(outputs):
            self._in_torch[node] = self._graph.call_function(operator.getitem, (call, place))

    def _find_sizes(self, inputs: Collection[Node]) -> dict[Node, tuple[Node, int]]:
        """PyTorch passes a size as an int beside its tensor. To be a symbol in tracejit, it must come from a shape."""
        known = [node for node in self._in_torch if node.op == "placeholder"]
        axes = {
            size.node.expr: (node, axis)
            for node in [*known, *sorted(inputs, key=self._places.__getitem__)]
            for axis, size in symbolic_axes(node).items()
            if not obstacle(example(node))
        }
        numbers = {node: example(node).node.expr for node in inputs if isinstance(example(node), torch.SymInt)}
        return {node: axes[expression] for node, expression in numbers.items() if expression in axes}
