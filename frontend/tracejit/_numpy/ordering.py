"""Lowerings of sorting and searching, and of the statistics of order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    along_or_flat,
    array,
    as_array,
    as_result,
    as_scalar_if_0d,
    common_dtype,
    count_along,
    counting,
    exact,
    expect,
    filled,
    holds_traced,
    inexact,
    lowers,
    real_array,
)
from tracejit._ops import Axes
from tracejit.functional.ordering import order_along, search_sorted, sorted_along

_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def _to_sort(a: Any, axis: int | None, kind: str | None, order: None, stable: bool | None) -> tuple[Any, int]:
    expect(order is None and (kind is None or (stable is None and kind in _KINDS)))
    return along_or_flat(real_array(a), axis)


@lowers(np.sort)
def sort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
) -> Any:
    a, axis = _to_sort(a, axis, kind, order, stable)
    return as_array(sorted_along(exact(a), axis), like=a)


def _stable_order(a: Any, axis: int = -1) -> Any:
    return as_array(order_along(exact(real_array(a)), axis))


@lowers(np.argsort)
def _argsort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
) -> Any:
    a, axis = _to_sort(a, axis, kind, order, stable)
    # How the other kinds order ties depends on the processor, so only NumPy can repeat it. Integers mostly have ties.
    expect(stable or kind in ("stable", "mergesort") or a.dtype.kind == "f" or _core.must_stay_whole())
    return _stable_order(a, axis)


@lowers(np.lexsort)
def _lexsort(keys: Sequence[Any], axis: int = -1) -> Any:
    arrays = [array(key) for key in keys]
    expect(axis is not None and arrays and all(key.shape == arrays[0].shape for key in arrays))
    order = _stable_order(arrays[0], axis)
    for key in arrays[1:]:
        order = np.take_along_axis(order, _stable_order(np.take_along_axis(key, order, axis), axis), axis)
    return order


def _comparable(a: Any, b: Any) -> tuple[Any, Any]:
    a, b = real_array(a), real_array(b)
    dtype = common_dtype((a, b))
    return array(a, dtype), array(b, dtype)


@lowers(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, values = _comparable(a, v)
    expect(table.ndim == 1 and side in ("left", "right") and (sorter is None or np.shape(sorter) == table.shape))
    table = table if sorter is None else np.take(table, sorter)
    return as_result(search_sorted(exact(table), exact(values), side == "right"))


@lowers(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = real_array(x), real_array(bins)
    expect(bins.ndim == 1)
    falls, rises = (bins[1:] < bins[:-1]).any(), (bins[1:] > bins[:-1]).any()
    _core.require_none(falls & rises, "the bins neither rise nor fall throughout")
    places = _searchsorted(np.where(falls, bins[::-1], bins), x, "left" if right else "right")
    return as_scalar_if_0d(np.where(falls, bins.shape[0] - places, places))


@lowers(np.isin)
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    sides = real_array(test_elements), real_array(element)
    table, values = _comparable(*sides)
    # NumPy searches int64 among uint64 in rounded floats, but here it tells them apart.
    expect(table.dtype.kind != "f" or any(side.dtype.kind == "f" for side in sides))
    expect(table.size > 0 and values.ndim > 0)
    table = sort(table, None)
    nearest = np.take(table, _searchsorted(table, values), mode="clip")
    return nearest != values if invert else nearest == values


@lowers(np.unique)
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    a = real_array(ar)
    expect(axis is None and a.ndim > 0)
    flat = a.reshape(a.size)
    order = _stable_order(flat) if return_index or return_inverse else None
    values = sort(flat) if order is None else flat[order]
    previous, is_first = values[:-1], filled(a.size, True, bool)
    is_first[1:] = (values[1:] != previous) & (previous == previous) if equal_nan else values[1:] != previous
    starts = np.flatnonzero(is_first)
    results = [values[starts]]
    if order is not None and return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = filled(a.size, 0, np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        results.append(inverse.reshape(a.shape))
    if return_counts:
        results.append(np.append(starts, a.size)[counting(starts.shape[0]) + 1] - starts)
    return tuple(results) if len(results) > 1 else results[0]


class _SortedRows:
    """The elements along some axes of an array, in order along a last axis. An empty row gives NaN if `may_be_empty`,
    and an IndexError otherwise."""

    def __init__(self, a: Any, axis: Axes, skips_nan: bool, may_be_empty: bool) -> None:
        axes = _core.normalize_axes(axis, a.ndim)
        kept = [one for one in range(a.ndim) if one not in axes]
        length = count_along(a, tuple(axes))
        expect(axes and (type(length) is not int or length > 0))
        self.shape = tuple(a.shape[one] for one in kept)
        self.shape_with_ones = tuple(1 if one in axes else size for one, size in enumerate(a.shape))
        self._rows = sort(a.transpose(kept + axes).reshape(*self.shape, length))
        self._skips_nan = skips_nan and a.dtype.kind == "f"
        count = (self._rows == self._rows).sum(-1, keepdims=True) if self._skips_nan else array(length)
        self.last = np.maximum(count - 1, 0)
        """The place of each row's largest element."""
        if may_be_empty and type(length) is not int:
            self._rows = np.concatenate([inexact(self._rows), filled((*self.shape, 1), np.nan, inexact(a).dtype)], -1)

    def at(self, places: Any) -> Any:
        """A row with a NaN has no order, unless those are skipped."""
        picked, largest = self._take(places), self._take(self.last)
        return picked if self._skips_nan or picked.dtype.kind != "f" else np.where(largest == largest, picked, largest)

    def _take(self, places: Any) -> Any:
        shape = (*self.shape, places.shape[-1] if places.ndim else 1)
        return np.take_along_axis(self._rows, np.broadcast_to(array(places, np.int64), shape), -1)


