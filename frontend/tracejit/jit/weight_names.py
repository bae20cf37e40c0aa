"""The names by which a refit knows a file's weights: the keys of the state dict that they come from."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.module.module import Module


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _named_modules(function: Any) -> dict[str, Module]:
    """The module that the function is or belongs to, or else those that its code names."""
    owner = function.__self__ if isinstance(function, MethodType) else function
    if isinstance(owner, Module):
        return {"": owner}
    if isinstance(function, functools.partial):
        return _named_modules(function.func)
    if not isinstance(function, FunctionType):
        return _named_modules(function.__wrapped__) if hasattr(function, "__wrapped__") else {}
    values = {name: function.__globals__.get(name) for name in _global_names(function.__code__)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            values[name] = cell.cell_contents
    return {name: value for name, value in values.items() if isinstance(value, Module)}


def _tensors_of(function: Any, source: object) -> dict[str, Tensor]:
    if isinstance(source, Mapping):
        if wrong := [name for name, value in source.items() if not (name and isinstance(value, Tensor))]:
            raise TypeError(f"refittable needs a name and a Tensor in each item, and {wrong[0]!r} is not that")
        return dict(source)
    modules = {"": source} if isinstance(source, Module) else _named_modules(function)
    inner = {id(each) for module in modules.values() for each in module.modules() if each is not module}
    outermost = {name: module for name, module in modules.items() if id(module) not in inner}
    tensors: dict[str, Tensor] = {}
    for name, module in outermost.items():
        module.state_dict(tensors, f"{name}." if len(outermost) > 1 else "", keep_var=True)
    return tensors


def names_for_refit(call: _core.Dump, function: Any, source: object) -> tuple[list[str], dict[str, str]]:
    """A name for each weight, which may be empty; and for each further name of a tied weight, its first."""
    found = call.names_for_refit(_tensors_of(function, source))
    counts = collections.Counter(name for names in found for name in names)
    if not counts:
        raise ValueError("no weight has a name to be refitted by: pass the module, or a dict of Tensors, as refittable")
    if (commonest := counts.most_common(1)[0])[1] > 1:
        raise ValueError(f"{commonest[1]} weights are named {commonest[0]!r}, so a refit could not tell them apart")
    return [names[0] if names else "" for names in found], {other: names[0] for names in found for other in names[1:]}
