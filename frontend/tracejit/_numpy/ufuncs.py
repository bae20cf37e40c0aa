"""Lowerings of ufuncs. The extension module has those that are one primitive."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._numpy.functions import LOWERINGS

# Each takes and gives Tensors of the dtypes that NumPy would use.
_FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.tan: F.tan,
    np.arcsin: F.asin,
    np.arccos: F.acos,
    np.arctan: F.atan,
    np.sinh: F.sinh,
    np.cosh: F.cosh,
    np.arcsinh: F.asinh,
    np.arccosh: F.acosh,
    np.arctanh: F.atanh,
    np.log2: F.log2,
    np.log10: F.log10,
    np.logaddexp: F.logaddexp,
    np.hypot: F.hypot,
    np.square: F.square,
    np.sign: F.sign,
    np.isnan: F.isnan,
    np.isinf: F.isinf,
    np.isfinite: F.isfinite,
    np.fabs: F.abs,
    np.float_power: F.pow,
    np.positive: F.copy,
    np.conjugate: F.copy,
    np.exp2: lambda x: F.pow(2, x),
    np.reciprocal: lambda x: 1 / x if x.dtype.kind == "f" else _unsupported(),
    np.signbit: lambda x: F.copysign(1, x) < 0,
    np.fmax: lambda x, y: F.where((x >= y) | (y != y), x, y),
    np.fmin: lambda x, y: F.where((x <= y) | (y != y), x, y),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.floor: F.floor,
    np.ceil: F.ceil,
    np.trunc: F.trunc,
}

_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def _unsupported() -> Any:
    raise _core.NoLowering


def _loop_type(operand: Any) -> Any:
    """As `resolve_dtypes` takes it: a Python number's class, or else a dtype."""
    if isinstance(operand, np.ndarray | np.generic):
        return operand.dtype
    if isinstance(operand, int | float):
        return np.dtype(bool) if isinstance(operand, bool) else operand.__class__
    raise _core.NoLowering


def lower(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """`options` has no `out`."""
    if method == "reduce" and ufunc in _REDUCTIONS:
        return LOWERINGS[_REDUCTIONS[ufunc]](*inputs, **{"axis": 0, **options})
    if options or method != "__call__" or getattr(np, ufunc.__name__, None) is not ufunc:
        raise _core.NoLowering
    if ufunc not in _FORMULAS:
        return _core.apply_ufunc(ufunc.__name__, tuple(inputs))
    *dtypes, result = ufunc.resolve_dtypes((*map(_loop_type, inputs), None))
    value = _FORMULAS[ufunc](*map(_core.cast, inputs, dtypes))
    return _core.stand_in_for(_core.cast(value, result), True)
