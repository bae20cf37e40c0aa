"""Checkpoints. One is a pickle, so the names that it calls here must keep their places and their arguments."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from collections.abc import Callable
from typing import Any, BinaryIO

from tracejit.device import CompNode, Device, relocation
from tracejit.jit import files

__all__ = ["load", "save"]

_VERSION = 1
_PROTOCOL = 4


def check_version(version: int) -> None:
    if version > _VERSION:
        raise ValueError(f"the checkpoint is newer than this release: its version is {version}, not {_VERSION}")


def open_checkpoint(checked: None, contents: Any) -> Any:
    return contents


class _Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def save(obj: Any, f: files.File, pickle_module: Any = pickle, pickle_protocol: int = _PROTOCOL) -> None:
    """Writes any picklable object, such as a state dict or a module. If that fails, a file at the path stays whole."""
    if 0 <= pickle_protocol < 2:
        raise ValueError("save needs pickle protocol 2 or later, by whose first byte `load` knows a checkpoint")
    checkpoint = _Call(open_checkpoint, _Call(check_version, _VERSION), obj)
    if not isinstance(f, str | os.PathLike):
        pickle_module.dump(checkpoint, f, pickle_protocol)
        return
    if os.path.exists(f) and not os.path.isfile(f):  # A pipe or a device must not be replaced.
        with open(f, "wb") as file:
            pickle_module.dump(checkpoint, file, pickle_protocol)
        return
    path = os.path.realpath(f)
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            pickle_module.dump(checkpoint, file, pickle_protocol)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def _is_checkpoint(file: BinaryIO) -> bool:
    start = file.tell()
    first = file.read(1)
    file.seek(start)
    return first == pickle.PROTO


def _as_relocation(map_location: Any) -> Callable[[str], Device]:
    if map_location is None or callable(map_location):
        return map_location or str
    if isinstance(map_location, dict):
        moves = {CompNode(source): CompNode(target) for source, target in map_location.items()}
        return lambda saved: moves.get(CompNode(saved), saved)
    target = CompNode(map_location)
    return lambda _: target


def load(f: files.File, map_location: Any = None, pickle_module: Any = pickle) -> Any:
    """Loads the graph that `dump` wrote, or the object that `save` or `pickle` did. Both kinds of file can run code:
    trust one as you would a shared library.

    A Tensor goes to the device that it was on, or where `map_location` says: a device, or a dict or a function from one
    device to another."""
    relocate = _as_relocation(map_location)

    def unpickle(file: BinaryIO) -> Any:
        token = relocation.set(relocate)
        try:
            return pickle_module.load(file)
        finally:
            relocation.reset(token)

    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            return unpickle(file) if _is_checkpoint(file) else files.load(f)
    f = f if f.seekable() else io.BytesIO(f.read())
    return unpickle(f) if _is_checkpoint(f) else files.load(f)
