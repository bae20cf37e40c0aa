"""The table of lowerings, and what is done around each of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tracejit import _core
from tracejit._ops import kind_of
from tracejit._sizes import Symbolic
from tracejit._tensor import Tensor
from tracejit.device import place
from tracejit.torch import tensors
from tracejit.torch.nodes import example, is_arithmetic, tensors_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Site:
    """A node that is being lowered, with the values of those before it."""

    node: Node
    values: Mapping[Node, Any]

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the first result."""
        return tensors.dtype_of(tensors_of(self.node)[0].dtype)

    @property
    def device(self) -> str:
        return tensors.device_of(tensors_of(self.node)[0])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    promotes: bool
    takes_site: bool
    unless: Callable[[Node], str] | None


LOWERINGS: dict[Any, Lowering] = {}


def _find(name: str) -> Any:
    namespace, _, name = name.rpartition("::")
    found = operator.attrgetter(name)(getattr(torch.ops, namespace or "aten"))
    return found if "." in name else found.default


def lowers(
    *ops: Any, promotes: bool = False, takes_site: bool = False, unless: Callable[[Node], str] | None = None
) -> Callable[[_Function], _Function]:
    """Registers a function that takes an op's arguments, with Tensors for tensors. Its results are cast to the op's.

    A string names ops, such as "relu add.Tensor prims::iota". With `promotes`, operands come in the dtype that PyTorch
    computes the result in. With `takes_site`, a `Site` comes first. `unless` describes a use that cannot be lowered.
    """

    def register(function: _Function) -> _Function:
        for op in ops:
            for target in map(_find, op.split()) if isinstance(op, str) else [op]:
                LOWERINGS[target] = Lowering(function, promotes, takes_site, unless)
        return function

    return register


def obstacle(node: Node) -> str:
    """The op, and what about this use of it has no lowering. Empty if it has one."""
    if is_arithmetic(node):
        return ""
    if node.target is operator.getitem:
        return obstacle(node.args[0])
    if (lowering := LOWERINGS.get(node.target)) is None:
        return str(node.target) if isinstance(node.target, torch._ops.OpOverload) else node.target.__name__
    reason = next(filter(None, map(tensors.obstacle, tensors_of(node, *node.all_input_nodes))), "")
    reason = reason or (lowering.unless(node) if lowering.unless else "")
    return reason and f"{node.target} {reason}"


def cast(value: Any, dtype: np.dtype[Any]) -> Tensor:
    return value if isinstance(value, Tensor) and value.dtype == dtype else _core.cast(value, dtype)


def is_empty(x: Tensor) -> bool:
    """Whatever the symbolic sizes are."""
    return any(type(size) is int and size == 0 for size in x.shape)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """As in PyTorch, an op on 16-bit floats works in float32, and rounds once."""
    return np.dtype(np.float32) if kind_of(dtype) == "f" and dtype.itemsize == 2 else dtype


def promoted(value: Any, dtype: np.dtype[Any]) -> Any:
    """An operand of an op that gives `dtype`. A number stays one, but wraps as it does in PyTorch."""
    if isinstance(value, Tensor):
        return cast(cast(value, dtype), working_dtype(dtype))
    if isinstance(value, Symbolic) and isinstance(value, int) and dtype.kind in "iu":
        return cast(cast(value, np.dtype(np.int64)), dtype)
    return np.array(value).astype(dtype).item() if type(value) in (bool, int) and dtype.kind in "biu" else value


def _conformed(value: Any, expected: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_conformed(*pair) for pair in zip(value, expected, strict=True)]
    if value is None or not isinstance(expected, torch.Tensor):
        return value
    value, device = cast(value, tensors.dtype_of(expected.dtype)), tensors.device_of(expected)
    return value if value.device == device else place(value, device)


def lower(site: Site) -> Any:
    """Records a node that has no `obstacle`."""
    node = site.node
    args, kwargs = map_arg((node.args, node.kwargs), site.values.__getitem__)
    if (lowering := LOWERINGS.get(node.target)) is None:
        return node.target(*args, **kwargs)  # One of Python's operators.
    if lowering.promotes:
        dtype = site.dtype
        args = [promoted(value, dtype) for value in args]
        kwargs = {name: promoted(value, dtype) for name, value in kwargs.items()}
    if lowering.takes_site:
        args = [site, *args]
    return _conformed(lowering.function(*args, **kwargs), example(node))
