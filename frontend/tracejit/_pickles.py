"""Reads pickles, MegEngine's among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, BinaryIO, ClassVar

import numpy as np

from tracejit._tensor import Parameter, Tensor
from tracejit.device import Device, relocation


class _MegEngineTensor:
    """MegEngine pickles a Tensor as a call of `__new__` with its data, dtype and device. Ours ignores those."""

    kind: ClassVar[type[Tensor]] = Tensor

    def __new__(cls, data: Any, dtype: Any = None, device: str = "xpux") -> Any:
        return Tensor._restore(cls.kind, np.asarray(data, dtype), device)


class _MegEngineParameter(_MegEngineTensor):
    kind = Parameter


_TENSOR_CLASSES = {"Tensor": _MegEngineTensor, "Parameter": _MegEngineParameter}


def unpickle(file: BinaryIO, pickle_module: Any, relocate: Callable[[str], Device]) -> Any:
    class Unpickler(pickle_module.Unpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            package, dot, rest = module.partition(".")
            if package != "megengine":
                return super().find_class(module, name)
            return _TENSOR_CLASSES.get(name) or super().find_class(f"tracejit{dot}{rest}", name)

    token = relocation.set(relocate)
    try:
        return Unpickler(file).load()
    finally:
        relocation.reset(token)
