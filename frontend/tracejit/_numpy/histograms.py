"""Lowerings of the functions that count elements into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    array,
    as_array,
    common_dtype,
    counting,
    exact,
    expect,
    filled,
    holds_traced,
    is_integer,
    is_weak,
    lowers,
    real_array,
    unfused,
)


def _totals(places: Any, weights: Any, length: Any) -> Any:
    """Counts in int64, or sums of weights in float64."""
    totals = filled(length, 0, np.int64 if weights is None else np.float64)
    return as_array(_core.scatter("add", exact(totals), [exact(places)], 1 if weights is None else weights))


@lowers(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x, weights = array(x), None if weights is None else real_array(weights)
    expect(x.ndim == 1 and np.can_cast(x.dtype, np.int64) and is_integer(minlength) and minlength >= 0)
    expect(weights is None or (weights.shape == x.shape and x.size > 0))
    x = array(x, np.int64)
    _core.require_none(x < 0, "bincount: an element is negative")
    return _totals(x, weights, _core.as_size(x.max(initial=minlength - 1) + 1))


def _extremes(a: Any) -> list[Any]:
    """0 and 1 if it is empty. "all" and "any" are the extremes that allow that."""
    found = [_core.reduce(name, a, None, False, a.dtype) for name in ("all", "any")]
    return [np.where(array(a.size) == 0, default, extreme) for default, extreme in enumerate(found)]


def _even_edges(a: Any, bins: int, limits: Any) -> Any:
    if limits is not None and not holds_traced(limits):
        return array(np.histogram_bin_edges(np.empty(0, a.dtype), int(bins), limits))
    expect(bins > 0)
    ends = _extremes(a) if limits is None else [end if is_weak(end) else real_array(end) for end in limits]
    expect(len(ends) == 2 and not any(map(np.ndim, ends)))
    first, last = (array(end, common_dtype((*ends, 1.0))) for end in ends)
    _core.require_none(~(np.isfinite(last - first) & (first <= last)), "histogram: the range is not finite or falls")
    first, last = (np.where(first == last, end + margin, end) for end, margin in ((first, -0.5), (last, 0.5)))
    edges = unfused(counting(bins + 1, first.dtype) * ((last - first) / bins)) + first
    edges[-1] = last
    edges = array(edges, common_dtype((*ends, a, 1.0)))
    _core.require_none(edges[:-1] >= edges[1:], "histogram: the range is too small for so many bins")
    return edges


@lowers(np.histogram_bin_edges)
def _bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    a = real_array(a)
    expect(a.dtype.kind != "b" and a.dtype != np.float16 and (weights is None or np.shape(weights) == a.shape))
    if is_integer(bins):
        return _even_edges(a, bins, range)
    expect(np.ndim(bins) == 1 and np.size(bins) > 1)
    edges = real_array(bins)
    _core.require_none(edges[:-1] > edges[1:], "histogram: the bins do not rise")
    return bins if isinstance(bins, np.ndarray) else edges


def _even_bin_of(values: Any, edges: Any) -> Any:
    """The quotient is rounded, so it may point beside the bin."""
    final = edges.shape[0] - 2
    guess = np.clip(array((values - edges[0]) * ((final + 1) / (edges[-1] - edges[0])), np.int64), 0, final)
    return guess - (values < edges[guess]) + (values >= edges[1:][guess])


@lowers(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    given_edges = _bin_edges(a, bins, range, weights)
    values, edges = array(a).ravel(), array(given_edges)
    weights = None if weights is None else array(weights).ravel()
    expect(weights is None or weights.dtype.kind == "f")
    count = edges.shape[0] - 1
    places = _even_bin_of(values, edges) if is_integer(bins) else np.searchsorted(edges, values, "right") - 1
    # The last bin holds its upper edge. One more takes what lies outside.
    places = np.where((values >= edges[0]) & (values <= edges[-1]), np.minimum(places, count - 1), count)
    totals = _totals(places, weights, count + 1)[:count].astype(np.int64 if weights is None else weights.dtype)
    return totals / array(np.diff(edges), np.float64) / totals.sum() if density else totals, given_edges
