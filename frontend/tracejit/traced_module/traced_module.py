"""`trace_module`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.module.module import Module
from tracejit.module.sequential import Sequential
from tracejit.traced_module import patching
from tracejit.traced_module.expr import VARIANT, CallMethod, Constant, Expr, GetAttr, substituted
from tracejit.traced_module.graph import InternalGraph
from tracejit.traced_module.node import ModuleNode, Node
from tracejit.traced_module.pytree import leaves, mapped
from tracejit.traced_module.tracer import Tracer, state_kept

_Class = TypeVar("_Class", bound=type[Module])
_PLAIN = (bool, int, float, str, type(None), np.generic, np.dtype, type(...))

_builtin_classes: set[type] = set()
_checks = {"result": True, "exprs": False}


def register_as_builtin(mod_cls: _Class) -> _Class:
    """Modules of this class are recorded as one call, as the layers in `tracejit.module` are."""
    _builtin_classes.add(mod_cls)
    return mod_cls


def wrap(func: Callable[..., Any]) -> Callable[..., Any]:
    """The function is recorded as one call, and runs each time that the graph does."""
    wrapped: Callable[..., Any] = patching.hook(func, lambda tracer, *call: tracer.call_function(wrapped, *call))
    return wrapped


def enable_expr_checker() -> None:
    """`trace_module` then runs each expression again as it records it, in place of the whole module at the end."""
    _checks.update(result=False, exprs=True)


def disable_default_checker() -> None:
    """Keeps `trace_module` from running its result once, to compare it with the original."""
    _checks["result"] = False


class TracedModule(Module):
    """Runs its graph. It shares the Tensors and the layers of the module that it was made from."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._graphs: list[InternalGraph] = []

    @property
    def graph(self) -> InternalGraph | None:
        """Of its first call. None if `forward` only used its attributes."""
        return self._graphs[0] if self._graphs else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        for graph in self._graphs[kwargs.pop(VARIANT, 0) :]:
            if (values := graph.bind(args, kwargs)) is not None:
                return graph.interpret(self, values)
        traced = [graph.arguments for graph in self._graphs]
        raise TypeError(f"{_core.current_line()}: the module was traced only for the arguments {traced}")

    def flatten(self) -> TracedModule:
        """A copy whose graph has the expressions of all the traced modules that it calls."""
        flat = copy.deepcopy(self, {id(tensor): tensor for tensor in self.tensors()})
        for graph in flat._graphs:
            graph.top_graph = None
            exprs, graph._exprs = graph._exprs, []
            graph.result = substituted(graph.result, _inline(graph, exprs, {}, ""))
            graph.compile(keeps_calls=True)
        for module in flat.modules():
            if isinstance(module, TracedModule) and module is not flat:
                module._graphs = []
        _renumber(flat)
        return flat


def _inline(graph: InternalGraph, exprs: list[Expr], nodes: dict[Node, Any], prefix: str) -> dict[Node, Any]:
    """Appends copies of `exprs`. Gives `nodes`, with what now stands for each of their outputs."""
    for original in exprs:
        called, expr = original.graph, copy.copy(original)
        expr.replace_inputs(nodes)
        if called:
            expr.kwargs.pop(VARIANT, None)
            inner = {called.inputs[0]: expr.args[0], **(called.bind(expr.args[1:], expr.kwargs) or {})}
            results = leaves(substituted(called.result, _inline(graph, called._exprs, inner, f"{expr.args[0]}_")))
            nodes.update(zip(original.outputs, (results[place] for place in original.places), strict=True))
            continue
        owner = expr.args[0] if isinstance(expr, GetAttr) else None
        if isinstance(expr, GetAttr) and isinstance(owner, ModuleNode) and isinstance(owner.expr, GetAttr):
            expr.args, expr.name = owner.expr.args, f"{owner.expr.name}.{expr.name}"
        expr.outputs, expr.top_graph = [], graph
        for output in original.outputs:
            graph._names.discard(output.name if not prefix else "")
            nodes[output] = graph.new_node(expr, prefix + output.name, output.example())
        graph._exprs.append(expr)
    return nodes


def _renumber(module: TracedModule) -> None:
    for graph in module._graphs:
        for expr in graph.exprs():
            if expr.graph:
                expr.graph.top_graph = expr.top_graph
        nodes = graph.nodes()
        items: list[Node | Expr] = [*nodes, *(node.expr for node in nodes), *graph.exprs()]
        for item in items:
            item._id = -1
        graph.number()


def _is_builtin(module: Module) -> bool:
    kind = type(module)
    is_layer = kind.__module__.startswith("tracejit.module.") and kind is not Sequential
    return is_layer or kind in _builtin_classes or kind is TracedModule


