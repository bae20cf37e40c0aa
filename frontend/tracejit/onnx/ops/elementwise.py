"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import kind_of, widened
from tracejit._tensor import Tensor
from tracejit.onnx import folding
from tracejit.onnx.table import op
from tracejit.onnx.values import Value, tensor

_LARGEST = float(np.finfo(np.float32).max)
_fmod = _core.elementwise["fmod"]


def _plain(name: str, function: Callable[..., Tensor]) -> None:
    op(name)(lambda *operands: function(*operands))


for (
    _name
) in """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Expm1 Floor Greater IsNaN Less Log Log1p
Mul Neg Sign Sin Sinh Sqrt Sub Tan Tanh Where""".split():
    _plain(_name, getattr(F, _name.lower()))
for _name in ("And", "Or", "Xor", "Not"):
    _plain(_name, getattr(F, f"logical_{_name.lower()}"))
_plain("GreaterOrEqual", F.greater_equal)
_plain("LessOrEqual", F.less_equal)
_plain("Round", _core.elementwise["rint"])
_plain("Reciprocal", lambda x: 1 / x)
_plain("Erf", lambda x: _core.cast(F.erf(x), x.dtype))
_plain("Max", lambda *operands: functools.reduce(F.maximum, operands))
_plain("Min", lambda *operands: functools.reduce(F.minimum, operands))
_plain("Sum", lambda *operands: functools.reduce(F.add, operands))
_plain("Mean", lambda *parts: _core.cast(functools.reduce(F.add, map(widened, parts)) / len(parts), parts[0].dtype))


@op("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    """Integers are rounded toward zero."""
    if a.dtype.kind == "i":
        return (a - _fmod(a, b)) // b
    return a // b if a.dtype.kind == "u" else _core.elementwise["quotient"](a, b)


@op("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if fmod or kind_of(a.dtype) != "f":
        return _fmod(a, b) if fmod else a % b
    rest = _fmod(a, b)
    return F.copysign(F.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest), b)


@op("Pow")
def power(base: Tensor, exponent: Tensor) -> Any:
    if kind_of(base.dtype) != "f" or exponent.dtype == np.float64:
        rounded = _core.cast(_core.cast(base, np.float64) ** _core.cast(exponent, np.float64), base.dtype)
        if base.dtype != np.int64 or kind_of(exponent.dtype) == "f":
            return rounded
        # A Tensor's power is a float. NumPy's is exact, and wraps alike with and without a sign.
        exact = np.power(*(_core.stand_in_for(_core.cast(x, np.uint64), False) for x in (base, exponent)))
        return F.where(exponent < 0, rounded, _core.cast(exact, base.dtype))
    wide = base if exponent.dtype == base.dtype else widened(base)
    return _core.cast(wide ** _core.cast(exponent, wide.dtype), base.dtype)


@op("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@op("Clip", since=11)
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """With reversed bounds, all is `max`."""
    x = x if min is None else F.maximum(x, min)
    return x if max is None else F.minimum(x, max)


@op("Clip")
def clip_6(x: Tensor, *, min: float = -_LARGEST, max: float = _LARGEST) -> Tensor:
    return clip(x, min, max)


@op("Cast")
def cast(x: Tensor, *, to: np.dtype[Any], saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The other attributes concern only 8-bit floats."""
    return _core.cast(x, to)


@op("CastLike", tensors=0)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    folded = None if type(x) is Tensor else folding.cast(x, like.dtype)
    return _core.cast(tensor(x), like.dtype) if folded is None else folded
