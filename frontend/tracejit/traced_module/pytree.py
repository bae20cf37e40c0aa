"""Nested arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tuples, lists, dicts and slices, with `function` of each leaf."""
    if isinstance(tree, list | tuple):
        items = [mapped(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update((key, mapped(function, item)) for key, item in tree.items())
        return copy
    if isinstance(tree, slice):
        return slice(*mapped(function, [tree.start, tree.stop, tree.step]))
    return function(tree)


def leaves(tree: Any, kind: Any = object) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return [leaf for leaf in found if isinstance(leaf, kind)]
