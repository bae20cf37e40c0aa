"""The steps of a traced module's graph."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tracejit._core import TraceError
from tracejit._tensor import Tensor
from tracejit.module.module import Module
from tracejit.traced_module import patching
from tracejit.traced_module.node import ModuleNode, Node
from tracejit.traced_module.pytree import leaves, mapped

if TYPE_CHECKING:
    from tracejit.traced_module.graph import InternalGraph

VARIANT = "_variant"
"""The keyword by which a call picks another graph than the first, of a module that was called in several ways."""


class Expr:
    """`args` and `kwargs` have nodes in the place of traced values."""

    top_graph: InternalGraph

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._id = -1
        self.args = args
        self.kwargs = kwargs
        self.outputs: list[Node] = []
        self.places: list[int] = []
        """Where each output is among the leaves of the result."""
        self.leaf_count: int | None = None
        """Of a result whose parts the traced code took apart."""

    @property
    def inputs(self) -> list[Node]:
        return leaves((self.args, self.kwargs), Node)

    @property
    def graph(self) -> InternalGraph | None:
        """Of the traced module that it calls."""
        return None

    def replace_inputs(self, repl_dict: Mapping[Node, Node]) -> None:
        self.args, self.kwargs = substituted((self.args, self.kwargs), repl_dict)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def module(self) -> Any:
        """Its value, if that is a module."""
        return self.evaluate(*(node.owner for node in self.inputs if isinstance(node, ModuleNode)))

    def run(self, values: Mapping[Node, Any]) -> list[Any]:
        args, kwargs = substituted((self.args, self.kwargs), values)
        found = leaves(self.evaluate(*args, **kwargs))
        if self.leaf_count not in (None, len(found)):
            problem = f"had {self.leaf_count} parts when the module was traced, and now has {len(found)}"
            raise TraceError(f"`{self._text()}` {problem}")
        return [found[place] for place in self.places]

    def _text(self) -> str:
        raise NotImplementedError

    def _arguments_text(self, skipped: int = 0) -> str:
        return ", ".join([*map(repr, self.args[skipped:]), *(f"{key}={v!r}" for key, v in self.kwargs.items())])

    def statement(self) -> str:
        return f"{', '.join(map(repr, self.outputs))} = {self._text()}" if self.outputs else self._text()

    def __repr__(self) -> str:
        return f"%{self._id}:\t{self.statement()}"


def substituted(tree: Any, values: Mapping[Node, Any]) -> Any:
    return mapped(lambda leaf: values.get(leaf, leaf) if isinstance(leaf, Node) else leaf, tree)


class Input(Expr):
    def module(self) -> Any:
        return self.top_graph.module

    def _text(self) -> str:
        return "Input()"


class Constant(Expr):
    """A Tensor or a module from outside. If `forward` made it, each run gets its own copy."""

    def __init__(self, value: Tensor | Module, is_made_here: bool = False) -> None:
        super().__init__()
        self.value = value
        self._is_made_here = is_made_here

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self.value[...] if self._is_made_here and isinstance(self.value, Tensor) else self.value

    def _text(self) -> str:
        return f"Constant({type(self.value).__name__})"


class _Attribute:
    """Reads one attribute as `owner.name` does. With `getattr`, guards could not tell which attributes a graph uses,
    and `jit.trace` would have to interpret it on each call."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.read = types.FunctionType((lambda owner: owner.name).__code__.replace(co_names=(name,)), globals())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Attribute, (self.name,)


class GetAttr(Expr):
    """`name` is a dotted path, which may lead through lists and dicts."""

    def __init__(self, owner: Node, name: str) -> None:
        super().__init__(owner)
        self.name = name

    @property
    def name(self) -> str:
        return ".".join(step.name for step in self._steps)

    @name.setter
    def name(self, name: str) -> None:
        self._steps = [_Attribute(key) for key in name.split(".")]

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        (value,) = args
        for step in self._steps:
            if isinstance(value, list | tuple | dict):
                value = value[step.name] if isinstance(value, dict) else value[int(step.name)]
            else:
                value = step.read(value)
        return value

    def _text(self) -> str:
        return f"getattr({self.args[0]}, {self.name!r})"


class CallMethod(Expr):
    """Of `args[0]`. A module's is "__call__". One that changes a Tensor in place gives that Tensor."""

    def __init__(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._method = _Attribute(method)

    @property
    def method(self) -> str:
        return self._method.name

    @property
    def graph(self) -> InternalGraph | None:
        graphs = getattr(self.args[0].owner, "_graphs", ()) if isinstance(self.args[0], ModuleNode) else ()
        return graphs[self.kwargs.get(VARIANT, 0)] if graphs else None

    def evaluate(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._method.read(args[0])(*args[1:], **kwargs)
        return args[0] if self.method in patching.IN_PLACE_METHODS else result

    def _text(self) -> str:
        return f"{self.args[0]}{'' if self.method == '__call__' else '.' + self.method}({self._arguments_text(1)})"


class CallFunction(Expr):
    def __init__(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.func = patching.original(func)

    def evaluate(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def _text(self) -> str:
        return f"{self.func.__name__}({self._arguments_text()})"


class Apply(CallFunction):
    """Of an operator object."""

    @property
    def opdef(self) -> Any:
        return self.args[0]