def _are_close(first: Any, second: Any) -> bool:
    ours, theirs = (leaves(result, Tensor) for result in (first, second))
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and np.allclose(a.numpy(), b.numpy(), 1e-4, 1e-6, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _check(what: str, run: Callable[[], Any], expected: Any) -> None:
    """What draws random numbers differs from itself too, and passes."""
    again = run()
    if not _are_close(again, expected) and _are_close(again, run()):
        raise _core.TraceError(f"trace_module: {what} gives other values when it is run again")


def _copies(tree: Any) -> Any:
    return mapped(lambda leaf: Tensor(leaf) if isinstance(leaf, Tensor | np.ndarray) else leaf, tree)


class _ModuleTracer(Tracer):
    """Gives each module of the user's that is called a graph of its own."""

    def __init__(self, module: Module, name: str, twins: dict[int, TracedModule], start: int) -> None:
        self._twins = twins
        self.twin = _twin_of(module, twins)
        super().__init__(InternalGraph(name, self.twin), module, start)

    def trace(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, int]:
        """Gives the result, and the place of the graph among the module's."""
        self.take_arguments(module.forward, args, kwargs)
        members = [(key, id(member)) for key, member in module._members()]
        with patching.using(self):
            result = module._call_with_hooks(args, kwargs)
            self.graph.result = mapped(self.node_of, result)
        if members != [(key, id(member)) for key, member in module._members()]:
            raise _core.TraceError(f"trace_module: {type(module).__name__}.forward stores a Tensor or a module in self")
        if opaque := [leaf for leaf in leaves(self.graph.result) if not isinstance(leaf, (Node, *_PLAIN))]:
            raise _core.TraceError(f"trace_module: it cannot see into the {type(opaque[0]).__name__} that is returned")
        self.graph.compile(keeps_calls=True)
        texts = [_text_of(graph) for graph in self.twin._graphs]
        if (text := _text_of(self.graph)) not in texts:
            texts.append(text)
            self.twin._graphs.append(self.graph)
        return result, texts.index(text)

    def call_module(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        module, inputs = args[0], args[1:]
        if _is_builtin(module):
            return super().call_module(args, kwargs)
        if id(module) not in self._paths or not all(isinstance(v, (Tensor, *_PLAIN)) for v in leaves((inputs, kwargs))):
            return module._call_with_hooks(inputs, kwargs)  # Its calls become this graph's.
        expr = CallMethod("__call__", *mapped(self.node_of, args), **mapped(self.node_of, kwargs))
        name = f"{self.graph.name}_{expr.args[0].name}"
        result, variant = _ModuleTracer(module, name, self._twins, self._start).trace(module, inputs, kwargs)
        expr.kwargs.update({VARIANT: variant} if variant else {})
        return self._add(expr, f"{expr.args[0].name}_out", result)

    def _evaluate(self, expr: Expr, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _checks["exprs"]:
            return expr.evaluate(*args, **kwargs)
        before = _copies((args, kwargs))
        result = expr.evaluate(*args, **kwargs)
        _check(expr.statement(), lambda: expr.evaluate(*_copies(before[0]), **_copies(before[1])), result)
        return result


def _text_of(graph: InternalGraph) -> str:
    """Equal for graphs that do the same."""
    with patching.using(None), np.printoptions(threshold=2**62, floatmode="unique"):
        constants = [expr.value for expr in graph._exprs if isinstance(expr, Constant)]
        return repr([graph.arguments, [expr.statement() for expr in graph._exprs], graph.result, constants])


def _twin_of(module: Module, twins: dict[int, TracedModule]) -> TracedModule:
    """A traced module with the same Tensors and layers, and a twin for each submodule of the user's."""
    if id(module) not in twins:
        twin = twins[id(module)] = TracedModule(module.name)
        attributes: Mapping[str, Any] = module._attributes()
        for key, value in attributes.items():
            if all(isinstance(leaf, (Tensor, Module, *_PLAIN)) for leaf in leaves(value)) or leaves(
                value, Tensor | Module
            ):
                vars(twin)[key] = mapped(
                    lambda leaf: _twin_of(leaf, twins) if isinstance(leaf, Module) and not _is_builtin(leaf) else leaf,
                    value,
                )
    return twins[id(module)]


def trace_module(mod: Module, *args: Any, **kwargs: Any) -> TracedModule:
    """Runs the module on copies of the arguments, and leaves its Tensors as they were. Arguments that are not Tensors
    become a part of the graph, and so does each Python value that `forward` reads, such as `self.training`."""
    if opaque := [leaf for leaf in leaves((args, kwargs)) if not isinstance(leaf, (Tensor, np.ndarray, *_PLAIN))]:
        raise TypeError(f"trace_module takes Tensors, numbers and strings, and not a {type(opaque[0]).__name__}")
    if isinstance(mod, TracedModule):
        return copy.deepcopy(mod, {id(tensor): tensor for tensor in mod.tensors()})
    with state_kept(mod):
        inputs = _copies((args, kwargs))
        tracer = _ModuleTracer(mod, mod.name or type(mod).__name__, {}, _core.next_moment())
        with patching.patched(mod.modules()):
            result, _ = tracer.trace(mod, *inputs)
        result = _copies(result)
    traced = tracer.twin
    _renumber(traced)

    def run() -> Any:
        with state_kept(traced):
            return _copies(traced(*_copies(args), **_copies(kwargs)))

    if _checks["result"]:
        _check("the traced module", run, result)
    return traced
