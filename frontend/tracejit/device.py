"""Devices: the CPU, for which all of MegEngine's names for a CPU stand, and CUDA's GPUs."""

from __future__ import annotations

import contextvars
import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from tracejit import _core

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["CompNode", "get_default_device", "get_device_count", "is_cuda_available", "set_default_device"]

HOST = 0
_CPU_NAME = re.compile(r"(cpu|xpu|multithread)(x|\d+)?(:\w+)?")
_GPU_NAME = re.compile(r"gpu(?:x|(\d{1,4}))?(?::\w+)?|cuda(?::(\d{1,4}))?")


def _number_in(name: str) -> int | None:
    if gpu := _GPU_NAME.fullmatch(name):
        return 1 + int(gpu[1] or gpu[2] or 0)
    return HOST if _CPU_NAME.fullmatch(name) else None


class CompNode:
    """A device, by a name such as "cpu0", "gpu1", "cuda" or "cuda:1". Two are equal if they are the same hardware."""

    __slots__ = ("logical_name", "number")
    _is_opaque = True
    logical_name: str
    number: int
    """As in the C API: 0 for the host, and n + 1 for GPU n."""

    def __new__(cls, name: Device = None) -> CompNode:
        return _named(_default if name is None else str(name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompNode | str) and _number_in(str(other)) == self.number

    def __hash__(self) -> int:
        return self.number

    def __str__(self) -> str:
        return self.logical_name

    def __repr__(self) -> str:
        return f"CompNode({self.logical_name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CompNode, (self.logical_name,)


Device: TypeAlias = CompNode | str | None
_default = "xpux"

relocation: contextvars.ContextVar[Callable[[str], Device]] = contextvars.ContextVar("relocation", default=str)
"""Where a Tensor goes when it is unpickled, given where it was."""


@functools.cache
def _named(name: str) -> CompNode:
    """One object for each name, since a cached op knows its arguments by their identity."""
    if (number := _number_in(name)) is None:
        raise ValueError(f'{_core.current_line()}: there is no device {name!r}; write "cpu0", "gpu0" or "cuda:0"')
    device = object.__new__(CompNode)
    device.logical_name, device.number = name, number
    return device


def numbered(number: int) -> CompNode:
    return _named("xpux" if number == HOST else f"gpu{number - 1}")


def for_new_tensor(device: Device) -> CompNode | None:
    """`device`, or else a GPU that is the default. What an op makes for itself ignores the default."""
    if device is not None:
        return CompNode(device)
    return None if (number := _core.implied_device()) == HOST else numbered(number)


def place(tensor: Tensor, device: Device) -> Tensor:
    """With None, it stays where it is."""
    return tensor if device is None else _core.move_to(tensor, CompNode(device).number)


def get_default_device() -> str:
    """The device that new Tensors go to."""
    return _default


def set_default_device(device: Device = "xpux") -> None:
    """Where new Tensors are made."""
    global _default
    chosen = CompNode(device)
    _core.set_default_device(chosen.number)
    _default = chosen.logical_name


def get_device_count(device_type: str) -> int:
    """Of "cpu" or "gpu"."""
    number = _number_in(device_type)
    return 0 if number is None else 1 if number == HOST else _core.gpu_count()


def is_cuda_available() -> bool:
    """Whether the driver has a GPU."""
    return _core.gpu_count() > 0