def _median(
    skips_nan: bool, a: Any, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    expect(not overwrite_input)
    rows = _SortedRows(real_array(a), axis, skips_nan, may_be_empty=True)
    middle = inexact(rows.at((rows.last + counting(2)) // 2))
    median = np.where(rows.last % 2 == 0, middle[..., :1], middle.mean(-1, keepdims=True))
    return as_scalar_if_0d(median.reshape(rows.shape_with_ones if keepdims else rows.shape))


lowers(np.median)(functools.partial(_median, False))
lowers(np.nanmedian)(functools.partial(_median, True))

_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _interpolated(rows: _SortedRows, places: Any, method: str, dtype: np.dtype[Any]) -> Any:
    if method in _ROUNDINGS:
        return rows.at(_ROUNDINGS[method](places))
    expect(method in ("linear", "midpoint"))
    below = np.floor(places)
    weight = array(places - below if method == "linear" else (places != below) * 0.5, dtype)
    low, high = rows.at(below), rows.at(np.minimum(below + 1, rows.last))
    # From the nearer end, so that the result is exact there.
    return np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))


def _quantile(
    function: Callable[..., Any],
    a: Any,
    q: Any,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    a, whole = real_array(a), 100 if "percentile" in function.__name__ else 1
    expect(not overwrite_input and a.dtype.kind != "b" and real_array(q).ndim <= 2)
    # The dtype follows rules that differ between versions of NumPy, so it is asked.
    example = np.zeros(array(q).ndim * (1,), array(q).dtype) if holds_traced(q) else q
    dtype = function(np.zeros(1, a.dtype), example, method=method).dtype
    expect(dtype.kind == "f" or method in _ROUNDINGS)
    if holds_traced(q):
        _core.require_none(~((array(q) >= 0) & (array(q) <= whole)), f"{function.__name__}: q is not in [0, {whole}]")
    fractions = array(q) / whole if holds_traced(q) else array(np.divide(q, whole))
    if method == "linear" and whole == 1 and array(q).dtype.kind in "iu":
        method = "lower"  # NumPy then picks the elements, which keeps an infinite one from becoming NaN.
    skips_nan = function.__name__.startswith("nan")
    expect(not skips_nan or fractions.ndim == 0 or a.size != 0)  # NumPy then leaves out the axes of q.
    rows = _SortedRows(a, axis, skips_nan, may_be_empty=skips_nan and a.dtype.kind == "f")
    last = array(rows.last, fractions.dtype) if fractions.dtype.kind == "f" else rows.last  # It rounds as `q` does.
    values = _interpolated(rows, last * fractions.reshape(fractions.size), method, dtype)
    shape = (*fractions.shape, *(rows.shape_with_ones if keepdims else rows.shape))
    return as_result(exact(np.moveaxis(values, -1, 0).reshape(shape), dtype))


for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    lowers(_function)(functools.partial(_quantile, _function))
