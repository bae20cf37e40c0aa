"""Questions about the nodes of a functional ATen graph."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


def example(node: Any) -> Any:
    """The fake tensor or symbolic number that a node gives. Any other argument stands for itself."""
    return node.meta.get("val") if isinstance(node, Node) else node


def tensors_of(*nodes: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves([example(node) for node in nodes]) if isinstance(leaf, torch.Tensor)]


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)


def base_of(node: Node) -> Node:
    """The node whose storage a view looks at."""
    return base_of(node.args[0]) if is_view(node) else node


def is_arithmetic(node: Node) -> bool:
    """Whether it computes a number from sizes and other numbers."""
    if node.op != "call_function" or not isinstance(example(node), (*torch.types.py_sym_types, int, float)):
        return False
    return node.target in (aten.sym_size.int, aten.sym_numel.default) or not tensors_of(*node.all_input_nodes)


def uses_result(node: Node, index: int) -> bool:
    """Of an op with several."""
    return any(user.args[1] == index and user.users for user in node.users if user.target is operator.getitem)
