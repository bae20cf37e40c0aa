"""The programs of plain.py without mutation, and with their loops in `lax`, ready for `jax.jit`."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from benchmarks.workloads import Array, Results


def _repeat(steps: int, step: Callable[..., tuple[Array, ...]], *state: Array) -> Results:
    # Two steps a round let XLA swap buffers where it would otherwise copy.
    return lax.fori_loop(0, steps, lambda _, carried: step(*carried), state, unroll=2)


def jacobi(a: Array, steps: int) -> Array:
    def step(a: Array) -> tuple[Array]:
        return (a.at[1:-1, 1:-1].set(0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])),)

    return _repeat(steps, step, a)[0]


def heat_3d(u: Array, steps: int) -> Array:
    def step(u: Array) -> tuple[Array]:
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        around += u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        return (u.at[1:-1, 1:-1, 1:-1].set(0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * around),)

    return _repeat(steps, step, u)[0]


def maxwell(ex: Array, ey: Array, hz: Array, source: Array) -> Results:
    def step(fields: tuple[Array, Array, Array], strength: Array) -> tuple[Results, None]:
        ex, ey, hz = fields
        ey = ey.at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1])).at[0].set(strength)
        ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return (ex, ey, hz.at[:-1, :-1].set(hz[:-1, :-1] - 0.7 * curl)), None

    return lax.scan(step, (ex, ey, hz), source)[0]


def burgers(u: Array, v: Array, steps: int) -> Results:
    def advance(old: Array, u: Array, v: Array) -> Array:
        mid = old[1:-1, 1:-1]
        drift = u[1:-1, 1:-1] * (mid - old[1:-1, :-2]) + v[1:-1, 1:-1] * (mid - old[:-2, 1:-1])
        spread = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * mid
        return old.at[1:-1, 1:-1].set(mid - 0.1 * drift + 0.05 * spread)

    return _repeat(steps, lambda u, v: (advance(u, u, v), advance(v, u, v)), u, v)


def gray_scott(u: Array, v: Array, steps: int) -> Results:
    def laplacian(a: Array) -> Array:
        return jnp.roll(a, 1, 0) + jnp.roll(a, -1, 0) + jnp.roll(a, 1, 1) + jnp.roll(a, -1, 1) - 4 * a

    def step(u: Array, v: Array) -> tuple[Array, Array]:
        reaction = u * v * v
        return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.1 * v

    return _repeat(steps, step, u, v)


def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> Results:
    def step(position: Array, velocity: Array) -> tuple[Array, Array]:
        gaps = [position[:, axis] - position[:, axis, None] for axis in range(3)]
        squared = sum(gap * gap for gap in gaps) + 0.01
        pull = mass * lax.rsqrt(squared) / squared
        velocity += 1e-4 * jnp.stack([(pull * gap).sum(axis=1) for gap in gaps], axis=1)
        return position + 0.01 * velocity, velocity

    return _repeat(steps, step, position, velocity)


def covariance(samples: Array) -> tuple[Array, Array]:
    samples -= samples.mean(axis=0)
    result = samples.T @ samples / (len(samples) - 1)
    spread = jnp.sqrt(jnp.diag(result))
    return result, result / jnp.outer(spread, spread)


def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    def step(real: Array, imaginary: Array, rounds: Array) -> tuple[Array, Array, Array]:
        inside = real * real + imaginary * imaginary < 4
        return (
            jnp.where(inside, real * real - imaginary * imaginary + x, real),
            jnp.where(inside, 2 * real * imaginary + y[:, None], imaginary),
            rounds + inside,
        )

    zeros = jnp.zeros((len(y), len(x)))
    return _repeat(steps, step, zeros, zeros, zeros.astype(jnp.int64))[2]


def tridiagonal(lower: Array, middle: Array, upper: Array, right: Array) -> Array:
    def down(above: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[Results, Results]:
        pivot = row[1] - row[0] * above[0]
        solved = row[2] / pivot, (row[3] - row[0] * above[1]) / pivot
        return solved, solved

    def up(below: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        x = row[1] - row[0] * below
        return x, x

    zeros = jnp.zeros_like(right[0])
    return lax.scan(up, zeros, lax.scan(down, (zeros, zeros), (lower, middle, upper, right))[1], reverse=True)[1]
