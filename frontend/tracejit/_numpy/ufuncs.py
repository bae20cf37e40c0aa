"""Lowerings of ufuncs: their options and methods. The extension module has those that are one primitive."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tracejit import _core, _indexing
from tracejit._numpy import formulas, products, reductions
from tracejit._numpy.lowering import (
    array,
    as_array,
    as_scalar_if_0d,
    exact,
    expect,
    in_order,
    is_integer,
    is_weak,
    laid_out,
    store_result,
    widened_halves,
)
from tracejit._numpy.selection import store_where
from tracejit._ops import Axes, DTypeLike

_REDUCTIONS = {ufunc: name for name, ufunc in reductions.UFUNCS.items()}
_SCATTERS: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "add",
    np.multiply: "mul",
    np.maximum: "max",
    np.minimum: "min",
}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_PRODUCTS: dict[str, Callable[..., Any]] = {
    "vecdot": products.vecdot,
    "matvec": products.matvec,
    "vecmat": products.vecmat,
}


def _name_of(ufunc: np.ufunc) -> str:
    """Another package's ufunc may have the name of one of NumPy's."""
    name = ufunc.__name__
    if vars(np).get(name) is ufunc:
        return name
    expect(getattr(sys.modules.get("scipy.special"), name, None) is ufunc)
    return f"scipy.special.{name}"


def _loop_type(operand: Any) -> Any:
    """As `resolve_dtypes` takes it: a Python number's class, or else a dtype."""
    return operand.dtype if not is_weak(operand) else np.dtype(bool) if isinstance(operand, bool) else operand.__class__


def _compare_exactly(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """For integers that no one dtype holds."""
    expect(all(isinstance(one, int) or one.dtype.kind in "iu" for one in (a, b)))
    if is_weak(a) or is_weak(b):  # It lies beyond the other's range, so any value of that gives the answer.
        answer = ufunc(*(one if is_weak(one) else np.zeros((), one.dtype) for one in (a, b)))
        return as_scalar_if_0d(np.full_like(b if is_weak(a) else a, answer, bool))
    by_sign = ufunc(*(np.minimum(one, 0).astype(np.int64) for one in (a, b)))
    return as_scalar_if_0d(np.where((a < 0) | (b < 0), by_sign, ufunc(array(a, np.uint64), array(b, np.uint64))))


def _apply(ufunc: np.ufunc, operands: Sequence[Any], dtypes: Sequence[Any] | None) -> Any:
    """`dtypes` are those of the operands and results, if they are already known."""
    name = _name_of(ufunc)
    if name in _PRODUCTS:
        return _PRODUCTS[name](*operands)
    if name not in formulas.FORMULAS:
        try:
            return _core.apply_ufunc(name, tuple(operands))
        except _core.NoLowering:
            if ufunc in _COMPARISONS:
                return _compare_exactly(ufunc, *operands)
            expect(ufunc is np.power)
    dtypes = dtypes or ufunc.resolve_dtypes((*map(_loop_type, operands), *[None] * ufunc.nout))
    values = formulas.evaluate(name, list(map(_core.cast, operands, dtypes)))
    order = _core.memory_order([operand for operand in operands if not is_weak(operand)])
    results = tuple(
        as_scalar_if_0d(in_order(_core.cast(value, dtype), order))
        for value, dtype in zip(values, dtypes[ufunc.nin :], strict=True)
    )
    return results if ufunc.nout > 1 else results[0]


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] = (),
    where: Any = True,
    dtype: DTypeLike = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    expect(all(map(_core.is_traced, out)) and (where is True or (out and not ufunc.signature)))
    operands = [one if is_weak(one) else array(one) for one in inputs]
    dtypes = None
    if dtype is not None or casting != "same_kind" or all(map(is_weak, operands)):
        signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
        given = (*map(_loop_type, operands), *[None] * ufunc.nout)
        dtypes = ufunc.resolve_dtypes(given, signature=signature, casting=casting)
        operands = list(map(array, operands, dtypes))
    if ufunc is np.power and where is not True and not is_weak(operands[1]):
        operands[1] = reductions.masked(operands[1], where, 0)  # A negative exponent that is left out is no error.
    results = _apply(ufunc, operands, dtypes)
    if not out:
        expect(order == "K" or (order in ("C", "F") and ufunc.nout == 1))
        return results if order == "K" else as_scalar_if_0d(laid_out(exact(results), order))
    pairs = list(zip(out, results if ufunc.nout > 1 else [results], strict=True))
    for target, result in pairs:
        expect(np.can_cast(result.dtype, target.dtype, casting) and _core.is_writable(target))
        expect(not ufunc.signature or result.ndim == target.ndim)
    for target, result in pairs:
        store_where(target, array(result, target.dtype), where)
    return tuple(out) if ufunc.nout > 1 else out[0]


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = array(a), array(b)
    expect(not ufunc.signature)
    return call(ufunc, a.reshape(*a.shape, *[1] * b.ndim) if b.ndim else a, b, **options)


