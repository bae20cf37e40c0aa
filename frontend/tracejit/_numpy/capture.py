"""Makes `np.zeros` and its kin give stand-ins in a body that is being recorded.

They take no array, so NumPy has no protocol for them. While any thread records, the `numpy` module has a subclass whose
properties look at who is asking. The functions themselves stay as they are, as Numba and pickle know them by identity.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._locks import fork_safe_lock
from tracejit._numpy import creation
from tracejit._numpy.lowering import LEFT_TO_NUMPY
from tracejit._usage import Use, is_loading, use_of_attribute


class _Subscriptable:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, key: Any) -> Any:
        return self._function(key)


def _capturing(name: str, lowering: Callable[..., Any], only_for: Use | None = None) -> property:
    real = creation.REAL[name]
    plain = real.__getitem__ if only_for == "subscript" else real

    def create(*args: Any, **kwargs: Any) -> Any:
        if _core.is_recording_numpy():
            try:
                return lowering(*args, **kwargs)
            except LEFT_TO_NUMPY:
                pass
        return plain(*args, **kwargs)

    replacement = (
        _Subscriptable(create) if only_for == "subscript" else create if only_for else functools.wraps(real)(create)
    )

    def get(module: ModuleType) -> Any:
        current = vars(module)[name]
        if current is not real or not _core.is_recording_numpy():
            return current
        frame = sys._getframe(1)
        must_be_real = frame.f_code.co_name == "__array__"  # NumPy takes nothing else from that method.
        if must_be_real or not _is_traced_code(frame.f_globals) or not is_loading(frame, name):
            return real
        return replacement if only_for is None or use_of_attribute(frame) == only_for else real

    return property(get, lambda module, value: vars(module).update({name: value}))


def _is_traced_code(namespace: dict[str, Any]) -> bool:
    """Installed packages get real arrays, as their C parts need them, unless the body is in that package."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in ("numpy", "tracejit"):
        return False
    return "/lib/python" not in str(namespace.get("__file__")) or package in _body_packages


_CapturingModule = type(
    "module",
    (ModuleType,),
    {
        "__slots__": (),
        **{name: _capturing(name, lowering) for name, lowering in creation.FUNCTIONS.items()},
        **{name: _capturing(name, lowering, "call") for name, lowering in creation.CLASSES.items()},
        **{name: _capturing(name, lowering, "subscript") for name, lowering in creation.SUBSCRIPTS.items()},
    },
)

_lock = fork_safe_lock()
_body_packages: list[str] = []
"""The top-level package of each body that is running."""


def begin_capture(package: str) -> None:
    with _lock:
        _body_packages.append(package)
        if type(np) is ModuleType:
            np.__class__ = _CapturingModule
            _core.watch_subscripts(True)


def end_capture(package: str) -> None:
    with _lock:
        _body_packages.remove(package)
        if not _body_packages and type(np) is _CapturingModule:
            np.__class__ = ModuleType
            _core.watch_subscripts(False)
