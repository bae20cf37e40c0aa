"""Handles for a module's hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class HookHandler:
    """Adds a hook to the dict that an attribute of `owner` holds. The dict is replaced and never changed, so a hook may
    remove itself, and modules without hooks can share one."""

    def __init__(self, owner: object, attribute: str, hook: Callable[..., Any]) -> None:
        hooks = getattr(owner, attribute)
        self._owner: object = owner
        self._attribute = attribute
        self._key = max(hooks, default=0) + 1
        setattr(owner, attribute, {**hooks, self._key: hook})

    def remove(self) -> None:
        if self._owner is not None:
            hooks = getattr(self._owner, self._attribute)
            setattr(self._owner, self._attribute, {key: hook for key, hook in hooks.items() if key != self._key})
            self._owner = None
