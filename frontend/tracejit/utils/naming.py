"""The scopes in a dumped graph's names: the modules that are being called."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.utils.members import members_in

if TYPE_CHECKING:
    from tracejit.module.module import Module


class _Naming(threading.local):
    def __init__(self) -> None:
        self.scopes: list[str] = []
        self.labels: dict[int, str] = {}
        """For each module and Tensor under the outermost module, the attribute that holds it."""


_naming = _Naming()


def _joined(*parts: str | None) -> str:
    return ".".join(filter(None, parts))


def _name_members(module: Module, path: str) -> None:
    # Not `module._members()`: guards would see that read every attribute, though only names depend on it.
    for key, member in members_in(vars(module)):
        if id(member) in _naming.labels:
            continue
        if isinstance(member, Tensor):
            _naming.labels[id(member)] = key
            _core.set_name(member, _joined(path, member.name or key), False)
        else:
            _naming.labels[id(member)] = member._attribute or key
            _name_members(member, _joined(path, member.name or member._attribute or key))


def call_in_scope(module: Module, name: str | None, call: Callable[..., Any], *arguments: Any) -> Any:
    outer = _naming.scopes[-1] if _naming.scopes else ""
    scope = _joined(outer, name or _naming.labels.get(id(module)) or module._attribute)
    if id(module) not in _naming.labels:
        _name_members(module, scope)
    _naming.scopes.append(scope)
    _core.set_scope(scope)
    try:
        return call(*arguments)
    finally:
        _core.set_scope(outer)
        _naming.scopes.pop()
        if not _naming.scopes:
            _naming.labels.clear()


def call_as_outermost(call: Callable[[], Any]) -> Any:
    """Its modules and weights get the names that they have when no other module calls it."""
    outer = _naming.scopes, _naming.labels
    _naming.scopes, _naming.labels = [], {}
    try:
        return call()
    finally:
        _naming.scopes, _naming.labels = outer
        _core.set_scope(_naming.scopes[-1] if _naming.scopes else "")


class AutoNaming:
    @staticmethod
    def clear() -> None:
        """Does nothing, since no name outlives the call that it is recorded in."""
