"""The values in a traced module's graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit._tensor import Tensor
from tracejit.traced_module import patching

if TYPE_CHECKING:
    from tracejit.module.module import Module
    from tracejit.traced_module.expr import Expr
    from tracejit.traced_module.graph import InternalGraph


class Node:
    """A plain one is a size, or a number computed from sizes."""

    def __init__(self, expr: Expr, name: str, example: Any) -> None:
        self.expr = expr
        self._id = -1
        self._name = name
        self._example = example

    @property
    def top_graph(self) -> InternalGraph:
        """The graph that it is in."""
        return self.expr.top_graph

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if any(node.name == name and node is not self for node in self.top_graph.nodes(recursive=False)):
            raise AssertionError(f"the graph already has a node called {name!r}")
        self._name = name

    @property
    def users(self) -> list[Expr]:
        return [expr for expr in self.top_graph.exprs(recursive=False) if self in expr.inputs]

    def example(self) -> Any:
        """A value of its type, to run a new expression on."""
        return self._example

    def __repr__(self) -> str:
        return self._name


class TensorNode(Node):
    """Within `insert_exprs` it has a Tensor's operators and methods, but for `==` and `!=`."""

    def __init__(self, expr: Expr, name: str, example: Tensor) -> None:
        super().__init__(expr, name, None)
        self.shape = tuple(example.shape)
        self.dtype = example.dtype

    def example(self) -> Tensor:
        return Tensor(np.zeros(self.shape, self.dtype), self.dtype)


def _as_tensor_does(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: patching.require_tracer().call_method(name, args, kwargs)


for _name in set(patching.TENSOR_METHODS) - {"__eq__", "__ne__"}:
    setattr(TensorNode, _name, _as_tensor_does(_name))


class ModuleNode(Node):
    """Within `insert_exprs` it can be called, and gives nodes for the module's attributes."""

    @property
    def owner(self) -> Module:
        owner: Module = self.expr.module()
        return owner

    @property
    def module_type(self) -> type:
        return type(self.owner)

    def example(self) -> Module:
        return self.owner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or patching.current_tracer() is None:
            raise AttributeError(f"a ModuleNode has no attribute {name!r}")
        return patching.require_tracer().get_attribute(self, name)

    __call__ = _as_tensor_does("__call__")
