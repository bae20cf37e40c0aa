"""PyTorch rewrites a graph's writes for the way that its first arguments overlap, and does not check later ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch


def _sharing(arguments: Sequence[Any]) -> list[list[tuple[object, ...]]]:
    """For each storage that has several tensors, which arguments they are and where they lie."""
    groups: dict[int, list[tuple[int, torch.Tensor]]] = {}
    for place, argument in enumerate(arguments):
        if isinstance(argument, torch.Tensor) and torch._C._has_storage(argument):
            groups.setdefault(torch._C._storage_address(argument), []).append((place, argument))
    return [
        [(place, tensor.storage_offset(), tensor.shape, tensor.stride()) for place, tensor in group]
        for group in groups.values()
        if len(group) > 1
    ]


def checking_overlap(
    compiled: Callable[..., Any], examples: Sequence[Any], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """Calls `compiled` if the arguments share memory just as the examples do, and else `otherwise`."""
    expected = _sharing(examples)
    return lambda *arguments: (compiled if _sharing(arguments) == expected else otherwise)(*arguments)
