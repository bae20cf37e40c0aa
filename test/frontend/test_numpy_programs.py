"""Whole programs, in the styles that people write them in."""

import numpy as np
import pytest
from numpy import linalg, zeros
from oracle import check, check_call, integers, is_skipped, normal


def doubles(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


def relax(grid, steps):
    errors = np.ndarray(steps)
    for step in range(steps):
        mean = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
        errors[step] = abs(mean - grid[1:-1, 1:-1]).max()
        grid[1:-1, 1:-1] = mean
    return errors


def eliminate(matrix):
    for k in range(len(matrix) - 1):
        pivot = k + np.argmax(abs(matrix[k:, k]))
        matrix[[k, pivot]] = matrix[[pivot, k]]
        matrix[k + 1 :] -= np.outer(matrix[k + 1 :, k] / matrix[k, k], matrix[k])


def cluster(points):
    centres = points[:3].copy()
    for _ in range(2):
        labels = ((points[:, np.newaxis] - centres) ** 2).sum(-1).argmin(1)
        centres = np.array([points[labels == label].mean(0) for label in range(3)])
    return centres, np.bincount(labels)


def vote(points, queries, labels):
    distances = np.linalg.norm(queries[:, None] - points, axis=2)
    votes = np.zeros((len(queries), 3))
    np.add.at(votes, (np.arange(len(queries))[:, None], labels[np.argsort(distances)[:, :3]]), 1)
    return votes.argmax(1), np.percentile(distances, [5, 95])


def ragged_sums(ends, places, values):
    sums = np.empty(ends.size - 1, values.dtype)
    for row in range(len(sums)):
        sums[row] = values[places[ends[row] : ends[row + 1]]].sum()
    return sums


def newton_basins(size):
    rows, columns = np.mgrid[:size, :size]
    z = (columns + 1j * rows) / size - (0.4 + 0.45j)
    rounds = np.zeros(z.shape, int)
    for _ in range(4):
        far = abs(z**3 - 1) > 0.5
        z[far] -= (z[far] ** 3 - 1) / (3 * z[far] ** 2)
        rounds[far] += 1
    return rounds


WHOLE = [
    (relax, doubles(6, 9)[::-1], 3),
    (eliminate, np.asfortranarray(doubles(4, 5))),
    (cluster, doubles(30, 2)),
    (vote, doubles(20, 3), doubles(5, 3), integers(20, low=0, high=3)),
    (ragged_sums, np.array([0, 2, 2, 7], np.uint32), integers(7, low=0, high=9, dtype=np.uint32), doubles(9)),
    (newton_basins, 7),
]


def keep_survivors(x):
    places = np.indices(x.shape)[1]
    values = x * 1
    places.shape = values.shape = x.size
    while len(values) > 3:
        is_kept = values > np.median(values)
        values, places = values[is_kept], places[is_kept]
    return values, places


def low_pass(signal):
    spectrum = np.fft.rfft(signal - signal.mean())
    spectrum[3:] = 0
    return np.fft.irfft(spectrum) * 2


def fit_line(x, y):
    design = zeros((len(x), 2))
    design[:, 0], design[:, 1] = 1, x
    return y - design @ linalg.solve(design.T @ design, design.T @ y)


SPLIT = [(keep_survivors, doubles(4, 5)), (low_pass, doubles(16)), (fit_line, doubles(8), doubles(8, seed=1))]


@pytest.mark.parametrize("case", WHOLE, ids=lambda case: case[0].__name__)
def test_is_one_graph(case):
    traced = check(*case, symbolic=True)
    assert traced.stats.compiles == 1
    assert is_skipped(traced)
    function, *arguments = case
    check_call(traced, function, *(a * -2 if getattr(a, "dtype", None) == np.float64 else a for a in arguments))


@pytest.mark.parametrize("case", SPLIT, ids=lambda case: case[0].__name__)
def test_splits_and_is_right(case):
    assert "the graph is split" in check(*case).explain()
