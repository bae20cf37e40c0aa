"""Shares a Tensor's memory with other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit.device import HOST

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

_CPU, _CUDA = 1, 2
_DEFAULT_STREAM = 1  # DLPack has no stream 0.


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _CUDA


def from_dlpack(array: Any) -> Tensor:
    """A Tensor that shares the memory of another library's array, and keeps its dtype."""
    if hasattr(array, "is_neg") and array.is_neg():  # PyTorch's pending negation, which its capsules drop.
        array = array.resolve_neg()
    stream = (_core.current_stream(1 + array.__dlpack_device__()[1]) or _DEFAULT_STREAM) if is_on_gpu(array) else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The protocol's way to find a producer from before version 1.
        capsule = array.__dlpack__(stream=stream)
    return _core.import_capsule(capsule)


def is_foreign(value: Any) -> bool:
    return not isinstance(value, np.ndarray | np.generic) and hasattr(value, "__dlpack__")


def view_of(array: Any) -> Any:
    """An ndarray that shares the memory, or a Tensor where NumPy cannot: on a GPU, and for bfloat16."""
    shared = from_dlpack(array)
    return shared if is_on_gpu(shared) or shared.dtype.kind == "V" else np.from_dlpack(shared)


def device_of(tensor: Tensor) -> tuple[int, int]:
    number = _core.device_of(tensor)
    return (_CPU, 0) if number == HOST else (_CUDA, number - 1)


def export(
    tensor: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Shares the memory. From then on an update that keeps the dtype and shape is written there."""
    own = device_of(tensor)
    wanted = own if dl_device is None else tuple(dl_device)
    if wanted != own and (copy is False or wanted != (_CPU, 0)):
        raise BufferError(f"the Tensor is on {tensor.device}, not on the DLPack device {wanted}; move it with `to`")
    if wanted != own:
        tensor = tensor.to("cpu0")
    elif copy:
        tensor = tensor.to(tensor.device)
    is_versioned = max_version is not None and max_version[0] >= 1
    return _core.export_capsule(tensor, stream or _DEFAULT_STREAM, is_versioned)
