"""Discrete Fourier transforms, as matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, composite, shape_error, widened
from tracejit.functional.complex_numbers import polar
from tracejit.functional.tensor import Sizes, concat, swapaxes, zeros

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["fft", "ifft"]

_LARGEST_FACTOR = 64


def _twiddles(rows: int, columns: int, period: int, sign: int, dtype: Any) -> Tensor:
    turns = _core.iota(rows, np.int64)[:, None] * _core.iota(columns, np.int64) % period
    return _core.cast(polar(1, _core.cast(turns, np.float64) * (sign * 2 * math.pi) / period), dtype)


def _transform(x: Tensor, sign: int) -> Tensor:
    """Along the last axis. Cooley and Tukey's split makes a long transform two short ones, unless its length is
    symbolic or has no small factor."""
    *batch, length = x.shape
    is_long = type(length) is int and length > _LARGEST_FACTOR
    rows = next(n for n in range(_LARGEST_FACTOR, 0, -1) if length % n == 0 and n * n <= length) if is_long else 1
    if rows == 1:
        return x @ _twiddles(length, length, length, sign, x.dtype)
    columns = length // rows
    partial = _twiddles(rows, rows, rows, sign, x.dtype) @ x.reshape(math.prod(batch), rows, columns)
    return swapaxes(_transform(partial * _twiddles(rows, columns, length, sign, x.dtype), sign), 1, 2).reshape(x.shape)


def _fourier(op: str, inp: Operand, n: Sizes, axis: int, sign: int) -> Tensor:
    x = as_tensor(inp)
    x = swapaxes(x if x.dtype.kind == "c" else widened(as_float(x)), axis, -1)
    length = x.shape[-1] if n is None else _core.as_size(n)
    if type(length) is int and length < 1:
        raise shape_error(op, f"needs at least one point, not {length}")
    if n is not None:
        margin = _core.combine_sizes("max", length - x.shape[-1], 0)
        x = concat([x, zeros((*x.shape[:-1], margin), dtype=x.dtype)], -1)[..., :length].reshape(*x.shape[:-1], length)
    result = _transform(_core.cast(x, np.result_type(x.dtype, np.complex64)), sign)
    return swapaxes(result / length if sign > 0 else result, axis, -1)


@composite
def fft(inp: Operand, n: Sizes = None, axis: int = -1) -> Tensor:
    """As `numpy.fft.fft`. The time is quadratic in a length that is symbolic or prime."""
    return _fourier("fft", inp, n, axis, -1)


@composite
def ifft(inp: Operand, n: Sizes = None, axis: int = -1) -> Tensor:
    """As `numpy.fft.ifft`."""
    return _fourier("ifft", inp, n, axis, 1)
