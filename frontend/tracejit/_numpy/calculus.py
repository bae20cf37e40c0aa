"""Lowerings of differences, integrals, interpolation, polynomials and convolution along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    array,
    common_dtype,
    expect,
    inexact,
    is_integer,
    lined_up,
    lowers,
    real_array,
    widened_halves,
)
from tracejit._ops import Axes, at

_MAX_UNROLLED_TAPS = 16


def _cut(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return a[at(axis, slice(start, stop))]


@lowers(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    expect(is_integer(n) and n >= 0)
    if n == 0:
        return a
    a = array(a)
    axis = _core.normalize_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        slab = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [array(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, slab) for part in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype.kind == "b" else np.subtract)(_cut(a, axis, 1, None), _cut(a, axis, None, -1))
    return a


@lowers(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.ravel(array(ary))
    parts = [np.ravel(array(part)) for part in (to_begin, flat[1:] - flat[:-1], to_end) if part is not None]
    return np.concatenate(parts, dtype=flat.dtype)


def _derivative(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    """Of the parabola through three neighbours; at the ends perhaps of the line through two."""
    expect(f.shape[axis] > edge_order)

    def values(start: int | None, stop: int | None) -> Any:
        return _cut(f, axis, start, stop)

    if np.ndim(spacing) == 0:
        middle = (values(2, None) - values(None, -2)) / (2.0 * spacing)
        steps = [spacing] * 4
    else:
        expect(np.shape(spacing) == (f.shape[axis],))
        gaps = lined_up(_diff(inexact(spacing)), axis, f.ndim)
        slopes, before, after = _diff(f, 1, axis) / gaps, _cut(gaps, axis, None, -1), _cut(gaps, axis, 1, None)
        middle = (_cut(slopes, axis, None, -1) * after + _cut(slopes, axis, 1, None) * before) / (before + after)
        # With even gaps, an element has no part in its own slope, even if it is NaN.
        middle = np.where(
            (gaps == _cut(gaps, axis, 0, 1)).all(), (values(2, None) - values(None, -2)) / (2.0 * after), middle
        )
        steps = [_cut(gaps, axis, start, start + 1 or None) for start in (0, 1, -2, -1)]
    first, last = (values(1, 2) - values(0, 1)) / steps[0], (values(-1, None) - values(-2, -1)) / steps[3]
    if edge_order == 2:
        second, next_to_last = (values(2, 3) - values(1, 2)) / steps[1], (values(-2, -1) - values(-3, -2)) / steps[2]
        first = first + (first - second) * (steps[0] / (steps[0] * 1.0 + steps[1]))
        last = last + (last - next_to_last) * (steps[3] / (steps[2] * 1.0 + steps[3]))
    result = np.empty_like(f)
    for place, part in ((slice(1), first), (slice(1, -1), middle), (slice(-1, None), last)):
        result[at(axis, place)] = part
    return result


@lowers(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    expect(array(f).dtype.kind != "b" and edge_order in (1, 2))
    f = inexact(f)
    given = range(f.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = [_core.normalize_axis(one, f.ndim) for one in given]
    if len(spacings) <= 1 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    expect(len(spacings) == len(axes) == len(set(axes)) > 0)
    results = tuple(_derivative(f, one, spacing, edge_order) for one, spacing in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


@lowers(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array(y)
    own = _core.normalize_axis(axis, y.ndim)
    if x is not None:
        dx = lined_up(_diff(x), own, y.ndim) if np.ndim(x) == 1 else _diff(x, 1, axis)
    return (dx * (_cut(y, own, 1, None) + _cut(y, own, None, -1)) / 2.0).sum(axis)


@lowers(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (array(real_array(given), np.float64) for given in (x, xp, fp))
    expect(xp.ndim == 1 and xp.shape == fp.shape and xp.shape[0] > 1)
    start = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, xp.shape[0] - 2)
    x0, x1, y0, y1 = xp[start], xp[1:][start], fp[start], fp[1:][start]
    slope = (_diff(fp) / _diff(xp))[start]
    line = slope * (x - x0) + y0
    # An infinite end makes that NaN. The line from the other end may not be.
    other = slope * (x - x1) + y1
    line = np.where((line == line) | (x != x), line, np.where((other != other) & (y0 == y1), y0, other))
    outside = [fp[end] if given is None else array(given, np.float64) for given, end in ((left, 0), (right, -1))]
    return np.select([x < xp[0], x > xp[-1], x == x1, x == x0], [*outside, y1, y0], line)[()]


@lowers(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    expect(isinstance(p, list | tuple | np.ndarray))
    x = array(x)
    result = np.zeros_like(x)
    for coefficient in array(p):
        result = result * x + coefficient
    return result


def _slide(signal: Any, taps: Any, mode: str, pads_front_more: bool) -> Any:
    """The sums of products of `taps` with each window of the signal, which is no shorter."""
    count = taps.shape[0]
    expect(count > 0 and mode in ("full", "same", "valid"))
    front = count // 2 if pads_front_more else (count - 1) // 2
    margins = {"valid": None, "full": (count - 1, count - 1), "same": (front, count - 1 - front)}[mode]
    dtype = common_dtype((signal, taps))
    if dtype == np.float16:
        return _slide(widened_halves(array(signal, dtype)), taps, mode, pads_front_more).astype(dtype)

    def windows_of(values: Any) -> Any:
        return _core.sliding_windows(values if margins is None else np.pad(values, margins), count)

    windows = windows_of(signal)
    if margins is not None and taps.dtype.kind in "fc":  # A zero of the margins would not hide an infinite tap.
        taps = np.where(windows_of(np.ones_like(signal, bool)), taps, 0)
    if type(count) is int and count <= _MAX_UNROLLED_TAPS:
        return sum((windows[:, i] * taps[..., i] for i in range(1, count)), windows[:, 0] * taps[..., 0])
    return (windows * taps).sum(1, dtype=dtype)


def _vectors(a: Any, v: Any) -> tuple[Any, Any]:
    expect(np.ndim(a) == np.ndim(v) == 1)
    return array(a), array(v)


@lowers(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = _vectors(a, v)
    a, v = (v, a) if v.shape[0] > a.shape[0] else (a, v)
    return _slide(a, v[::-1], mode, pads_front_more=True)


@lowers(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _vectors(a, v)
    if v.shape[0] > a.shape[0]:
        return _slide(v[::-1].conj(), a[::-1], mode, pads_front_more=False)
    return _slide(a, v.conj(), mode, pads_front_more=True)
