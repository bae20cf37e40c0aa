"""Programs that work on single elements or branch on them, which tracing cannot speed up and must not slow down."""

import numpy as np

from benchmarks.workloads import Array


def lu(a: Array) -> Array:
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a


def elimination(a: Array) -> Array:
    """LU by rows, with pivoting."""
    for k in range(len(a) - 1):
        best = k + int(np.argmax(np.abs(a[k:, k])))
        a[[k, best]] = a[[best, k]]
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def cholesky(a: Array) -> Array:
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            low[i, j] = (a[i, j] - low[i, :j] @ low[j, :j]) / low[j, j]
        low[i, i] = np.sqrt(a[i, i] - low[i, :i] @ low[i, :i])
    return low


def gauss_seidel(a: Array) -> Array:
    for i in range(1, len(a) - 1):
        for j in range(1, len(a) - 1):
            a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
    return a


def alignment(scores: Array) -> Array:
    """The best sum along a path from corner to corner."""
    best = np.zeros((len(scores) + 1, len(scores) + 1))
    for i, row in enumerate(scores):
        for j, score in enumerate(row):
            best[i + 1, j + 1] = max(best[i, j] + score, best[i, j + 1], best[i + 1, j])
    return best


def power_iteration(a: Array) -> Array:
    """It reads a value after each of many short steps."""
    x = np.ones(len(a))
    for _ in range(1000):
        x = a @ x
        if (length := float(np.sqrt(x @ x))) > 1:
            x /= length
    return x
