"""A model's inputs and outputs, and the arguments that suit them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from tracejit import _core
from tracejit._dlpack import is_foreign, view_of
from tracejit._tensor import Tensor
from tracejit.jit import Dim
from tracejit.jit.files import Port
from tracejit.onnx.dtypes import dtype_of
from tracejit.onnx.errors import UnsupportedError

ANY_RANK = ("...",)
_UNNAMED = ("", "?", "*", "None", "-1")


def port_of(info: ValueInfoProto, sizes: Mapping[str, int | Dim]) -> Port:
    kind = info.type.WhichOneof("value")
    if kind not in ("tensor_type", None):
        raise UnsupportedError(f"an input or output of {kind.replace('_', ' ')}")
    described = info.type.tensor_type
    shape: list[int | str] = []
    for axis, dim in enumerate(described.shape.dim):
        name = f"{info.name}.{axis}" if dim.dim_param in _UNNAMED else dim.dim_param
        given = dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(name)
        shape.append(given if isinstance(given, int) else name)
    dtype: Any = dtype_of(described.elem_type) if described.elem_type else None
    return Port(info.name, dtype, tuple(shape) if described.HasField("shape") else ANY_RANK)


def show(dtype: Any, shape: Any) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def _mismatch(port: Port, array: Any) -> str:
    return f"the input {port.name!r} must be {show(port.dtype, port.shape)}, not {show(array.dtype, array.shape)}"


def as_argument(port: Port, value: Any) -> Any:
    """What a trace takes for an input of its graph."""
    if type(value) is not np.ndarray and not isinstance(value, Tensor) and not _core.is_traced(value):
        if is_foreign(value):
            value = view_of(value)
        elif isinstance(value, list | tuple) or type(value) in (bool, int, float):
            value = np.array(value, port.dtype)
        elif isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value)
        else:
            raise TypeError(f"the input {port.name!r} must be an array, not {type(value).__name__}")
    if value.dtype != (_core.dtype(value.dtype) if port.dtype is None else port.dtype):
        raise TypeError(_mismatch(port, value))
    if value.ndim != len(port.shape) and port.shape != ANY_RANK:
        raise _core.ShapeError(_mismatch(port, value))
    if type(value) is not np.ndarray:
        return value
    return Tensor(value) if value.dtype.kind == "V" else value if value.flags.aligned else value.copy()


def check_shape(port: Port, array: Tensor) -> None:
    if any(type(size) is int and size != found for size, found in zip(port.shape, array.shape, strict=False)):
        raise _core.ShapeError(_mismatch(port, array))
