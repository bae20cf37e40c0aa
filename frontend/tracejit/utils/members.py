"""Finds the Tensors and submodules among a module's attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracejit._tensor import Tensor

_Order = Callable[[Any], Any]


def _leaves(key: str, value: Any, in_order: _Order) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor) or hasattr(type(value), "_call_with_hooks"):
        yield key, value
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _leaves(f"{key}.{place}", item, in_order)
    elif isinstance(value, dict):
        for name in in_order(value):
            for leaf in _leaves(f"{key}.{name}", value[name], in_order):
                if not isinstance(name, str):
                    raise TypeError(f"the dict {key!r} holds a Tensor or a module, so it needs str keys, not {name!r}")
                yield leaf


def members_in(attributes: Mapping[str, Any], in_order: _Order = list) -> Iterator[tuple[str, Any]]:
    """With their dotted paths through lists, tuples and dicts."""
    for key in in_order(attributes):
        yield from _leaves(key, attributes[key], in_order)
