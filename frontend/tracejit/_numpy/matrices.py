"""Lowerings of the functions of diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import array, counting, exact, expect, filled, is_integer, lowers
from tracejit._numpy.reductions import reduce
from tracejit._ops import DTypeLike


def above_diagonal(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, by how much."""
    return counting(columns) - counting(rows)[:, None]


def _writable_diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    pair = [_core.normalize_axis(axis, a.ndim) for axis in (axis1, axis2)]
    expect(is_integer(offset) and pair[0] != pair[1])
    if pair != [a.ndim - 2, a.ndim - 1]:
        a = a.transpose([axis for axis in range(a.ndim) if axis not in pair] + pair)
    if offset:
        a = a[..., max(-offset, 0) :, max(offset, 0) :]
    rows, columns = a.shape[-2:]
    if rows != columns:
        a = a[..., :columns, :] if rows > columns else a[..., :rows]
    return _core.diagonal(a)


@lowers(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    diagonal = _writable_diagonal(a, offset, axis1, axis2)
    return _core.broadcast_to(diagonal, diagonal.shape)  # Which forbids writes.


@lowers(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> Any:
    return reduce("sum", _diagonal(a, offset, axis1, axis2), -1, dtype)


lowers(np.linalg.diagonal)(lambda x, *, offset=0: _diagonal(x, offset, -2, -1))
lowers(np.linalg.trace)(lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@lowers(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    expect(v.ndim in (1, 2) and is_integer(k))
    if v.ndim == 2:
        return _diagonal(v, k)
    size = v.shape[0] + abs(k)
    matrix = filled((size, size), 0, v.dtype)
    _writable_diagonal(matrix, k)[...] = v
    return matrix


@lowers(np.diagflat)
def _diagflat(v: Any, k: int = 0) -> Any:
    return _diag(v.reshape(v.size), k)


@lowers(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    expect(_core.is_traced(a) and a.ndim == 2 and (not wrap or a.shape[0] <= a.shape[1] + 1))
    diagonal, values = _writable_diagonal(a), array(val, a.dtype)
    if values.ndim:
        expect(values.size > 0)
        values = np.resize(values, diagonal.shape)
    _core.store(diagonal, values)


def _triangle(m: Any, k: Any, is_upper: bool) -> Any:
    expect(m.ndim > 0 and is_integer(k))
    heights = above_diagonal(m.shape[-2:][0], m.shape[-1])
    return np.where(heights >= k if is_upper else heights <= k, m, False)


lowers(np.triu)(lambda m, k=0: _triangle(m, k, is_upper=True))
lowers(np.tril)(lambda m, k=0: _triangle(m, k, is_upper=False))


@lowers(np.diag_indices_from)
def _diag_indices_from(arr: Any) -> Any:
    expect(arr.ndim >= 2 and all(size == arr.shape[0] for size in arr.shape))
    return (counting(arr.shape[0]),) * arr.ndim


@lowers(np.triu_indices_from)
def _triu_indices_from(arr: Any, k: int = 0) -> Any:
    expect(arr.ndim == 2)
    return np.triu_indices(int(arr.shape[0]), k, int(arr.shape[1]))


@lowers(np.tril_indices_from)
def _tril_indices_from(arr: Any, k: int = 0) -> Any:
    expect(arr.ndim == 2)
    return np.tril_indices(int(arr.shape[0]), k, int(arr.shape[1]))


@lowers(np.vander)
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    expect(x.ndim == 1 and (N is None or N > 0))
    x = array(x, np.promote_types(x.dtype, int))
    powers = [array(_core.broadcast_to(exact(1, x.dtype), x.shape))]
    for _ in range(1, x.shape[0] if N is None else N):
        powers.append(powers[-1] * x)
    expect(N is not None or x.shape[0] > 0)
    return np.stack(powers if increasing else powers[::-1], axis=1)
