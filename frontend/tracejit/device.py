"""Devices. There is one, the CPU, and all of MegEngine's names for a CPU stand for it."""

from __future__ import annotations

import functools
import re
from typing import Any, TypeAlias

from tracejit import _core

__all__ = ["CompNode", "get_default_device", "get_device_count", "is_cuda_available", "set_default_device"]

_NAME = re.compile(r"(cpu|xpu|multithread)(x|\d+)?(:\w+)?")


class CompNode:
    """A device, by a name such as "xpux" or "cpu0". Two are equal if they are the same hardware."""

    __slots__ = ("logical_name",)
    _is_opaque = True
    logical_name: str

    def __new__(cls, name: Device = None) -> CompNode:
        return _named(_default if name is None else str(name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompNode) or (isinstance(other, str) and _NAME.fullmatch(other) is not None)

    def __hash__(self) -> int:
        return hash(CompNode)

    def __str__(self) -> str:
        return self.logical_name

    def __repr__(self) -> str:
        return f"CompNode({self.logical_name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CompNode, (self.logical_name,)


Device: TypeAlias = CompNode | str | None
_default = "xpux"


@functools.cache
def _named(name: str) -> CompNode:
    """One object for each name, since a cached op knows its arguments by their identity."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"{_core.current_line()}: there is no device {name!r}: tracejit runs on the CPU")
    device = object.__new__(CompNode)
    device.logical_name = name
    return device


def check_device(device: Device) -> None:
    if device is not None:
        _named(str(device))


def get_default_device() -> str:
    return _default


def set_default_device(device: Device = "xpux") -> None:
    global _default
    _default = CompNode(device).logical_name


def get_device_count(device_type: str) -> int:
    """Of "cpu", "gpu" or "xpu", which is the best kind that there is."""
    return int(_NAME.fullmatch(device_type) is not None)


def is_cuda_available() -> bool:
    return False
