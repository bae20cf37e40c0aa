"""How PyTorch's tensors, dtypes and devices become tracejit's."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tracejit import _core
from tracejit._tensor import Tensor

_DTYPES = {
    getattr(torch, name): name
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()
}
_SAME_STREAM = -1  # DLPack's word for a consumer that needs no waiting.


def dtype_of(dtype: torch.dtype) -> np.dtype[Any]:
    return _core.dtype(_DTYPES[dtype])


def device_of(tensor: torch.Tensor) -> str:
    return f"gpu{tensor.device.index}" if tensor.is_cuda else "cpu0"


def obstacle(tensor: torch.Tensor) -> str:
    """Why no Tensor can stand for it, if so."""
    if tensor.dtype not in _DTYPES:
        return f"on {tensor.dtype}"
    if tensor.device.type not in ("cpu", "cuda") or (tensor.is_cuda and torch.version.hip):
        return f"on the device {tensor.device}"
    if tensor.layout != torch.strided:
        return f"on a tensor with the layout {tensor.layout}"
    return f"on over {_core.max_rank} axes" if tensor.ndim > _core.max_rank else ""


# Capsules, since the `__dlpack__` protocol costs more than a small model takes. The caller sees to the streams.
def share(tensor: torch.Tensor) -> Tensor:
    return _core.import_capsule(torch._C._to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor))


def give(tensor: Tensor) -> torch.Tensor:
    return torch._C._from_dlpack(_core.export_capsule(tensor, _SAME_STREAM, False))


def copy_of(tensor: torch.Tensor) -> Tensor:
    """In memory that tracejit owns, so that work on it can be done once."""
    shared = share(tensor)
    return _core.move_to(shared, _core.device_of(shared))


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the longest stride on, or None if the elements are not known to fill their storage just once."""
    if not statically_known_true(tensor.storage_offset() == 0):
        return None
    if torch._prims_common.is_contiguous_or_false(tensor):
        return list(range(tensor.ndim))
    units = [axis for axis, size in enumerate(tensor.shape) if statically_known_true(size == 1)]
    order: list[int] = []
    stride = 1
    while others := [axis for axis in range(tensor.ndim) if axis not in units + order]:
        axis = next((axis for axis in others if statically_known_true(tensor.stride(axis) == stride)), None)
        if axis is None:
            return None
        order.insert(0, axis)
        stride *= tensor.shape[axis]
    return units + order
