"""A traced module's graph, and the ways to search and edit it."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tracejit import functional
from tracejit._tensor import Tensor
from tracejit.module.module import Module
from tracejit.traced_module import patching
from tracejit.traced_module.expr import CallFunction, CallMethod, Constant, Expr, GetAttr, Input, substituted
from tracejit.traced_module.node import ModuleNode, Node, TensorNode
from tracejit.traced_module.pytree import leaves, mapped
from tracejit.traced_module.tracer import Editor, state_kept

_IN_PLACE_OPS = (functional.scatter, functional.batch_norm, functional.sync_batch_norm)

_Item = TypeVar("_Item", Expr, Node)


class Found(list[_Item]):
    """The result of a search."""

    def as_list(self) -> list[_Item]:
        return list(self)

    def as_dict(self) -> dict[int, _Item]:
        return {item._id: item for item in self}

    def as_count(self) -> int:
        return len(self)

    def as_unique(self) -> _Item:
        if len(self) != 1:
            raise ValueError(f"expected one match, but there are {len(self)}")
        return self[0]


def _ids(given: int | Sequence[int] | None) -> Callable[[int], bool]:
    return lambda number: given is None or number in (given if isinstance(given, Sequence) else [given])


class InternalGraph:
    """One call of `forward`. Its first input is the module."""

    def __init__(self, name: str, module: Module) -> None:
        self.name = name
        self._exprs: list[Expr] = []
        self.module = module
        self.top_graph: InternalGraph | None = None
        """The graph that calls it."""
        self._names: set[str] = set()
        self.inputs: list[Node] = []
        self.parameters: list[str] = []
        """Those of `forward` that may be given by position or by name."""
        self.arguments: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})
        """What a call must look like, with nodes for the inputs."""
        self.result: Any = None

    @property
    def outputs(self) -> list[Node]:
        """The nodes in its result."""
        return leaves(self.result, Node)

    def new_node(self, expr: Expr, name: str, example: Any) -> Node:
        """A node that `expr` computes, like `example`. A number is added to a name that is taken."""
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        self._names.add(name := next(each for each in names if each not in self._names))
        expr.top_graph = self
        if isinstance(example, Module):
            expr.outputs.append(ModuleNode(expr, name, None))
        else:
            expr.outputs.append((TensorNode if isinstance(example, Tensor) else Node)(expr, name, example))
        return expr.outputs[-1]

    def new_input(self, name: str, example: Any) -> Node:
        """Appends an input that is like `example`."""
        self.inputs.append(self.new_node(Input(), name, example))
        return self.inputs[-1]

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        named = dict(**dict(zip(self.parameters, args, strict=False)), **kwargs)
        return tuple(args[len(self.parameters) :]), dict(sorted(named.items()))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Node, Any] | None:
        """The inputs' values, or None if a call with these arguments was not traced."""
        given, wanted = self._by_name(args, kwargs), self._by_name(*self.arguments)
        if mapped(lambda _: 0, given) != mapped(lambda _: 0, wanted):
            return None
        values: dict[Node, Any] = {}
        for leaf, value in zip(leaves(wanted), leaves(given), strict=True):
            if isinstance(leaf, Node):
                if values.setdefault(leaf, value) is not value:
                    return None
            elif type(leaf) is not type(value) or leaf != value:
                return None
        return {node: Tensor(value) if isinstance(value, np.ndarray) else value for node, value in values.items()}

    def interpret(self, module: Module, values: dict[Node, Any]) -> Any:
        """Runs the graph for `module`. `values` has those of the inputs, and gets all others."""
        values[self.inputs[0]] = module
        for expr in self._exprs:
            values.update(zip(expr.outputs, expr.run(values), strict=True))
        return substituted(self.result, values)

    def _graphs(self) -> list[InternalGraph]:
        """Itself and all that it calls, each once."""
        called = (graph for expr in self._exprs if expr.graph for graph in expr.graph._graphs())
        return list(dict.fromkeys([self, *called]))

    def exprs(self, recursive: bool = True) -> Found[Expr]:
        """In the order that they run in. `recursive` takes in the graphs that it calls."""
        found: dict[Expr, None] = {}
        for expr in self._exprs:
            found[expr] = None
            found.update(dict.fromkeys(expr.graph.exprs() if recursive and expr.graph else ()))
        return Found(found)

    def nodes(self, recursive: bool = True) -> Found[Node]:
        """The inputs, and then what each expression gives; if `recursive`, also in submodules."""
        inputs = [node for graph in (self._graphs() if recursive else [self]) for node in graph.inputs]
        return Found([*inputs, *(node for expr in self.exprs(recursive) for node in expr.outputs)])

    def get_function_by_type(self, func: Callable[..., Any] | None = None, recursive: bool = True) -> Found[Expr]:
        """The calls of this function, or of any."""
        wanted = patching.original(func)
        return Found(e for e in self.exprs(recursive) if isinstance(e, CallFunction) and wanted in (None, e.func))

    def get_method_by_type(self, method: str | None = None, recursive: bool = True) -> Found[Expr]:
        """The calls of the method with this name, or of any."""
        return Found(e for e in self.exprs(recursive) if isinstance(e, CallMethod) and method in (None, e.method))

    def get_expr_by_id(self, expr_id: int | Sequence[int] | None = None, recursive: bool = True) -> Found[Expr]:
        """The expressions with this id, or these."""
        return Found(expr for expr in self.exprs(recursive) if _ids(expr_id)(expr._id))

    def get_node_by_id(self, node_id: int | Sequence[int] | None = None, recursive: bool = True) -> Found[Node]:
        """The nodes with this id, or these."""
        return Found(node for node in self.nodes(recursive) if _ids(node_id)(node._id))

    def get_module_by_type(self, module_cls: type, recursive: bool = True) -> Found[Node]:
        """The nodes of the modules of this class."""
        return Found(n for n in self.nodes(recursive) if isinstance(n, ModuleNode) and isinstance(n.owner, module_cls))

    def get_node_by_name(self, name: str = "*", ignorecase: bool = True, recursive: bool = True) -> Found[Node]:
        """`name` may have wildcards, and may begin with the name of the node's graph and an underscore."""

        def matches(text: str) -> bool:
            return fnmatch.fnmatchcase(*((text.lower(), name.lower()) if ignorecase else (text, name)))

        return Found(n for n in self.nodes(recursive) if matches(n.name) or matches(f"{n.top_graph.name}_{n.name}"))

    def number(self) -> None:
        """Gives an id to each expression and node that has none, in the whole traced module."""
        if self.top_graph:
            return self.top_graph.number()
        nodes = self.nodes()
        exprs = list(dict.fromkeys([*(node.expr for node in nodes if isinstance(node.expr, Input)), *self.exprs()]))
        groups: tuple[Sequence[Expr | Node], ...] = nodes, exprs
        for items in groups:
            fresh = itertools.count(max(item._id for item in items) + 1)
            for item in items:
                item._id = next(fresh) if item._id < 0 else item._id
        return None

    @contextlib.contextmanager
    def insert_exprs(self, expr: Expr | None = None) -> Iterator[None]:
        """Within it, ops and modules take this graph's nodes and give new ones. Each new expression comes after `expr`,
        or else as early as it can."""
        with state_kept(self.module), patching.patched([]), patching.using(Editor(self, expr)):
            yield
        self.number()

    def insert(self, expr: Expr, after: Iterable[Expr]) -> None:
        """Puts `expr` right behind the last of `after`."""
        earlier = set(after)
        places = [place for place, other in enumerate(self._exprs) if other in earlier]
        self._exprs.insert(max(places, default=-1) + 1, expr)

    def _check_own(self, nodes: Iterable[Node]) -> None:
        if foreign := [node for node in nodes if node.top_graph is not self]:
            raise ValueError(f"{foreign} are not in the graph {self.name}")

    def replace_node(self, repl_dict: Mapping[Node, Node]) -> None:
        """Each use of a key that comes after its replacement is made uses that."""
        self._check_own([*repl_dict, *repl_dict.values()])
        for old, new in repl_dict.items():
            for expr in self._exprs[self._exprs.index(new.expr) + 1 if new.expr in self._exprs else 0 :]:
                expr.replace_inputs({old: new})
        self.result = substituted(self.result, repl_dict)

    def _check_outermost(self) -> None:
        if self.top_graph:
            raise ValueError(f"the graph {self.name} is called by another, which relies on its inputs and outputs")

    def reset_outputs(self, outputs: Any) -> None:
        """Of the outermost graph."""
        self._check_outermost()
        self._check_own(leaves(outputs, Node))
        self.result = outputs

    def add_output_node(self, node: Node) -> None:
        """The result becomes a pair of the former one and this."""
        self.reset_outputs((self.result, node))

    def add_input_node(self, shape: Sequence[int], dtype: Any = "float32", name: str = "args") -> Node:
        """A further positional argument, of the outermost graph."""
        self._check_outermost()
        node = self.new_input(name, Tensor(np.zeros(shape, dtype), dtype))
        self.parameters = self.parameters[: len(self.arguments[0])]
        self.arguments = (*self.arguments[0], node), self.arguments[1]
        self.number()
        return node

    def compile(self, keeps_calls: bool = False) -> None:
        """Drops the expressions that no output needs, but for checks and for changes to inputs and attributes."""
        outside: set[Node] = set(self.inputs)
        for expr in self._exprs:
            if isinstance(expr, GetAttr | Constant) or (_is_in_place(expr) and outside.intersection(expr.inputs)):
                outside.update(expr.outputs)
        needed, kept = set(self.outputs), []
        for expr in reversed(self._exprs):
            is_call = isinstance(expr, CallMethod) and isinstance(expr.args[0], ModuleNode)
            has_effect = not expr.outputs or (_is_in_place(expr) and outside.intersection(expr.inputs))
            if has_effect or (keeps_calls and is_call) or needed.intersection(expr.outputs):
                needed.update(expr.inputs)
                kept.append(expr)
        self._exprs = kept[::-1]

    def __repr__(self) -> str:
        lines = [*map(repr, self._exprs), f"return {', '.join(map(repr, self.outputs))}"]
        return f"{self.name}.Graph ({', '.join(map(repr, self.inputs))}) {{\n\t" + "\n\t".join(lines) + "\n}"


def _is_in_place(expr: Expr) -> bool:
    if isinstance(expr, CallFunction):
        return expr.func in _IN_PLACE_OPS
    return isinstance(expr, CallMethod) and expr.method in patching.IN_PLACE_METHODS
