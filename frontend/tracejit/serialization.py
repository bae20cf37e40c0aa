"""`save` and `load`. The formats are imported on first use."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from collections.abc import Callable
from typing import Any, BinaryIO

from tracejit._atomic import write_atomically
from tracejit.device import CompNode, Device
from tracejit.jit import files

__all__ = ["load", "save"]

_HEAD_BYTES = 9


def save(
    obj: Any, f: files.File, pickle_module: Any = pickle, pickle_protocol: int = 4, *, allow_pickle: bool = False
) -> None:
    """Writes arrays, Tensors and plain values, in any nest of containers, as safetensors. If that fails, a file at the
    path stays whole. With `allow_pickle`, an object that holds anything else, such as a module, is pickled instead."""
    from tracejit import _checkpoint

    if 0 <= pickle_protocol < 2:
        raise ValueError("save needs pickle protocol 2 or later, by whose first byte `load` knows a pickle")
    try:
        contents = _checkpoint.encode(obj)
    except _checkpoint.NotPlainError:
        if not allow_pickle:
            raise
        contents = pickle_module.dumps(obj, pickle_protocol)
    if isinstance(f, str | os.PathLike):
        write_atomically(f, contents)
    else:
        f.write(contents)


def _as_relocation(map_location: Any) -> Callable[[str], Device]:
    if map_location is None or callable(map_location):
        return map_location or str
    if isinstance(map_location, dict):
        moves = {CompNode(source): CompNode(target) for source, target in map_location.items()}
        return lambda saved: moves.get(CompNode(saved), saved)
    target = CompNode(map_location)
    return lambda _: target


def load(
    f: files.File,
    map_location: Any = None,
    pickle_module: Any = pickle,
    *,
    allow_pickle: bool = False,
    target: str | None = None,
    verify: bool = False,
) -> Any:
    """Loads a checkpoint, any other safetensors file, the graph that `dump` wrote, or with `allow_pickle` a pickle.
    A pickle runs code as it loads, and a graph when it is called: trust those as you would a shared library.

    A Tensor goes to the device that it was on, or where `map_location` says: a device, or a dict or a function from one
    device to another. `target` and `verify` are for a graph: see `tracejit.jit.load`."""
    relocate = _as_relocation(map_location)
    is_path = isinstance(f, str | os.PathLike)
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as opened:
        file: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())
        start, head = file.tell(), file.read(_HEAD_BYTES)
        file.seek(start)
        if head[_HEAD_BYTES - 2 :] == b"\0{":  # The end of a header's length, and the start of its JSON.
            from tracejit import _checkpoint

            return _checkpoint.decode(file, relocate)
        if not head.startswith(pickle.PROTO):
            return files.load(f if is_path and file is opened else file, target=target, verify=verify)
        if not allow_pickle:
            raise ValueError(
                "load: the file is a pickle, which can run any code; if you trust it, pass allow_pickle=True"
            )
        from tracejit import _pickles

        return _pickles.unpickle(file, pickle_module, relocate)
