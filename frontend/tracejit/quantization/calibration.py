"""Chooses the range that 256 levels should cover. A narrower one has finer steps, and clips more."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracejit._ops import check_option

METHODS = ("max", "percentile", "mse", "entropy")
_BINS, _LEAST_CUT = 2048, 128


def check_method(method: str, percentile: float) -> None:
    check_option("method", method, METHODS)
    if not 0 < percentile <= 100:
        raise ValueError(f"percentile must be above 0 and at most 100, not {percentile!r}")


class Histogram:
    """Of the magnitudes of values between `low` and `high`. Zeros are counted apart, as every grid holds them."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = min(low, 0.0), max(high, 0.0)
        self._width = max(-self._low, self._high) / _BINS
        self._counts = np.zeros(_BINS, np.int64)
        self._costs = np.zeros(_BINS)
        self._zeros = 0

    def add(self, values: NDArray[Any], gains: NDArray[Any] | float = 1.0) -> None:
        """An error in a value is later multiplied by its gain, as by the factor that smoothed it."""
        if not self._width:
            return
        places = np.minimum(np.abs(values).ravel() / self._width, _BINS - 1).astype(np.intp)
        zeros = values.size - int(np.count_nonzero(values))
        self._counts += np.bincount(places, minlength=_BINS)
        self._costs += np.bincount(places, ((values != 0) * np.square(gains)).ravel(), _BINS)
        self._counts[0] -= zeros
        self._zeros += zeros

    def choose_range(self, method: str, percentile: float) -> tuple[float, float]:
        if method == "max" or not self._counts.any():
            return self._low, self._high
        if method == "percentile":
            totals = self._zeros + self._counts.cumsum()
            cut = int(np.searchsorted(totals, percentile / 100 * totals[-1])) + 1
        else:
            loss = self._squared_error if method == "mse" else self._divergence
            cut = min(range(_BINS, _LEAST_CUT - 1, -1), key=loss)
        return self._within(cut)

    def _within(self, cut: int) -> tuple[float, float]:
        return max(self._low, -cut * self._width), min(self._high, cut * self._width)

    def _squared_error(self, cut: int) -> float:
        """Rounding errs evenly within a step, and clipping adds the excess."""
        low, high = self._within(cut)
        rounding = self._costs.sum() * ((high - low) / 255) ** 2 / 12
        return float(rounding + self._costs[cut:] @ ((np.arange(_BINS - cut) + 0.5) * self._width) ** 2)

    def _divergence(self, cut: int) -> float:
        """Kullback and Leibler's, between the clipped distribution and what the levels keep of the rest."""
        low, high = self._within(cut)
        levels = min(cut, round(256 * max(-low, high) / (high - low)))
        kept = self._counts[:cut].astype(np.float64)
        kept[0] = kept[1]  # Many activations pile up near zero, which would hide the shape of the rest.
        clipped = kept.copy()
        clipped[-1] += self._counts[cut:].sum()
        level = np.arange(cut) * levels // cut
        means = np.bincount(level, kept) / np.maximum(np.bincount(level, kept > 0), 1)
        merged, is_used = np.where(kept > 0, means[level], 0), clipped > 0
        if not is_used.any() or not merged[is_used].all():
            return np.inf
        p, q = clipped[is_used] / clipped.sum(), merged[is_used] / merged.sum()
        return float(p @ np.log(p / q))


def calibrate(arrays: Iterable[ArrayLike], method: str = "mse", percentile: float = 99.99) -> tuple[float, float]:
    """The least and the greatest value to keep of these. Zero lies between them."""
    check_method(method, percentile)
    samples = [sample for array in arrays if (sample := np.asarray(array, np.float32)).size]
    if not samples or not all(np.isfinite(sample).all() for sample in samples):
        raise ValueError("calibration needs at least one value, and none that is infinite or NaN")
    histogram = Histogram(min(float(each.min()) for each in samples), max(float(each.max()) for each in samples))
    for sample in samples:
        histogram.add(sample)
    return histogram.choose_range(method, percentile)
