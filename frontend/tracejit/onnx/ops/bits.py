"""Ops on the bits of numbers."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import check_option, kind_of
from tracejit._tensor import Tensor
from tracejit.onnx.errors import ModelError, UnsupportedError
from tracejit.onnx.table import op

_xor = _core.elementwise["integer_xor"]
_finfo: Any = ml_dtypes.finfo


@op("BitwiseXor")
def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    return _xor(a, b)


@op("BitwiseAnd")
def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    """A sum less the exclusive or is twice the conjunction. The lowest bit goes apart, so the highest fits."""
    high_a, high_b = a >> 1, b >> 1
    return high_a + high_b - _xor(high_a, high_b) + (a - (high_a << 1)) * (b - (high_b << 1))


@op("BitwiseOr")
def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    return a + b - bitwise_and(a, b)


@op("BitwiseNot")
def bitwise_not(x: Tensor) -> Tensor:
    return -x - 1


@op("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    check_option("direction", direction, ("LEFT", "RIGHT"))
    return x << count if direction == "LEFT" else x >> count


def _power_of_two(exponent: Tensor) -> Tensor:
    return 2.0 ** _core.cast(exponent, np.float64)


def _bits_of_float(x: Tensor) -> Tensor:
    """As uint64. A NaN is the quiet one, as kernels do not keep payloads."""
    form = _finfo(x.dtype)
    wide = _core.cast(x, np.float64)
    size = F.abs(wide)
    guess = F.clip(F.floor(F.log2(size)), form.minexp, form.maxexp - 1)
    exponent = F.maximum(F.where(_power_of_two(guess) > size, guess - 1, guess), form.minexp)
    # The leading 1 of a normal number carries into the exponent's field.
    digits = _core.cast(size / _power_of_two(exponent) * 2.0**form.nmant, np.uint64)
    finite = (_core.cast(exponent - form.minexp, np.uint64) << form.nmant) + digits
    infinity = (2**form.nexp - 1) << form.nmant
    bits: Tensor = F.where(F.isnan(x), infinity + 2 ** (form.nmant - 1), F.where(F.isinf(x), infinity, finite))
    return bits + (_core.cast(F.copysign(1, wide) < 0, np.uint64) << int(form.bits - 1))


def _float_of_bits(bits: Tensor, dtype: np.dtype[Any]) -> Tensor:
    form = _finfo(dtype)
    field, digits = (bits >> form.nmant) % 2**form.nexp, _core.cast(bits % 2**form.nmant, np.float64)
    exponent = _core.cast(F.maximum(field, 1), np.float64) + (form.minexp - 1)
    finite = (digits * 2.0**-form.nmant + _core.cast(field != 0, np.float64)) * _power_of_two(exponent)
    size = F.where(field == 2**form.nexp - 1, F.where(digits == 0, math.inf, math.nan), finite)
    return _core.cast(F.where((bits >> (form.bits - 1)) % 2 == 1, -size, size), dtype)


@op("BitCast")
def bit_cast(x: Tensor, *, to: np.dtype[Any]) -> Tensor:
    if x.dtype.itemsize != to.itemsize:
        raise ModelError(f"BitCast needs types of one width, not {x.dtype} and {to}")
    if x.dtype == to:
        return x
    if "c" in (x.dtype.kind, to.kind):
        raise UnsupportedError("BitCast of complex numbers is not supported")
    bits = _bits_of_float(x) if kind_of(x.dtype) == "f" else x
    return _float_of_bits(_core.cast(bits, np.uint64), to) if kind_of(to) == "f" else _core.cast(bits, to)
