"""The table of ops. A lowering takes a node's inputs by position and its attributes by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

NEWEST_OPSET = 29
"""An op that a later opset has changed may mean something else, so the table does not serve it."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ALL = 1 << 30


class Lowering(NamedTuple):
    since: int
    function: Callable[..., Any]
    tensors: int
    """So many leading inputs arrive as Tensors, and the others as any `Value`."""
    moves: bool
    """It only moves the elements of its first input, in a way that works on an ndarray too."""
    parameters: frozenset[str]
    """The attributes that it knows. One called `outputs` gets the number of the node's outputs."""


_LOWERINGS: dict[str, list[Lowering]] = {}


def op(*names: str, since: int = 1, tensors: int = _ALL, moves: bool = False) -> Callable[[_Function], _Function]:
    """Serves the opsets from `since` up to the next entry's. An attribute that became an input is one parameter."""

    def register(function: _Function) -> _Function:
        code = function.__code__
        parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        assert not code.co_flags & inspect.CO_VARKEYWORDS, "an unknown attribute must be refused"
        for name in names:
            _LOWERINGS.setdefault(name, []).append(Lowering(since, function, tensors, moves, parameters))
            _LOWERINGS[name].sort(key=lambda lowering: -lowering.since)
        return function

    return register


def find(name: str, opset: int) -> Lowering | None:
    return next((lowering for lowering in _LOWERINGS.get(name, ()) if lowering.since <= opset), None)
