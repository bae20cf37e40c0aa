"""Reads a model and its weights. Protobuf would copy each weight three times, so it never sees the large ones."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import ModelProto, SparseTensorProto, TensorProto, numpy_helper

from tracejit.onnx.dtypes import dtype_of
from tracejit.onnx.errors import ModelError

Source: TypeAlias = str | os.PathLike[str] | bytes | BinaryIO | ModelProto

_VARINT, _DELIMITED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}
_LEAST_SKIPPED_BYTES = 1 << 14


def _varint(data: mmap.mmap, place: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[place]) & 0x80 and shift < 64:
        value |= (byte & 0x7F) << shift
        place, shift = place + 1, shift + 7
    return value | byte << shift, place + 1


def _fields(data: mmap.mmap, place: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number if it is delimited, and where the field starts, its value starts, and it ends."""
    while (start := place) < end:
        key, place = _varint(data, place)
        kind, length = key & 7, 0
        if kind in _FIXED_WIDTHS:
            length = _FIXED_WIDTHS[kind]
        elif kind == _DELIMITED:
            length, place = _varint(data, place)
        elif kind == _VARINT:
            _, place = _varint(data, place)
        else:
            raise DecodeError
        if place + length > end:
            raise DecodeError
        yield key >> 3 if kind == _DELIMITED else 0, start, place, place + length
        place += length


def _take_out(data: mmap.mmap, start: int, end: int, number: int) -> tuple[bytes, list[tuple[int, int]]]:
    """A message without one field, and where that field's values are."""
    kept, spans = [], []
    for found, first, value, last in _fields(data, start, end):
        if found == number:
            kept.append(data[start:first])
            spans.append((value, last))
            start = last
    return b"".join([*kept, data[start:end]]), spans


def _parse_file(path: Path) -> ModelProto:
    """A large initializer becomes external data, in the model's own file."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        rest, graphs = _take_out(data, 0, len(data), ModelProto.GRAPH_FIELD_NUMBER)
        model: ModelProto = ModelProto.FromString(rest)
        for graph in graphs:
            rest, initializers = _take_out(data, *graph, model.graph.INITIALIZER_FIELD_NUMBER)
            model.graph.MergeFromString(rest)
            for start, end in initializers:
                tensor = model.graph.initializer.add()
                if end - start < _LEAST_SKIPPED_BYTES:
                    tensor.MergeFromString(data[start:end])
                    continue
                rest, contents = _take_out(data, start, end, TensorProto.RAW_DATA_FIELD_NUMBER)
                tensor.MergeFromString(rest)
                for first, last in contents[-1:]:
                    tensor.data_location = TensorProto.EXTERNAL
                    for key, value in (("location", path.name), ("offset", first), ("length", last - first)):
                        tensor.external_data.add(key=key, value=str(value))
    return model


def read_model(source: Source) -> tuple[ModelProto, Path | None]:
    """Also gives the path, if the source is one."""
    path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
    if not (path or isinstance(source, ModelProto | bytes) or hasattr(source, "read")):
        raise TypeError(f"a model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}")
    try:
        if isinstance(source, ModelProto):
            model = source
        elif path:
            model = _parse_file(path) if path.stat().st_size else ModelProto.FromString(path.read_bytes())
        else:
            model = ModelProto.FromString(source if isinstance(source, bytes) else source.read())  # type: ignore[union-attr]
    except (DecodeError, IndexError):
        raise ModelError(f"{path or 'the data'} is not an ONNX model, or is cut short") from None
    if not model.graph.output:
        raise ModelError(f"{path or 'the data'} is not an ONNX model: it has no graph with an output")
    return model, path


def _read_external(tensor: TensorProto, folder: Path | None) -> NDArray[Any]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, dtype, count = entries.get("location", ""), dtype_of(tensor.data_type), math.prod(tensor.dims)
    whose = f"the weight {tensor.name!r}"
    if folder is None:
        raise ModelError(f"{whose} is in the file {location!r}, so load the model by its path")
    # Links are followed: a download cache is made of them.
    if os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] in (os.curdir, os.pardir):
        raise ModelError(f"{whose} is in {location!r}, which is not a file in the model's folder")
    path, offset, needed = folder / location, int(entries.get("offset", 0)), count * dtype.itemsize
    if not path.is_file():
        raise FileNotFoundError(f"{whose} is in {path}, which does not exist")
    held = min(path.stat().st_size - offset, int(entries.get("length", needed)))
    if offset < 0 or not 0 <= needed <= held:
        raise ModelError(f"{whose} needs {needed} bytes at offset {offset} of {path}, and has {max(held, 0)}")
    return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)


def read_array(tensor: TensorProto | SparseTensorProto, folder: Path | None) -> NDArray[Any]:
    if isinstance(tensor, SparseTensorProto):
        values, places = read_array(tensor.values, folder), read_array(tensor.indices, folder)
        dense = np.zeros(tensor.dims, values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        return dense
    if tensor.data_location == TensorProto.EXTERNAL:
        return _read_external(tensor, folder)
    dtype_of(tensor.data_type)
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise ModelError(f"the data of the weight {tensor.name!r} does not fit its shape: {error}") from None
