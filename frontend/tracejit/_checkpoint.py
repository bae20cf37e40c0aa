"""The format of checkpoints: a safetensors file, whose metadata tells how its arrays nest. See docs/format.md."""

from __future__ import annotations

import base64
import collections
import json
import math
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tracejit import _core
from tracejit._tensor import Parameter, Tensor
from tracejit.device import Device

_VERSION = 1
_KEY = "tracejit"
_RESERVED = "__metadata__"
_LENGTH = struct.Struct("<Q")

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"dict": dict, "OrderedDict": collections.OrderedDict}
_TENSORS = {"Tensor": Tensor, "Parameter": Parameter}


class NotPlainError(TypeError):
    """Only a pickle could hold the value."""


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._nodes: dict[int, Any] = {}
        self._open: set[int] = set()

    def describe(self, value: Any, path: tuple[str, ...]) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is complex:
            return {"complex": [self.describe(part, path) for part in (value.real, value.imag)]}
        if kind is bytes:
            return {"bytes": base64.b64encode(value).decode()}
        if kind in (np.ndarray, Tensor, Parameter) or isinstance(value, np.generic):
            if id(value) not in self._nodes:
                self._nodes[id(value)] = self._describe_array(value, path)
            return self._nodes[id(value)]
        if id(value) in self._open:
            raise _not_plain(path, "a container that holds itself")
        self._open.add(id(value))
        node = self._describe_container(value, path)
        self._open.remove(id(value))
        return node

    def _describe_container(self, value: Any, path: tuple[str, ...]) -> Any:
        kind = type(value)
        if kind in _MAPPINGS.values():
            pairs = [[self.describe(key, path), self.describe(item, (*path, str(key)))] for key, item in value.items()]
            return {kind.__name__: pairs}
        if kind in _SEQUENCES.values():
            return {kind.__name__: [self.describe(item, (*path, str(place))) for place, item in enumerate(value)]}
        raise _not_plain(path, f"a {kind.__qualname__}")

    def _describe_array(self, value: Any, path: tuple[str, ...]) -> Any:
        array = np.asarray(value)
        if array.dtype.name not in (*_DTYPES.values(), "complex128"):
            raise _not_plain(path, f"an array of {array.dtype}")
        name = ".".join(path).encode(errors="replace").decode() or "value"
        while name in self.arrays or name == _RESERVED:
            name += "_"
        kind = "scalar" if isinstance(value, np.generic) else type(value).__name__
        node: dict[str, Any] = {"key": name}
        if array.dtype.name == "complex128":  # safetensors has no such type.
            array, node["pairs"] = np.stack([array.real, array.imag], -1), True
        if isinstance(value, Tensor):
            node |= {"device": str(value.device), "name": value.name}
        self.arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        return {kind: node}


def _not_plain(path: tuple[str, ...], what: str) -> NotPlainError:
    return NotPlainError(
        f"save: {'.'.join(path) or 'the object'} is {what}, and a checkpoint holds only arrays, plain values and their "
        "containers. Save a state_dict(), or write a pickle with allow_pickle=True"
    )


def encode(value: Any) -> bytes:
    writer = _Writer()
    outline = {"version": _VERSION, "value": writer.describe(value, ())}
    return safetensors.numpy.save(writer.arrays, {_KEY: json.dumps(outline, separators=(",", ":"))})


class _Reader:
    def __init__(self, arrays: dict[str, NDArray[Any]], relocate: Callable[[str], Device]) -> None:
        self._arrays = arrays
        self._relocate = relocate
        self._made: dict[str, Any] = {}

    def build(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self.build(key), self.build(item)) for key, item in content)
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self.build, content))
        if kind == "float":
            return float(content)
        if kind == "complex":
            return complex(*map(self.build, content))
        if kind == "bytes":
            return base64.b64decode(content)
        if content["key"] not in self._made:
            self._made[content["key"]] = self._build_array(kind, content)
        return self._made[content["key"]]

    def _build_array(self, kind: str, content: dict[str, Any]) -> Any:
        array = self._arrays.pop(content["key"])
        if content.get("pairs"):
            array = array.view(np.complex128)[..., 0]
        if kind in ("ndarray", "scalar"):
            return array if kind == "ndarray" else array[()]
        return _TENSORS[kind](array, array.dtype, self._relocate(content["device"]), name=content["name"])


def _as_array(name: str, entry: dict[str, Any]) -> NDArray[Any]:
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"load: {name} has the dtype {entry['dtype']}, which tracejit lacks")
    return np.frombuffer(entry["data"], _core.dtype(_DTYPES[entry["dtype"]])).reshape(entry["shape"])


def decode(file: BinaryIO, relocate: Callable[[str], Device]) -> Any:
    """Another program's safetensors file gives a dict of ndarrays."""
    contents = file.read()
    try:
        entries = safetensors.deserialize(contents)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"load: the checkpoint is truncated or damaged: {error}") from None
    arrays = {name: _as_array(name, entry) for name, entry in entries}
    # The library gives metadata only for a path.
    header = json.loads(contents[_LENGTH.size : _LENGTH.size + _LENGTH.unpack_from(contents)[0]])
    if (text := (header.get(_RESERVED) or {}).get(_KEY)) is None:
        return dict(sorted(arrays.items()))
    try:
        outline = json.loads(text)
        if outline["version"] > _VERSION:
            raise ValueError(f"load: the checkpoint is newer than this release: version {outline['version']}")
        return _Reader(arrays, relocate).build(outline["value"])
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"load: the checkpoint's metadata is damaged: {error!r}") from error
