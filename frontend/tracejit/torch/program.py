"""Turns a run of ATen nodes into a traced function."""

from __future__ import annotations

import functools
import inspect
import os
import re
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node

from tracejit.jit import Dim
from tracejit.torch.lowerings import Site, lower
from tracejit.torch.nodes import example

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


@functools.lru_cache(maxsize=4096)
def _caller_at(stack: str) -> Callable[..., Any]:
    """An op's line, in errors and in `explain()`, is that of its nearest caller outside tracejit. This is such a
    caller, and claims the innermost line of the model's own code."""
    frames = _FRAME.findall(stack) or [("<PyTorch graph>", 1)]
    file, line = next((frame for frame in reversed(frames) if not frame[0].startswith(_TORCH_FOLDER)), frames[-1])
    code = (lambda function, argument: function(argument)).__code__
    return types.FunctionType(code.replace(co_filename=file, co_firstlineno=int(line)), {})


def record(nodes: Iterable[Node], values: dict[Node, Any]) -> None:
    """Adds each node's value to those of its inputs."""
    for node in nodes:
        try:
            values[node] = _caller_at(node.stack_trace or "")(lower, Site(node, values))
        except Exception as error:
            error.add_note(f"While lowering {node.format_node()}")
            raise


def symbolic_axes(node: Node) -> dict[int, torch.SymInt]:
    value = example(node)
    sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else ()
    return {axis: size for axis, size in sizes if isinstance(size, torch.SymInt) and not size.node.expr.is_number}


def dim_of(size: torch.SymInt, name: str) -> Dim:
    """With the bounds that PyTorch has assumed."""
    bounds = size.node.shape_env.bound_sympy(size.node.expr)
    least, most = (
        int(bound) if bound.is_Integer and bound < 1 << 62 else None for bound in (bounds.lower, bounds.upper)
    )
    return Dim(name, min=max(least or 0, 0), max=most)


def with_parameters(names: Sequence[str], function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Gives a function of `*args` the names by which `dynamic_axes` finds its arguments."""
    parameters = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in names]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__name__ = function.__qualname__ = name
    return function
