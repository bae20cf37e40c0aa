"""Inverses and decompositions of batches of matrices. They are loops in the graph, and work in float64."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, at, composite, shape_error, with_gradient, with_rule
from tracejit.functional.control import while_loop
from tracejit.functional.elemwise import abs, copysign, select, sqrt
from tracejit.functional.math import argmax, argmin, max, min, sum
from tracejit.functional.ordering import order_along
from tracejit.functional.tensor import concat, eye, full, stack, swapaxes, zeros, zeros_like

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["cross", "det", "matinv", "svd"]

_MAX_SWEEPS = 40  # Jacobi's method converges quadratically, and seldom needs over 12.
_NEGLIGIBLE = 1e-14


def _as_batch(op: str, x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise shape_error(op, f"takes matrices, not an array of shape {x.shape}")
    return _core.cast(x, np.float64).reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def _turned(matrices: Tensor) -> Tensor:
    return swapaxes(matrices, -1, -2)


def _rows(matrices: Tensor, places: Tensor) -> Tensor:
    """For each matrix of a batch, the rows that its vector of `places` names."""
    return _core.gather(matrices, [_core.iota(matrices.shape[0], np.int32)[:, None], places])


@composite
def matinv(inp: Operand) -> Tensor:
    """By Gauss-Jordan elimination with partial pivoting. A singular matrix fails the call."""
    x = as_float(inp)
    matrices = _as_batch("matinv", x)
    size = matrices.shape[1]
    if matrices.shape[2] != size:
        raise shape_error("matinv", f"takes square matrices, not {x.shape}")
    places = _core.iota(size, np.int32)

    def eliminate(k: Tensor, system: Tensor) -> tuple[Tensor, Tensor]:
        best = argmax(select(places >= k, abs(system[:, :, k]), -1), 1, True)
        system = _rows(system, select(places == k, best, select(places == best, k, places)))
        pivot = system[:, k, k]
        _core.require_none(pivot == 0, "matinv: the matrix is singular")
        row = (system[:, k] / pivot[:, None])[:, None]
        return k + 1, select((places == k)[:, None], row, system - system[:, :, k][:, :, None] * row)

    system = concat([matrices, _core.broadcast_to(eye(size, dtype=np.float64), matrices.shape)], 2)
    _, system = while_loop(lambda k, _: k < size, eliminate, (0, system))
    inverse = _core.cast(system[:, :, size:], x.dtype).reshape(x.shape)
    return with_rule(inverse, [x], lambda grad, y, _: -_turned(y) @ grad @ _turned(y))


@composite
def det(inp: Operand) -> Tensor:
    """By Gaussian elimination with partial pivoting. Its gradient fails the call for a singular matrix."""
    x = as_float(inp)
    matrices = _as_batch("det", x)
    size = matrices.shape[1]
    if matrices.shape[2] != size:
        raise shape_error("det", f"takes square matrices, not {x.shape}")
    places, product = _core.iota(size, np.int32), full(matrices.shape[0], 1, dtype=np.float64)

    def eliminate(k: Tensor, rows: Tensor, product: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        best = argmax(select(places >= k, abs(rows[:, :, k]), -1), 1, True)
        rows = _rows(rows, select(places == k, best, select(places == best, k, places)))
        pivot = rows[:, k, k]
        factors = select((places > k) & (pivot != 0)[:, None], rows[:, :, k] / pivot[:, None], 0)
        return k + 1, rows - factors[:, :, None] * rows[:, k][:, None], product * select(best[:, 0] == k, pivot, -pivot)

    if size != 0:
        *_, product = while_loop(lambda k, *_: k < size, eliminate, (0, matrices, product))
    result = _core.cast(product, x.dtype).reshape(x.shape[:-2])
    return with_rule(result, [x], lambda grad, y, x: (grad * y)[..., None, None] * _turned(matinv(x)))


def _orthogonalized(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Rotates pairs of rows until all are orthogonal, by Jacobi's method. Gives them, and the product of the rotations.
    In round `r` row `i` pairs with row `(r - i) % n`, so any `n` rounds pair all rows."""
    batch, count, width = matrices.shape
    places = _core.iota(count, np.int32)

    def rotate(number: Tensor, calm_rounds: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        partners = (number - places) % count
        others = rows[:, partners]
        own = sum(rows[..., :width] ** 2, 2)
        shared, theirs = sum(rows[..., :width] * others[..., :width], 2), own[:, partners]
        is_skewed = (partners != places) & (abs(shared) > _NEGLIGIBLE * sqrt(own * theirs) + _NEGLIGIBLE**3)
        cotangent = (theirs - own) / (2 * shared)
        side = select(cotangent == 0, _core.cast(partners - places, np.float64), cotangent)
        tangent = select(is_skewed, copysign(1 / (abs(cotangent) + sqrt(1 + cotangent**2)), side), 0)[..., None]
        rotated = (rows - tangent * others) * (1 / sqrt(1 + tangent**2))
        return number + 1, select(sum(is_skewed) > 0, 0, calm_rounds + 1), rotated

    rows = concat([matrices, _core.broadcast_to(eye(count, dtype=np.float64), (batch, count, count))], 2)
    *_, rows = while_loop(lambda r, calm, _: (calm < count) & (r < _MAX_SWEEPS * count), rotate, (0, 0, rows))
    return rows[..., :width], rows[..., width:]


def _completed(rows: Tensor, known: Tensor) -> Tensor:
    """Replaces the rows of each matrix after its first `known`, which are zero, so that all are orthonormal."""
    places, columns = _core.iota(rows.shape[1], np.int32), _core.iota(rows.shape[2], np.int32)

    def extend(k: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        fresh = _core.cast(columns == argmin(sum(basis * basis, 1), 1, True), np.float64)[:, None]
        for _ in range(2):  # The second pass removes the first one's rounding.
            fresh = fresh - fresh @ swapaxes(basis, 1, 2) @ basis
        is_new = (places == k) & (k >= known[:, None])
        return k + 1, select(is_new[..., None], fresh / sqrt(sum(fresh * fresh, 2, True)), basis)

    first = min(concat([known, full(1, rows.shape[1])]))
    return as_tensor(while_loop(lambda k, _: k < rows.shape[1], extend, (first, rows))[1])


def _gradient_of_svd(_: list[Tensor], factors: list[Tensor], grads: list[Tensor]) -> Tensor:
    """The vectors that `full_matrices` adds are arbitrary, and pass none."""
    values, count = factors[1][..., None, :], factors[1].shape[-1]
    (u, of_u), (v, of_v) = (
        (each[..., :count] for each in pair) for pair in ((factors[0], grads[0]), map(_turned, (factors[2], grads[2])))
    )

    def quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
        """Equal or zero values are no obstacle unless a gradient reaches their vectors."""
        return dividend / select(dividend == 0, 1, divisor)

    left, right = _turned(u) @ of_u, _turned(v) @ of_v
    skew = (left - _turned(left)) * values + _turned(values) * (right - _turned(right))
    core = quotient(skew, values**2 - _turned(values) ** 2) + eye(count, dtype=u.dtype) * grads[1][..., None, :]
    beside_u, beside_v = quotient(of_u - u @ left, values), quotient(of_v - v @ right, values)
    return (u @ core + beside_u) @ _turned(v) + u @ _turned(beside_v)


@composite
def svd(inp: Operand, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """`(U, S, Vh)` as in NumPy, or just `S`."""
    x = as_float(inp)
    matrices = _as_batch("svd", x)
    is_tall = matrices.shape[1] > matrices.shape[2]
    scale = max(abs(matrices), (1, 2), True)
    scale = select(scale == 0, 1, scale)
    rows, rotation = _orthogonalized((swapaxes(matrices, 1, 2) if is_tall else matrices) / scale)
    order = order_along(sum(rows * rows, 2), 1, descending=True)
    rows, rotation = _rows(rows, order), _rows(rotation, order)
    values = sqrt(sum(rows * rows, 2))

    def result(batch: Tensor) -> Tensor:
        return _core.cast(batch, x.dtype).reshape(*x.shape[:-2], *batch.shape[1:])

    if not compute_uv and not _core.records_gradients():
        return result(values * scale[:, 0])
    has_direction = ~(values <= _NEGLIGIBLE * values[:, :1])
    rows = select(has_direction[..., None], rows / values[..., None], 0)
    if full_matrices:
        batch, count, width = rows.shape
        rows = concat([rows, zeros((batch, width - count, width), dtype=np.float64)], 1)
    rows = _completed(rows, sum(has_direction, 1))
    left, right = (rows, rotation) if is_tall else (rotation, rows)
    factors = [result(swapaxes(left, 1, 2)), result(values * scale[:, 0]), result(right)]
    factors = with_gradient([x], factors, _gradient_of_svd)
    return tuple(factors) if compute_uv else factors[1]


@composite
def cross(a: Operand, b: Operand, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Tensor:
    """As `numpy.cross`. A vector of two has a zero third component, and two such give only the product's third."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    vectors = []
    for vector, given in zip((as_tensor(a), as_tensor(b)), axes, strict=False):
        place = _core.normalize_axis(given, vector.ndim)
        if vector.shape[place] not in (2, 3):
            raise shape_error("cross", f"takes vectors of 2 or 3, but axis {given} of {vector.shape} is neither")
        vectors.append([vector[at(place, i)] for i in range(vector.shape[place])])
    (ax, ay, az), (bx, by, bz) = ([*vector, zeros_like(vector[0])][:3] for vector in vectors)
    third = ax * by - ay * bx
    if len(vectors[0]) == len(vectors[1]) == 2:
        return third
    return stack([ay * bz - az * by, az * bx - ax * bz, third], axes[2])
