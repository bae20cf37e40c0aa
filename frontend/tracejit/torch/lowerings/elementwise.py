"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.table import Site, cast, lowers, promoted, working_dtype
from tracejit.torch.nodes import example
from tracejit.torch.tensors import dtype_of

_op = _core.elementwise

for _name in """abs acos acosh asin asinh atan atan2 atanh cos cosh erf exp expm1 hypot log log10 log1p log2 logaddexp
    maximum minimum neg relu sigmoid silu sin sinh sqrt tan tanh""".split():
    lowers(_name, promotes=True)(getattr(F, _name))

_FORMULAS: dict[str, Callable[..., Any]] = {
    "copysign.Tensor copysign.Scalar": F.copysign,
    "prims::fma": lambda a, b, c: a * b + c,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / F.sqrt(x),
    "exp2": lambda x: F.pow(2, x),
    "sign": lambda x: F.where(F.isnan(x), False, F.sign(x)),
    "hardsigmoid": F.hsigmoid,
    "hardswish": F.hswish,
    "leaky_relu": F.leaky_relu,
    "fmax": lambda a, b: F.where(F.isnan(a) | (b > a), b, a),
    "fmin": lambda a, b: F.where(F.isnan(a) | (b < a), b, a),
    "bitwise_not": lambda x: ~x if x.dtype.kind == "b" else _op["integer_xor"](x, promoted(-1, x.dtype)),
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor __lshift__.Scalar": F.left_shift,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor __rshift__.Scalar": F.right_shift,
}
for _names, _function in _FORMULAS.items():
    lowers(_names, promotes=True)(_function)

lowers("isnan")(F.isnan)
lowers("isinf")(F.isinf)


def _is_integer(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype.kind in "biu"


def _rounding(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: x if _is_integer(x) else function(x)


for _name, _function in {"floor": F.floor, "ceil": F.ceil, "trunc": F.trunc, "round": _op["rint"]}.items():
    lowers(_name, promotes=True)(_rounding(_function))


def _comparison(function: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def compare(site: Site, a: Tensor, b: Any) -> Tensor:
        first, second = map(example, site.node.args)
        if isinstance(second, torch.types.py_sym_types):
            second = second.node.pytype()  # Only the kind of a number counts.
        dtype = dtype_of(torch.result_type(first, second))
        return function(cast(a, dtype), cast(b, dtype) if isinstance(b, Tensor) else promoted(b, dtype))

    return compare


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"{_name}.Tensor {_name}.Scalar", takes_site=True)(_comparison(getattr(operator, _name)))

for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    lowers(_name, promotes=True)(getattr(F, _name))


def _bitwise(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda a, b: _op[name if a.dtype.kind == "b" else f"integer_{name}"](a, b)


for _name in ("and", "or", "xor"):
    lowers(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar", promotes=True)(_bitwise(_name))


def scaled(x: Any, factor: Any) -> Any:
    return x if type(factor) in (bool, int, float) and factor == 1 else x * factor


lowers("add.Tensor add.Scalar", promotes=True)(lambda a, b, alpha=1: F.add(a, scaled(b, alpha)))
lowers("sub.Tensor sub.Scalar", promotes=True)(lambda a, b, alpha=1: F.sub(a, scaled(b, alpha)))


def _factor(value: Any, dtype: np.dtype[Any]) -> Any:
    """A second operand without axes counts as a number here: it is not rounded to 16 bits first."""
    return promoted(value, working_dtype(dtype) if isinstance(value, Tensor) and value.ndim == 0 else dtype)


@lowers("mul.Tensor mul.Scalar", takes_site=True)
def _multiply(site: Site, a: Any, b: Any) -> Tensor:
    return F.mul(promoted(a, site.dtype), _factor(b, site.dtype))


def _check_divisor(a: Any, b: Any) -> None:
    """tracejit's integers give 0 where PyTorch's raise."""
    if (_is_integer(a) or _is_integer(b)) and (isinstance(b, Tensor) or b == 0):
        F.assert_(F.not_equal(b, 0), "ZeroDivisionError")


@lowers("fmod.Tensor fmod.Scalar", promotes=True)
def _fmod(a: Tensor, b: Any) -> Tensor:
    _check_divisor(a, b)
    return _op["fmod"](a, b)


@lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", promotes=True)
def _remainder(a: Any, b: Any) -> Tensor:
    _check_divisor(a, b)
    rest = F.mod(a, b)
    return rest if _is_integer(rest) else F.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@lowers("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor", takes_site=True)
def _divide(site: Site, a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
    a, b = promoted(a, site.dtype), _factor(b, site.dtype)
    if rounding_mode == "floor":
        _check_divisor(a, b)
        return F.floor_div(a, b)
    if rounding_mode == "trunc":
        return F.floor_div(a - _fmod(a, b), b) if _is_integer(a) else F.trunc(_op["quotient"](a, b))
    return _op["quotient"](a, b)


def _is_small_count(exponent: Any) -> bool:
    return type(exponent) in (int, float) and exponent in (1, 2, 3, 4)


def _unless_float_power(node: Node) -> str:
    return "" if example(node).is_floating_point() or _is_small_count(node.args[1]) else "on integers"


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", promotes=True, unless=_unless_float_power)
def _power(base: Any, exponent: Any) -> Any:
    if _is_small_count(exponent):
        return functools.reduce(operator.mul, [base] * int(exponent))
    if type(exponent) is float and abs(exponent) == 0.5:
        return F.sqrt(base) if exponent > 0 else 1 / F.sqrt(base)
    return F.pow(base, exponent)


def _bound(bound: Any, dtype: np.dtype[Any]) -> Any:
    """One beyond the integers' range does not wrap."""
    if type(bound) is int and dtype.kind in "iu":
        bound = min(max(bound, np.iinfo(dtype).min), np.iinfo(dtype).max)
    return promoted(bound, dtype)


@lowers("clamp clamp.Tensor", takes_site=True)
def _clamp(site: Site, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = promoted(x, site.dtype)
    x = x if min is None else F.maximum(x, _bound(min, site.dtype))
    return x if max is None else F.minimum(x, _bound(max, site.dtype))


lowers("hardtanh", takes_site=True)(lambda site, x, min_val=-1, max_val=1: _clamp(site, x, min_val, max_val))


@lowers("where.self", takes_site=True)
def _where(site: Site, condition: Tensor, a: Tensor, b: Tensor) -> Any:
    return F.where(cast(condition, np.dtype(bool)), cast(a, site.dtype), cast(b, site.dtype))


@lowers("gelu", promotes=True)
def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return F.gelu(x)
    return 0.5 * x * (1 + F.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@lowers("elu", promotes=True)
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scaled(F.where(x > 0, x, scaled(F.expm1(scaled(x, input_scale)), alpha)), scale)
