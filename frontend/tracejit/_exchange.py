"""Records the calls of libtracejit_collectives.so. Only for use in a composite."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._groups import BACKEND_VARIABLE, LIBRARY, Group
from tracejit._ops import check_option, kind_of, shape_error
from tracejit.device import HOST
from tracejit.functional.elemwise import isnan, select
from tracejit.functional.tensor import stack

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

Type: TypeAlias = tuple[Sequence[int], np.dtype[Any]]
"""A shape and a dtype."""

_SYMBOL = "tj_collective"
_HEADER: Type = (2 + _core.max_rank,), np.dtype(np.int64)
"""A dtype, a rank and sizes."""


def exchange(
    kind: str, group: Group, sent: Tensor | None, received: Type | None, device: int = HOST, reduction: str = "sum"
) -> Any:
    """Gives what is received, or None. That is on the device of what is sent, and without that on `device`."""
    _ = group.rank  # It raises for a rank outside the group.
    if group.size == 1:
        return None if sent is None else sent[...]
    device = device if sent is None else _core.device_of(sent)
    backend = os.environ.get(BACKEND_VARIABLE) or "nccl"
    check_option(BACKEND_VARIABLE, backend, ("nccl", "mpi"))
    # The data's device decides, and not the graph's: another rank's graph may have nothing on a GPU.
    target = (LIBRARY.encode(), _SYMBOL, _SYMBOL if device != HOST and backend == "nccl" else "")
    attributes: dict[str, Any] = {"kind": kind, "ranks": list(group.ranks), "reduction": reduction}
    inputs, outputs = [] if sent is None else [sent], [] if received is None else [received]
    return next(iter(_core.custom_call(target, inputs, outputs, attributes, False, device)), None)


def reduce(kind: str, group: Group, sent: Tensor, shape: Sequence[int] | None, reduction: str = "sum") -> Any:
    """The same for a reduction. It widens the types that MPI or NCCL lacks, and keeps the NaNs that they may lose."""
    dtype = sent.dtype
    if dtype.kind == ("b" if reduction == "sum" else "c"):
        raise TypeError(f"{_core.current_line()}: a {reduction} over ranks does not take {dtype}")
    if dtype.itemsize == 2:
        sent = _core.cast(sent, np.float32 if kind_of(dtype) == "f" else np.int32)
    if reduction == "sum" or kind_of(dtype) != "f":
        result = exchange(kind, group, sent, None if shape is None else (shape, sent.dtype), reduction=reduction)
    else:
        flags = _core.cast(isnan(sent), sent.dtype) * (1 if reduction == "max" else -1)
        both = stack([select(isnan(sent), 0, sent), flags])
        both = exchange(kind, group, both, (both.shape, both.dtype), reduction=reduction)
        result = select(both[1] != 0, np.nan, both[0])
    return None if result is None else _core.cast(result, dtype)


def part_shape(op: str, shape: Sequence[int], axis: int, group: Group) -> list[int]:
    """Of each rank's equal part."""
    sizes, axis = list(shape), _core.normalize_axis(axis, len(shape))
    if sizes[axis] % group.size:
        raise shape_error(op, f"axis {axis} of {tuple(shape)} does not make {group.size} equal parts")
    sizes[axis] //= group.size
    return sizes


def _header_of(shape: Sequence[int], dtype: np.dtype[Any]) -> Tensor:
    fields = [_core.dtype_number(dtype), len(shape), *shape]
    places = _core.iota(_HEADER[0][0], np.int64)
    header = places * 0
    for place, field in enumerate(fields):
        header = select(places == place, _core.convert(field, np.int64), header)
    return header


def send_type(kind: str, group: Group, sent: Tensor) -> None:
    """Tells the ranks that receive a "broadcast" or a "send" what they will get."""
    exchange(kind, group, _header_of(sent.shape, sent.dtype), _HEADER if kind == "broadcast" else None)


def receive_type(kind: str, group: Group) -> Tensor:
    """The other end of that, for `read_type` or `check_type`."""
    header: Tensor = exchange(kind, group, None, _HEADER)
    return header


def read_type(header: Tensor) -> Type:
    """A host read, so for use outside a composite."""
    number, rank, *sizes = _core.copy_to_numpy(header, "a shape comes from another rank").tolist()
    return tuple(sizes[:rank]), _core.numbered_dtype(number)


def check_type(op: str, header: Tensor, expected: Type) -> None:
    problem = f"{op}: another rank sends a shape or a dtype that this one does not expect"
    _core.require_none(header != _header_of(*expected), problem)