def _running(ufunc: np.ufunc, a: Any, axis: int, dtype: DTypeLike) -> Any:
    """`accumulate` for any ufunc, as a loop in the graph. NumPy's own loop is faster, so this only avoids an error."""
    expect(_core.must_stay_whole() and is_integer(axis) and ufunc.nin == 2 and ufunc.nout == 1 and not ufunc.signature)
    dtype = ufunc.accumulate(np.ones(1, a.dtype), dtype=dtype).dtype
    rows = np.moveaxis(array(a, dtype), axis, 0)
    expect(rows.shape[0] > 0)

    def step(values: Sequence[Any]) -> list[Any]:
        return [exact(call(ufunc, *map(as_array, values)), dtype)] * 2

    _, rest = _core.record_scan([exact(rows[0, ...])], [exact(rows[1:])], None, False, step)
    return np.moveaxis(np.concatenate([rows[:1], as_array(rest)]), 0, axis)


def _sum_of_exponentials(a: Any, axis: Axes, keepdims: bool = False) -> Any:
    dtype, a = a.dtype, widened_halves(a)
    peak = reductions.reduce("max", a, axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    terms = np.exp(a - shift)
    # One peak's term of 1 is left out exactly, so that it does not round the small ones away.
    is_peak = a == peak
    ones = reductions.reduce("sum", is_peak, axis, a.dtype, keepdims=True)
    rest = reductions.reduce("sum", np.where(is_peak, terms - 1, terms), axis, keepdims=True)
    total = (np.log1p(rest + (ones - 1)) + shift).astype(dtype, copy=False)
    return total if keepdims else as_scalar_if_0d(np.squeeze(total, axis))


def _reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: DTypeLike = None, **options: Any) -> Any:
    if ufunc in _REDUCTIONS:
        return reductions.reduce(_REDUCTIONS[ufunc], a, axis, dtype, **options)
    a = array(a)
    expect(dtype is None and options.keys() <= {"keepdims"})
    if ufunc in (np.fmax, np.fmin):
        return reductions.extreme_of_numbers(ufunc.__name__[1:], a, axis, **options)
    if ufunc is np.logical_xor:
        return reductions.reduce("sum", array(a, bool), axis, **options) % 2 != 0
    if ufunc in (np.bitwise_or, np.bitwise_and) and a.dtype.kind == "b":
        return reductions.reduce("any" if ufunc is np.bitwise_or else "all", a, axis, **options)
    if ufunc is np.logaddexp and a.dtype.kind == "f":
        return _sum_of_exponentials(a, axis, **options)
    expect(is_integer(axis) and a.ndim > 0)
    if ufunc.identity is not None:  # It comes first, and may not be neutral: hypot(0, -1) is 1.
        a = np.insert(a, 0, ufunc.reduce(np.ones(0, a.dtype)), axis)
    last = np.take(_running(ufunc, a, axis, None), [-1], axis)
    return last if options.get("keepdims") else as_scalar_if_0d(last.squeeze(axis))


def _accumulate(ufunc: np.ufunc, a: Any, axis: int = 0, dtype: DTypeLike = None) -> Any:
    a = array(a)
    expect(axis is not None and a.ndim > 0)
    if ufunc in _REDUCTIONS and (a.dtype.kind != "c" or ufunc is np.add):
        return reductions.accumulate(_REDUCTIONS[ufunc], a, axis, dtype)
    return _running(ufunc, a, axis, dtype)


def _at(ufunc: np.ufunc, a: Any, key: Any, b: Any) -> None:
    expect(_core.is_traced(a) and _core.is_writable(a))
    # Anything wider would be rounded after each step.
    expect(ufunc.resolve_dtypes((a.dtype, _loop_type(b if is_weak(b) else array(b)), None))[2] == a.dtype)
    expect(ufunc in _SCATTERS and a.dtype.kind != "b" and (_SCATTERS[ufunc] == "add" or a.dtype.kind != "c"))
    values = -exact(b, a.dtype) if ufunc is np.subtract else exact(b, a.dtype)
    _core.store(a, _indexing.scattered(_SCATTERS[ufunc], exact(a), key, values))


def lower(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if method == "__call__":
        if "axis" in options and ufunc is np.vecdot:
            return products.vecdot(*inputs, **options)
        return call(ufunc, *inputs, **options)
    if method == "outer":
        return _outer(ufunc, *inputs, **options)
    if method == "at":
        return _at(ufunc, *inputs)
    expect(method in ("reduce", "accumulate"))
    lowering: Callable[..., Any] = _reduce if method == "reduce" else _accumulate
    (out,) = options.get("out", [None])
    return store_result(out, lambda: lowering(ufunc, *inputs, **{k: v for k, v in options.items() if k != "out"}))
