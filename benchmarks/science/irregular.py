"""Programs whose work is sorting, scanning, selecting or scattering. Each takes a square matrix of values in [0, 1)."""

import numpy as np

from benchmarks.workloads import Array


def sorted_rows(a: Array) -> Array:
    return np.sort(a - a.mean(axis=0), axis=1)


def ranks(a: Array) -> Array:
    order = np.argsort(a.ravel())
    result = np.empty_like(order)
    result[order] = np.arange(a.size)
    return result


def running_sums(a: Array) -> Array:
    return a.cumsum(axis=0).cumsum(axis=1)


def best_in_rows(a: Array) -> Array:
    return np.asarray(np.argmax(a * a[0], axis=1))


def outliers(a: Array) -> Array:
    return np.asarray(a[np.abs(a - a.mean()) > 0.4])


def binned(a: Array) -> Array:
    totals = np.zeros(100)
    np.add.at(totals, (a.ravel() * 100).astype(np.int64), a.ravel())
    return totals
