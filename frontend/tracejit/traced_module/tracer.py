"""Records the calls that the hooks report."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._sizes import Shape
from tracejit._tensor import Tensor
from tracejit.core._imperative_rt import core2
from tracejit.module.module import Module
from tracejit.traced_module import patching
from tracejit.traced_module.expr import Apply, CallFunction, CallMethod, Constant, Expr, GetAttr, substituted
from tracejit.traced_module.node import ModuleNode, Node
from tracejit.traced_module.pytree import leaves, mapped
from tracejit.traced_module.sizes import TracedNumber, expect
from tracejit.utils.members import members_in

if TYPE_CHECKING:
    from tracejit.traced_module.graph import InternalGraph


@contextlib.contextmanager
def state_kept(module: Module) -> Iterator[None]:
    """Undoes what the block does to the module's Tensors, such as a batch norm's statistics."""
    with patching.using(None):
        saved = [(tensor, tensor[...]) for tensor in module.tensors()]
    try:
        yield
    finally:
        for tensor, value in saved:
            _core.reset(tensor, value)


def _is_traced(leaf: object) -> bool:
    return isinstance(leaf, Tensor | Module) or type(leaf) is TracedNumber


def _refuse(problem: str) -> Exception:
    return _core.TraceError(f"{_core.current_line()}: trace_module: {problem}")


class Tracer:
    """Fills one graph. It knows each value by its identity, and runs each call as it records it."""

    def __init__(self, graph: InternalGraph, module: Module, start: int) -> None:
        """`start` is the moment from which each Tensor must come from a call that was recorded."""
        self.graph = graph
        self._start = start
        self._nodes: dict[int, Node] = {}
        self._values: dict[Node, Any] = {}
        self._paths = {id(member): path for path, member in module._flatten(with_key=True)}
        self._bind(graph.inputs[0] if graph.inputs else graph.new_input("self", module), module)

    def _bind(self, node: Node, value: Any) -> Any:
        self._values[node] = value
        self._nodes[id(value)] = node
        return value

    def take_arguments(self, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        declared = inspect.signature(forward).parameters.values()
        self.graph.parameters = [each.name for each in declared if each.kind < each.VAR_POSITIONAL]
        names = itertools.chain(self.graph.parameters, itertools.repeat("args"))

        def as_inputs(name: str, tree: Any) -> Any:
            def as_input(leaf: Any) -> Any:
                if not _is_traced(leaf):
                    return leaf
                if id(leaf) in self._nodes:  # One value in two places, which the code cannot tell apart.
                    return self._nodes[id(leaf)]
                with patching.using(None):
                    self._bind(node := self.graph.new_input(name, _plain(leaf)), leaf)
                return node

            return mapped(as_input, tree)

        positional = tuple(map(as_inputs, names, args))
        self.graph.arguments = positional, {key: as_inputs(key, value) for key, value in kwargs.items()}

    def node_of(self, leaf: Any) -> Any:
        """What stands for a leaf in an expression."""
        if isinstance(leaf, np.ndarray):
            return leaf.copy()
        if not _is_traced(leaf):
            return leaf
        if id(leaf) not in self._nodes:
            if path := self._paths.get(id(leaf)):
                self._add(GetAttr(self.graph.inputs[0], path), path.replace(".", "_"), leaf)
            elif isinstance(leaf, Module) or (isinstance(leaf, Tensor) and _core.made_at(leaf) < self._start):
                self._add(Constant(leaf), "const", leaf)
            else:
                raise _refuse("a value comes from code that it cannot see; decorate that with traced_module.wrap")
        return self._nodes[id(leaf)]

    def _place(self, expr: Expr) -> None:
        self.graph._exprs.append(expr)

    def _add(self, expr: Expr, name: str, result: Any, has_sizes: bool = False) -> Any:
        """Gives the result as the traced code is to see it."""
        expr.top_graph = self.graph
        self._place(expr)
        places = iter(range(len(leaves(result))))
        if isinstance(result, tuple | list) and expr.graph is None:
            expr.leaf_count = len(leaves(result))

        def as_output(leaf: Any) -> Any:
            place = next(places)
            if not _is_traced(leaf) and not (has_sizes and isinstance(leaf, int | float | np.number | np.bool_)):
                return leaf
            expr.places.append(place)
            with patching.using(None):
                node = self.graph.new_node(expr, name, _plain(leaf))
            return self._shown(node, leaf if _is_traced(leaf) else TracedNumber(leaf))

        return mapped(as_output, result)

    def _shown(self, node: Node, value: Any) -> Any:
        return self._bind(node, value)

    def _value_of(self, node: Node) -> Any:
        return _plain(self._values[node])

    def _record(self, expr: Expr, name: str, has_sizes: bool = False) -> Any:
        """`expr` still has values for arguments."""
        expr.args, expr.kwargs = mapped(self.node_of, (expr.args, expr.kwargs))
        with patching.using(None):
            args, kwargs = substituted((expr.args, expr.kwargs), {node: self._value_of(node) for node in expr.inputs})
            result = self._evaluate(expr, args, kwargs)
        return self._add(expr, f"{name.strip('_')}_out", result, has_sizes)

    def _evaluate(self, expr: Expr, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return expr.evaluate(*args, **kwargs)

    def call_function(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(map(inspect.isroutine, leaves((args, kwargs)))):
            raise _refuse(f"it cannot see into what {function.__name__} calls; use traced_module.wrap around it")
        expr = (Apply if function is patching.original(core2.apply) else CallFunction)(function, *args, **kwargs)
        return self._record(expr, function.__name__, has_sizes=not patching.is_op(function))

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        owner = self.node_of(args[0])
        result = self._record(CallMethod(name, *args, **kwargs), owner.name if name == "__call__" else name, True)
        return None if name in ("__setitem__", "_reset", "reset_zero") else result

    def call_module(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.call_method("__call__", args, kwargs)

    def read(self, tensor: Tensor, attribute: str) -> Any:
        value = self._add(
            GetAttr(self.node_of(tensor), attribute), attribute, _unseen(getattr, tensor, attribute), True
        )
        return Shape(value) if attribute == "shape" else value

    def get_attribute(self, owner: ModuleNode, name: str) -> Any:
        value = getattr(owner.owner, name)
        paths = {id(member): path for path, member in members_in({name: value})}

        def as_node(leaf: Any) -> Any:
            return self._add(GetAttr(owner, paths[id(leaf)]), name, leaf) if id(leaf) in paths else leaf

        return mapped(as_node, value)

    def fix(self, value: Tensor | TracedNumber) -> Any:
        """Gives the plain value, and makes the graph check it."""
        plain = _unseen(Tensor.numpy, value) if isinstance(value, Tensor) else value.value
        self._add(CallFunction(expect, self.node_of(value), self.node_of(plain), _core.current_line()), "", None)
        return plain

    def construct(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        tensor, *given = args
        _unseen(lambda: Tensor.__init__(tensor, *mapped(_plain, given), **mapped(_plain, kwargs)))
        if any(map(_is_traced, leaves((given, kwargs)))):
            expr: Expr = CallFunction(Tensor, *mapped(self.node_of, given), **mapped(self.node_of, kwargs))
        else:
            expr = Constant(_unseen(Tensor.detach, tensor), is_made_here=True)
        self._add(expr, "const_tensor", tensor)


def _plain(leaf: Any) -> Any:
    return leaf.value if type(leaf) is TracedNumber else leaf


def _unseen(function: Callable[..., Any], *args: Any) -> Any:
    with patching.using(None):
        return function(*args)


class Editor(Tracer):
    """Adds to a finished graph. Calls take nodes and give nodes, and run on zeros to find their types."""

    def __init__(self, graph: InternalGraph, after: Expr | None) -> None:
        super().__init__(graph, graph.module, _core.next_moment())
        self._after = [after] if after else []

    def _place(self, expr: Expr) -> None:
        self.graph.insert(expr, [*self._after, *(node.expr for node in expr.inputs)])
        self._after.append(expr)

    def _shown(self, node: Node, value: Any) -> Node:
        self._bind(node, value)
        return node

    def _value_of(self, node: Node) -> Any:
        return node.example()
