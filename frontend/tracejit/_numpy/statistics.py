"""Lowerings of means, variances, covariances and norms."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import array, axes_of, count_along, expect, inexact, is_weak, lowers
from tracejit._numpy.reductions import masked, reduce
from tracejit._ops import Axes, DTypeLike


def _dtypes(a: Any, dtype: DTypeLike) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The one that a statistic has, and the one to compute it in."""
    result = np.dtype(dtype or (a.dtype if a.dtype.kind in "fc" else np.float64))
    expect(result.kind in "fc")
    return result, np.promote_types(result, np.float32)


def _count(a: Any, axis: Axes, keepdims: bool, where: Any, dtype: np.dtype[Any]) -> Any:
    if where is True:
        return count_along(a, axis)
    return array(reduce("sum", np.broadcast_to(array(where), a.shape), axis, keepdims=keepdims), np.finfo(dtype).dtype)


@lowers(np.mean)
def _mean(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = array(a)
    result, working = _dtypes(a, dtype)
    if where is True:
        return _core.reduce("mean", a, axes_of(a, axis), bool(keepdims), result)
    total = reduce("sum", a, axis, working, keepdims=keepdims, where=where)
    return (total / _count(a, axis, keepdims, where, working)).astype(result)


def squared_size(a: Any) -> Any:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def _spread(
    takes_root: bool,
    skips_nan: bool,
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = array(a)
    expect(correction is None or ddof == 0)
    ddof = ddof if correction is None else correction
    expect(is_weak(ddof) and (dtype is None or np.dtype(dtype).kind == "f"))
    expect(
        mean is None
        or (a.dtype.kind == "f" and type(mean) is float)
        or (hasattr(mean, "dtype") and mean.dtype == a.dtype)
    )
    result, working = _dtypes(a, dtype)
    a = array(a, working)
    if skips_nan:
        where = masked(a == a, where, False)
    deviation = a - (_mean(a, axis, keepdims=True, where=where) if mean is None else mean)
    # Masked before it is squared, so that a NaN that is left out does not reach the gradient.
    total = reduce("sum", squared_size(masked(deviation, where, 0)), axis, keepdims=keepdims)
    freedom = _count(a, axis, keepdims, where, working) - ddof
    if skips_nan:
        variance = total / np.where(freedom > 0, freedom, np.nan)
    elif where is True:
        variance = total / (_core.combine_sizes("max", freedom, 0) if isinstance(freedom, int) else max(freedom, 0))
    else:
        variance = total / np.maximum(freedom, 0)
    return (np.sqrt(variance) if takes_root else variance).astype(np.finfo(result).dtype, copy=False)


def _spread_of_numbers(takes_root: bool, a: Any, *args: Any, **options: Any) -> Any:
    return _spread(takes_root, a.dtype.kind in "fc", a, *args, **options)


lowers(np.var)(functools.partial(_spread, False, False))
lowers(np.std)(functools.partial(_spread, True, False))
lowers(np.nanvar)(functools.partial(_spread_of_numbers, False))
lowers(np.nanstd)(functools.partial(_spread_of_numbers, True))


@lowers(np.nanmean)
def _nanmean(a: Any, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _mean(a, axis, dtype, keepdims=keepdims, where=masked(a == a, where, False))


def _weighted_mean(a: Any, axis: Axes, weights: Any, keepdims: bool) -> tuple[Any, Any]:
    if weights.shape != a.shape:
        expect(axis is not None)
        given = [_core.normalize_axis(one, a.ndim) for one in (axis if isinstance(axis, tuple) else (axis,))]
        expect(weights.shape == tuple(a.shape[one] for one in given))
        weights = weights.transpose(sorted(range(len(given)), key=given.__getitem__))
        weights = weights[tuple(slice(None) if one in given else None for one in range(a.ndim))]
    dtype = np.result_type(inexact(a).dtype, weights.dtype)
    total = reduce("sum", weights, axis, dtype, keepdims=keepdims)
    _core.require_none(total == 0, "the weights sum to zero", ZeroDivisionError)
    return reduce("sum", array(a, dtype) * weights, axis, dtype, keepdims=keepdims) / total, total


@lowers(np.average)
def _average(a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = array(a)
    if weights is None:
        mean = _mean(a, axis, keepdims=keepdims)
        total = array(count_along(a, axis), mean.dtype)[()]
    else:
        mean, total = _weighted_mean(a, axis, array(weights), keepdims)
    return (mean, np.broadcast_to(total, mean.shape).copy()[()]) if returned else mean


@lowers(np.cov)
def _cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, *, dtype: DTypeLike = None
) -> Any:
    sets = [array(given) for given in (m, y) if given is not None]
    expect(all(0 < one.ndim <= 2 for one in sets) and (ddof is None or type(ddof) is int))
    dtype = np.result_type(*(one.dtype for one in sets), np.float64) if dtype is None else np.dtype(dtype)
    expect(dtype.kind in "fc" and (rowvar or all(one.ndim == 1 or one.shape[0] != 1 for one in sets)))
    rows = [array(one[None] if one.ndim == 1 else one if rowvar else one.T, dtype) for one in sets]
    expect(rows[0].shape[0] != 0)
    data = rows[0] if y is None else np.concatenate(rows)
    freedom = _core.combine_sizes("max", data.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    centred = data - data.mean(axis=1, keepdims=True)
    return (centred @ centred.T.conj() / freedom).squeeze()


@lowers(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(covariance.diagonal().real)
    result = covariance / spread[:, None] / spread
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        part[...] = np.clip(part, -1, 1)
    return result


def _vector_norm(x: Any, ord: Any, axis: Axes, keepdims: bool) -> Any:
    expect(ord is None or is_weak(ord))
    dtype = np.finfo(x.dtype).dtype
    x = array(x, np.promote_types(x.dtype, np.float32))
    if ord is None or ord == 2:
        result = np.sqrt(reduce("sum", squared_size(x), axis, keepdims=keepdims))
    elif abs(ord) == np.inf:
        result = reduce("max" if ord > 0 else "min", abs(x), axis, keepdims=keepdims, initial=0 if ord > 0 else None)
    elif ord == 0:
        result = reduce("sum", x != 0, axis, keepdims=keepdims)
    else:
        result = reduce("sum", abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    return result.astype(dtype, copy=False)


@lowers(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) == 1 or (ord is None and axis is None):
        return _vector_norm(x, ord, axes, keepdims)
    expect(len(axes) == 2 and ord in (None, "fro", 1, -1, np.inf, -np.inf))
    if ord in (None, "fro"):
        return _vector_norm(x, 2, axes, keepdims)
    sums = _vector_norm(x, 1, axes[abs(ord) != 1], keepdims=True)
    return _vector_norm(sums, np.inf if ord > 0 else -np.inf, axes, keepdims)


@lowers(np.linalg.vector_norm)
def _vector_norm_of_any_axes(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _vector_norm(inexact(x), ord, axis, keepdims)


@lowers(np.linalg.matrix_norm)
def _matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)
