"""The same kinds of work as in workloads.py, with other formulas, odd sizes, narrow axes, transposes and float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Array, Formula, MakeArrays, Namespace, normal, uniform


def swiglu(xp: Namespace, x: Array) -> Array:
    gate, value = x[:, :1001], x[:, 1001:]
    return gate / (1.0 + xp.exp(-gate)) * value


def rms_norm(xp: Namespace, x: Array, g: Array) -> Array:
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * g


def log_softmax(xp: Namespace, x: Array) -> Array:
    s = x - xp.max(x, axis=-1, keepdims=True)
    return s - xp.log(xp.sum(xp.exp(s), axis=-1, keepdims=True))


def column_softmax(xp: Namespace, x: Array) -> Array:
    e = xp.exp(x - xp.max(x, axis=0, keepdims=True))
    return e / xp.sum(e, axis=0, keepdims=True)


def unit_vectors(xp: Namespace, v: Array) -> Array:
    return v / xp.sqrt(xp.sum(v * v, axis=-1, keepdims=True) + 1e-12)


def normalize_image(xp: Namespace, image: Array, mean: Array, deviation: Array) -> Array:
    return xp.clip((image - mean) / (deviation + 0.5), -1.0, 1.0)


def symmetrize(xp: Namespace, a: Array) -> Array:
    return 0.5 * (a + a.T) * xp.exp(-xp.abs(a - a.T))


def channel_moments(xp: Namespace, x: Array) -> tuple[Array, Array]:
    mean = xp.mean(x, axis=(0, 2), keepdims=True)
    return mean, xp.mean((x - mean) ** 2, axis=(0, 2), keepdims=True)


def column_range(xp: Namespace, x: Array) -> Array:
    return xp.max(x, axis=0) - xp.min(x, axis=0)


def huber_loss(xp: Namespace, prediction: Array, target: Array) -> Array:
    error = xp.abs(prediction - target)
    return xp.mean(xp.where(error < 1.0, 0.5 * error * error, error - 0.5))


def gaussian_density(xp: Namespace, x: Array, centres: Array) -> Array:
    return xp.mean(xp.exp(-8.0 * (x[:, None] - centres[None, :]) ** 2), axis=1)


def rotate(xp: Namespace, x: Array, y: Array, angle: Array) -> tuple[Array, Array]:
    return x * xp.cos(angle) - y * xp.sin(angle), x * xp.sin(angle) + y * xp.cos(angle)


def laplacian(xp: Namespace, u: Array) -> Array:
    faces = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return faces + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6.0 * u[1:-1, 1:-1, 1:-1]


def doubles(*arrays: NDArray[Any]) -> list[NDArray[np.float64]]:
    return [array.astype(np.float64) for array in arrays]


VARIANTS: dict[str, tuple[Formula, MakeArrays]] = {
    "swiglu": (swiglu, lambda: [normal(333, 2002)]),
    "rms_norm": (rms_norm, lambda: [normal(1531, 389), uniform(389)]),
    "log_softmax_narrow": (log_softmax, lambda: [normal(50021, 10)]),
    "column_softmax": (column_softmax, lambda: [normal(1021, 517)]),
    "unit_vectors": (unit_vectors, lambda: [normal(200003, 3)]),
    "normalize_image": (normalize_image, lambda: [uniform(481, 641, 3), normal(3), uniform(3)]),
    "symmetrize": (symmetrize, lambda: [normal(769, 769)]),
    "channel_moments": (channel_moments, lambda: [normal(31, 67, 441)]),
    "column_range_narrow": (column_range, lambda: [normal(150001, 5)]),
    "huber_loss_f64": (huber_loss, lambda: doubles(normal(500009), uniform(500009))),
    "gaussian_density_f64": (gaussian_density, lambda: doubles(normal(1009), normal(503))),
    "rotate": (rotate, lambda: [normal(300007), uniform(300007), uniform(300007, low=-9.0, high=9.0)]),
    "laplacian": (laplacian, lambda: [normal(97, 101, 103)]),
}
