import itertools

import numpy as np
import pytest
from scipy.stats import entropy

from tracejit.quantization import calibrate


@pytest.fixture(scope="module", params=["signed", "rectified"])
def values(request):
    values = np.random.default_rng(0).laplace(size=400_000).astype(np.float32)
    return np.maximum(values, 0) if request.param == "rectified" else values


def within(values, bound):
    return max(values.min(), -bound), min(values.max(), bound)


def squared_error(values, low, high):
    step = (high - low) / 255
    zero = round(-low / step)
    return np.mean(((np.clip(np.rint(values / step) + zero, 0, 255) - zero) * step - values) ** 2, dtype=np.float64)


def test_max_covers_all_batches_and_zero():
    assert calibrate([[1, 2], [], [7, 3]], "max") == (0, 7)
    assert calibrate([[-4.0], [-1.0]], "max") == (-4, 0)


@pytest.mark.parametrize("percentile", [90, 99.9, 100])
def test_percentile_is_within_a_bin_of_numpys(values, percentile):
    expected = within(values, np.percentile(np.abs(values), percentile, method="inverted_cdf"))
    found = calibrate(np.split(values, 4), "percentile", percentile)
    np.testing.assert_allclose(found, expected, rtol=0, atol=np.abs(values).max() / 2048)


def test_mse_is_as_good_as_a_search_over_the_values(values):
    top = np.abs(values).max()
    best = min(squared_error(values, *within(values, bound)) for bound in np.linspace(top / 2, top, 60))
    found = squared_error(values, *calibrate([values], "mse"))
    assert found < 1.005 * best < squared_error(values, *within(values, top))


def test_entropy_has_the_least_divergence():
    values = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)
    values[:2] = -40, 40
    counts = np.histogram(np.abs(values), 2048, (0, 40))[0].astype(float)
    counts[0] = counts[1]

    def divergence(cut):
        clipped, merged = counts[:cut].copy(), np.zeros(cut)
        clipped[-1] += counts[cut:].sum()
        edges = -(-np.arange(129) * cut // 128)
        for begin, end in itertools.pairwise(edges):
            used = begin + np.flatnonzero(counts[begin:end])
            merged[used] = counts[used].sum() / max(len(used), 1)
        return entropy(clipped, merged)

    low, high = calibrate([values], "entropy")
    assert -low == high < 15
    assert divergence(round(high / 40 * 2048)) <= min(map(divergence, [*range(128, 800, 3), 2048])) + 1e-9


@pytest.mark.parametrize("method", ["max", "percentile", "mse", "entropy"])
def test_constant_data_is_not_clipped(method):
    assert calibrate([np.zeros(9)], method) == (0, 0)
    assert calibrate([np.full(9, 3.0)], method) == (0, 3)


def test_bad_arguments_are_named():
    for arrays in ([], [[1, np.nan]], [[np.inf]]):
        with pytest.raises(ValueError, match="at least one value, and none that is infinite or NaN"):
            calibrate(arrays)
    with pytest.raises(ValueError, match="method must be one of"):
        calibrate([[1]], "kl")
    with pytest.raises(ValueError, match="percentile must be above 0"):
        calibrate([[1]], "percentile", 101)
