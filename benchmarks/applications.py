"""Kernels from applications, whose shapes and access patterns neither workloads.py nor variants.py has."""

from __future__ import annotations

from benchmarks.variants import doubles
from benchmarks.workloads import Array, Formula, MakeArrays, Namespace, normal, uniform


def lstm_cell(xp: Namespace, gates: Array, cell: Array) -> tuple[Array, Array]:
    width = cell.shape[1]
    keep, admit, show = (1.0 / (1.0 + xp.exp(-gates[:, i * width : (i + 1) * width])) for i in range(3))
    cell = keep * cell + admit * xp.tanh(gates[:, 3 * width :])
    return show * xp.tanh(cell), cell


def group_norm(xp: Namespace, x: Array, scale: Array) -> Array:
    """With the channels last, in groups of six."""
    groups = x.reshape(x.shape[0], x.shape[1], -1, 6)
    d = groups - xp.mean(groups, axis=(1, 3), keepdims=True)
    return (d / xp.sqrt(xp.mean(d * d, axis=(1, 3), keepdims=True) + 1e-5)).reshape(x.shape) * scale


def rotary(xp: Namespace, x: Array, cosines: Array, sines: Array) -> tuple[Array, Array]:
    even, odd = x[..., 0::2], x[..., 1::2]
    return even * cosines - odd * sines, even * sines + odd * cosines


def halve_image(xp: Namespace, image: Array) -> Array:
    rows, columns, channels = image.shape
    squares = image.reshape(rows // 2, 2, columns // 2, 2, channels)
    return xp.sqrt(xp.mean(squares * squares, axis=(1, 3)))


def to_planes(xp: Namespace, pixels: Array, mean: Array) -> Array:
    return xp.tanh(pixels - mean).T * xp.sum(pixels, axis=1)


def haversine(xp: Namespace, a: Array, b: Array) -> Array:
    """The squared half chords between all pairs of places."""
    apart = xp.sin(0.5 * (a[:, None, :] - b[None, :, :])) ** 2
    return apart[..., 0] + xp.cos(a[:, None, 0]) * xp.cos(b[None, :, 0]) * apart[..., 1]


def lennard_jones(xp: Namespace, atoms: Array) -> Array:
    apart = atoms[:, None, :] - atoms[None, :, :]
    inverse = 1.0 / (xp.sum(apart * apart, axis=-1, keepdims=True) + 0.5)
    return xp.sum(apart * inverse**4 * (2.0 * inverse**3 - 1.0), axis=1)


def viterbi_step(xp: Namespace, scores: Array, transitions: Array, emissions: Array) -> Array:
    return xp.max(scores[:, :, None] + transitions[None, :, :], axis=1) + emissions


def transform_points(xp: Namespace, matrices: Array, points: Array) -> Array:
    """Each point has its own projective matrix."""
    moved = xp.sum(matrices * points[:, None, :], axis=-1)
    return moved[:, :3] / (1.0 + xp.abs(moved[:, 3:]))


def layer_norm_gradient(xp: Namespace, given: Array, normed: Array, scale: Array) -> tuple[Array, Array, Array]:
    g = given * scale
    along = xp.mean(g * normed, axis=-1, keepdims=True)
    of_input = g - xp.mean(g, axis=-1, keepdims=True) - normed * along
    return of_input, xp.sum(given * normed, axis=0), xp.sum(given, axis=0)


APPLICATIONS: dict[str, tuple[Formula, MakeArrays]] = {
    "lstm_cell": (lstm_cell, lambda: [normal(509, 4 * 301), normal(509, 301)]),
    "group_norm": (group_norm, lambda: [normal(3, 2809, 78), uniform(78)]),
    "rotary": (rotary, lambda: [normal(13, 509, 82), uniform(509, 41), normal(509, 41)]),
    "halve_image": (halve_image, lambda: [uniform(542, 722, 3)]),
    "to_planes": (to_planes, lambda: [normal(100003, 7), normal(7)]),
    "haversine_f64": (haversine, lambda: doubles(normal(431, 2), normal(613, 2))),
    "lennard_jones_f64": (lennard_jones, lambda: doubles(normal(619, 3))),
    "viterbi_step": (viterbi_step, lambda: [normal(1201, 45), normal(45, 45), uniform(1201, 45)]),
    "transform_points": (transform_points, lambda: [normal(40009, 4, 4), normal(40009, 4)]),
    "layer_norm_gradient": (layer_norm_gradient, lambda: [normal(1217, 521), uniform(1217, 521), normal(521)]),
}
