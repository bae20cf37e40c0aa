"""Nested arguments and results, whose slices may hold traced values too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracejit._trees import Tree


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` of each leaf."""
    tree = Tree(value)
    return tree.with_leaves(
        slice(*mapped(function, [leaf.start, leaf.stop, leaf.step])) if isinstance(leaf, slice) else function(leaf)
        for leaf in tree.leaves
    )


def leaves(value: Any, kind: Any = object) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return [leaf for leaf in found if isinstance(leaf, kind)]
