"""Makes `np.zeros` and its kin give stand-ins in a body that is being recorded.

They take no array, so NumPy has no protocol for them. While any thread records, the `numpy` module has a subclass whose
properties look at who is asking. The functions themselves stay as they are, as Numba and pickle know them by identity.
"""

from __future__ import annotations

import dis
import functools
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.functions import as_array, exact, expect, filled, stack
from tracejit._ops import DTypeLike

_REAL = dict(vars(np))
_ATTRIBUTE_LOADS = {dis.opmap["LOAD_ATTR"], dis.opmap.get("LOAD_METHOD")}
_NAME_SHIFT = 1 if sys.version_info >= (3, 12) else 0


def _zeros(shape: Any, dtype: DTypeLike = None) -> Any:
    return filled(shape, 0, np.dtype(dtype))


def _ones(shape: Any, dtype: DTypeLike = None) -> Any:
    return filled(shape, 1, np.dtype(dtype))


def _full(shape: Any, fill_value: Any, dtype: DTypeLike = None) -> Any:
    return filled(shape, fill_value, dtype)


def _arange(*bounds: Any, dtype: DTypeLike = None) -> Any:
    if (
        not (0 < len(bounds) <= 3 and all(bound.__class__ is int for bound in bounds))
        or np.dtype(dtype or int) != np.int64
    ):
        return _computed_by("arange")(*bounds, dtype=dtype)
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return as_array(_core.iota(-((start - stop) // step), np.int64) * step + start)


def _holds_traced(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_traced, value))
    return _core.is_traced(value) or isinstance(value, _core.SymIntBase)


def _array(object: Any, dtype: DTypeLike = None, *, copy: bool = True) -> Any:
    expect(copy)
    if not _holds_traced(object):
        expect(isinstance(object, list | tuple | int | float | np.ndarray))
        return _computed_by("array")(object, dtype)
    if isinstance(object, list | tuple):
        return stack([_array(item, dtype) for item in object])
    return as_array(exact(object, dtype))


def _asarray(a: Any, dtype: DTypeLike = None) -> Any:
    if isinstance(a, np.ndarray) and (dtype is None or a.dtype == dtype):
        expect(_core.is_traced(a))
        return a
    return _array(a, dtype)


def _asanyarray(a: Any, dtype: DTypeLike = None) -> Any:
    expect(_holds_traced(a))
    return _asarray(a, dtype)


def _ascontiguousarray(a: Any, dtype: DTypeLike = None) -> Any:
    expect(_core.is_traced(a) and a.ndim > 0)
    return _asarray(a, dtype) if _core.is_contiguous(a) else _array(a, dtype)


def _computed_by(name: str) -> Callable[..., Any]:
    """NumPy makes the array, and the graph takes it as a constant."""

    def lowering(*args: Any, **kwargs: Any) -> Any:
        expect(not any(map(_core.is_traced, (*args, *kwargs.values()))))
        real = _REAL[name](*(int(value) if isinstance(value, _core.SymIntBase) else value for value in args), **kwargs)
        try:
            return as_array(_core.cast(real, None)) if type(real) is np.ndarray and real.flags.c_contiguous else real
        except _core.NoLowering:
            return real

    return lowering


_LOWERINGS: dict[str, Callable[..., Any]] = {
    "zeros": _zeros,
    "empty": _zeros,
    "ones": _ones,
    "full": _full,
    "arange": _arange,
    "array": _array,
    "asarray": _asarray,
    "asanyarray": _asanyarray,
    "ascontiguousarray": _ascontiguousarray,
    **{name: _computed_by(name) for name in ("linspace", "logspace", "eye", "identity", "tri")},
}


def _capturing(name: str) -> property:
    real, lowering = _REAL[name], _LOWERINGS[name]

    @functools.wraps(real)
    def create(*args: Any, **kwargs: Any) -> Any:
        if _core.is_recording_numpy():
            try:
                return lowering(*args, **kwargs)
            except (_core.NoLowering, TypeError, OverflowError):
                pass
        return real(*args, **kwargs)

    def get(module: ModuleType) -> Any:
        current = vars(module)[name]
        if current is not real or not _core.is_recording_numpy():
            return current
        frame = sys._getframe(1)
        return create if _is_traced_code(frame.f_globals) and _is_loading(frame, name) else real

    return property(get, lambda module, value: vars(module).update({name: value}))


def _is_loading(frame: FrameType, name: str) -> bool:
    """Whether the frame itself asks for this attribute. Compiled code has no frame, and must get real arrays."""
    code = frame.f_code
    operation, argument = code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if operation not in _ATTRIBUTE_LOADS or name not in code.co_names:
        return False
    return code.co_names.index(name) % (256 >> _NAME_SHIFT) == argument >> _NAME_SHIFT


def _is_traced_code(namespace: dict[str, Any]) -> bool:
    """Installed packages get real arrays, as their C parts need them, unless the body is in that package."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in ("numpy", "tracejit"):
        return False
    return "/lib/python" not in str(namespace.get("__file__")) or package in _body_packages


_CapturingModule = type("module", (ModuleType,), {"__slots__": (), **{name: _capturing(name) for name in _LOWERINGS}})

_lock = threading.Lock()
_body_packages: list[str] = []
"""The top-level package of each body that is running."""


def begin_capture(package: str) -> None:
    with _lock:
        _body_packages.append(package)
        if type(np) is ModuleType:
            np.__class__ = _CapturingModule


def end_capture(package: str) -> None:
    with _lock:
        _body_packages.remove(package)
        if not _body_packages and type(np) is _CapturingModule:
            np.__class__ = ModuleType
