"""The programs of plain.py as explicit loops, which is where Numba is fastest: fused, threaded and with fast math."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numba import prange

from benchmarks.workloads import Array

_Function = TypeVar("_Function", bound=Callable[..., object])


def _compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(function, parallel=True, fastmath=True, error_model="numpy"))


@_compiled
def jacobi(a: Array, steps: int) -> Array:
    b = a.copy()
    for _ in range(steps):
        for i in prange(len(a) - 2):
            for j in range(a.shape[1] - 2):
                b[i + 1, j + 1] = 0.25 * (a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2])
        a, b = b, a
    return a


@_compiled
def heat_3d(u: Array, steps: int) -> Array:
    new = u.copy()
    for _ in range(steps):
        for i in prange(len(u) - 2):
            for j in range(u.shape[1] - 2):
                row, out = u[i + 1, j + 1], new[i + 1, j + 1]
                front, back, up, down = u[i, j + 1], u[i + 2, j + 1], u[i + 1, j], u[i + 1, j + 2]
                for k in range(len(row) - 2):
                    around = front[k + 1] + back[k + 1] + up[k + 1] + down[k + 1] + row[k] + row[k + 2]
                    out[k + 1] = 0.4 * row[k + 1] + 0.1 * around
        u, new = new, u
    return u


@_compiled
def maxwell(ex: Array, ey: Array, hz: Array, source: Array) -> tuple[Array, Array, Array]:
    rows, columns = hz.shape
    for t in range(len(source)):
        for i in prange(rows):
            above = hz[max(np.int64(i) - 1, 0)]
            for j in range(columns):
                ey[i, j] = source[t] if i == 0 else ey[i, j] - 0.5 * (hz[i, j] - above[j])
            for j in range(columns - 1):
                ex[i, j + 1] -= 0.5 * (hz[i, j + 1] - hz[i, j])
        for i in prange(rows - 1):
            for j in range(columns - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])
    return ex, ey, hz


@_compiled
def burgers(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    u_new, v_new = u.copy(), v.copy()
    for _ in range(steps):
        for i in prange(len(u) - 2):
            for field in range(2):
                new, old = (u_new, u) if field == 0 else (v_new, v)
                for j in range(u.shape[1] - 2):
                    mid, left, above = old[i + 1, j + 1], old[i + 1, j], old[i, j + 1]
                    drift = u[i + 1, j + 1] * (mid - left) + v[i + 1, j + 1] * (mid - above)
                    spread = old[i + 1, j + 2] + left + old[i + 2, j + 1] + above - 4 * mid
                    new[i + 1, j + 1] = mid - 0.1 * drift + 0.05 * spread
        u, v, u_new, v_new = u_new, v_new, u, v
    return u, v


def _react(u: Array, v: Array, up: int, i: int, down: int, left: int, j: int, right: int) -> tuple[float, float]:
    a, b = u[i, j], v[i, j]
    spread_u = u[up, j] + u[down, j] + u[i, left] + u[i, right] - 4 * a
    spread_v = v[up, j] + v[down, j] + v[i, left] + v[i, right] - 4 * b
    return a + 0.16 * spread_u - a * b * b + 0.035 * (1 - a), b + 0.08 * spread_v + a * b * b - 0.1 * b


_react_inline = numba.njit(_react, inline="always", fastmath=True)


@_compiled
def gray_scott(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    u_new, v_new = np.empty_like(u), np.empty_like(v)
    rows, last = len(u), u.shape[1] - 1
    for _ in range(steps):
        for i in prange(rows):
            up, down = (np.int64(i) + rows - 1) % rows, (np.int64(i) + 1) % rows
            u_new[i, 0], v_new[i, 0] = _react_inline(u, v, up, i, down, last, 0, 1)
            for j in range(last - 1):
                u_new[i, j + 1], v_new[i, j + 1] = _react_inline(u, v, up, i, down, j, j + 1, j + 2)
            u_new[i, last], v_new[i, last] = _react_inline(u, v, up, i, down, last - 1, last, 0)
        u, v, u_new, v_new = u_new, v_new, u, v
    return u, v


@_compiled
def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> tuple[Array, Array]:
    for _ in range(steps):
        x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
        for i in prange(len(mass)):
            ax = ay = az = 0.0
            for j in range(len(mass)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                squared = dx * dx + dy * dy + dz * dz + 0.01
                pull = mass[j] / (squared * np.sqrt(squared))
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            for axis, change in enumerate((ax, ay, az)):
                velocity[i, axis] += 1e-4 * change
                position[i, axis] += 0.01 * velocity[i, axis]
    return position, velocity


@_compiled
def covariance(samples: Array) -> tuple[Array, Array]:
    count, width = samples.shape
    mean = np.zeros(width)
    for i in range(count):
        for j in range(width):
            mean[j] += samples[i, j]
    for i in range(count):
        for j in range(width):
            samples[i, j] -= mean[j] / count
    result = samples.T @ samples / (count - 1)
    spread = np.sqrt(np.diag(result))
    return result, result / np.outer(spread, spread)


@_compiled
def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    rounds = np.zeros((len(y), len(x)), np.int64)
    for i in prange(len(y)):
        for j in range(len(x)):
            real = imaginary = 0.0
            count = 0
            while count < steps and real * real + imaginary * imaginary < 4:
                real, imaginary = real * real - imaginary * imaginary + x[j], 2 * real * imaginary + y[i]
                count += 1
            rounds[i, j] = count
    return rounds


@_compiled
def tridiagonal(lower: Array, middle: Array, upper: Array, right: Array) -> Array:
    ratio, x = np.empty_like(upper), np.empty_like(right)
    block = 256
    for part in prange((x.shape[1] + block - 1) // block):
        first, end = np.uint64(part * block), np.uint64(min((part + 1) * block, x.shape[1]))
        for j in range(first, end):
            ratio[0, j], x[0, j] = upper[0, j] / middle[0, j], right[0, j] / middle[0, j]
        for i in range(1, len(x)):
            for j in range(first, end):
                scale = 1 / (middle[i, j] - lower[i, j] * ratio[i - 1, j])
                ratio[i, j] = upper[i, j] * scale
                x[i, j] = (right[i, j] - lower[i, j] * x[i - 1, j]) * scale
        for i in range(len(x) - 2, -1, -1):
            for j in range(first, end):
                x[i, j] -= ratio[i, j] * x[i + 1, j]
    return x
