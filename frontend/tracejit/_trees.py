"""Nested tuples, lists and dicts of values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any


class _Leaf:
    def __repr__(self) -> str:
        return "*"


_LEAF = _Leaf()


class Tree:
    """A structure, taken apart. None holds no leaf."""

    def __init__(self, value: Any) -> None:
        self.leaves: list[Any] = []
        self._outline = self._take(value)

    def _take(self, value: Any) -> Any:
        if isinstance(value, tuple | list | dict):
            return _like(value, map(self._take, value.values() if isinstance(value, dict) else value))
        if value is None:
            return None
        self.leaves.append(value)
        return _LEAF

    def with_leaves(self, leaves: Iterable[Any]) -> Any:
        return _fill(self._outline, iter(leaves))

    def leaves_of(self, other: Any) -> list[Any] | None:
        """In the order of this tree's; None if the structures differ. Tuples and lists count as alike."""
        leaves: list[Any] = []
        return leaves if _match(self._outline, other, leaves) else None

    def __repr__(self) -> str:
        return repr(self._outline)


def _like(model: Any, items: Iterable[Any]) -> Any:
    if isinstance(model, dict):
        copy = model.copy()
        copy.update(zip(model, items, strict=True))
        return copy
    if hasattr(model, "_make"):
        return model._make(items)
    return list(items) if isinstance(model, list) else tuple(items)


def _fill(outline: Any, leaves: Iterator[Any]) -> Any:
    if outline is None or outline is _LEAF:
        return outline and next(leaves)
    return _like(
        outline, (_fill(item, leaves) for item in (outline.values() if isinstance(outline, dict) else outline))
    )


def _match(outline: Any, value: Any, leaves: list[Any]) -> bool:
    if isinstance(outline, dict):
        return (
            isinstance(value, dict)
            and outline.keys() == value.keys()
            and all(_match(item, value[key], leaves) for key, item in outline.items())
        )
    if isinstance(outline, tuple | list):
        return (
            isinstance(value, tuple | list)
            and len(outline) == len(value)
            and all(_match(*pair, leaves) for pair in zip(outline, value, strict=True))
        )
    if outline is None or value is None:
        return outline is value
    leaves.append(value)
    return not isinstance(value, tuple | list | dict)
