"""Scientific programs that become one graph. They know nothing of tracejit, and may change their arguments."""

import numpy as np

from benchmarks.workloads import Array


def jacobi(a: Array, steps: int) -> Array:
    b = a.copy()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a, b = b, a
    return a


def heat_3d(u: Array, steps: int) -> Array:
    for _ in range(steps):
        inner = u[1:-1, 1:-1, 1:-1]
        u[1:-1, 1:-1, 1:-1] = inner + 0.1 * (
            (u[2:, 1:-1, 1:-1] - 2 * inner + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2 * inner + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2 * inner + u[1:-1, 1:-1, :-2])
        )
    return u


def maxwell(ex: Array, ey: Array, hz: Array, source: Array) -> tuple[Array, Array, Array]:
    for t in range(len(source)):
        ey[0] = source[t]
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return ex, ey, hz


def burgers(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    courant, viscosity = 0.1, 0.05
    for _ in range(steps):
        u_old, v_old = u.copy(), v.copy()
        for new, old in ((u, u_old), (v, v_old)):
            mid = old[1:-1, 1:-1]
            drift = u_old[1:-1, 1:-1] * (mid - old[1:-1, :-2]) + v_old[1:-1, 1:-1] * (mid - old[:-2, 1:-1])
            spread = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * mid
            new[1:-1, 1:-1] = mid - courant * drift + viscosity * spread
    return u, v


def gray_scott(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    def laplacian(a: Array) -> Array:
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> tuple[Array, Array]:
    for _ in range(steps):
        dx, dy, dz = (position[:, axis] - position[:, axis, None] for axis in range(3))
        squared = dx * dx + dy * dy + dz * dz + 0.01
        pull = mass / (squared * np.sqrt(squared))
        for axis, gap in enumerate((dx, dy, dz)):
            velocity[:, axis] += 1e-4 * (pull * gap).sum(axis=1)
        position += 0.01 * velocity
    return position, velocity


def covariance(samples: Array) -> tuple[Array, Array]:
    """With the correlations."""
    samples -= samples.mean(axis=0)
    result = samples.T @ samples / (len(samples) - 1)
    spread = np.sqrt(np.diag(result))
    return result, result / np.outer(spread, spread)


def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    c = x + 1j * y[:, None]
    z = np.zeros_like(c)
    rounds = np.zeros(c.shape, np.int64)
    for _ in range(steps):
        inside = np.abs(z) < 2
        rounds[inside] += 1
        z[inside] = z[inside] ** 2 + c[inside]
    return rounds


def tridiagonal(lower: Array, middle: Array, upper: Array, right: Array) -> Array:
    """Thomas's algorithm, for a system in each column."""
    ratio, x = np.empty_like(upper), np.empty_like(right)
    ratio[0], x[0] = upper[0] / middle[0], right[0] / middle[0]
    for i in range(1, len(x)):
        pivot = middle[i] - lower[i] * ratio[i - 1]
        ratio[i] = upper[i] / pivot
        x[i] = (right[i] - lower[i] * x[i - 1]) / pivot
    for i in range(len(x) - 2, -1, -1):
        x[i] -= ratio[i] * x[i + 1]
    return x
