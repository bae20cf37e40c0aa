"""Lowerings of matrix and tensor products."""

from __future__ import annotations

import itertools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.lowering import (
    array,
    as_array,
    as_result,
    common_dtype,
    exact,
    expect,
    in_order,
    is_integer,
    lowers,
    widened_halves,
)
from tracejit._numpy.matrices import above_diagonal
from tracejit._numpy.views import at_least
from tracejit._ops import DTypeLike
from tracejit.functional import contraction

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _promoted(values: Sequence[Any]) -> list[Any]:
    arrays = [array(value) for value in values]
    dtype = common_dtype(arrays)
    return [exact(one, dtype) for one in arrays]


@lowers(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = _promoted((a, b))
    expect(not isinstance(axes, int) or 0 <= axes <= min(left.ndim, right.ndim))
    return as_array(contraction.contract_axes(left, right, axes))


def _summed_product(a: Any, b: Any, axis_of_b: int) -> Any:
    a, b = array(a), array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    left, right = _promoted((a, b))
    return as_result(contraction.contract_axes(left, right, (-1, max(axis_of_b, -b.ndim))))


@lowers(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) > 0 and 0 < np.ndim(b) <= 2:
        return array(a) @ array(b)
    return _summed_product(a, b, -2)


@lowers(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return _summed_product(a, b, -1)


@lowers(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return a.reshape(a.size).conj() @ b.reshape(b.size)


def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(array(x), axis, -1) for x in (x1, x2))
    expect(a.shape[-1] == b.shape[-1])
    dtype = np.result_type(a.dtype, b.dtype)
    products = widened_halves(array(a, dtype)).conj() * b
    return products.sum(-1, dtype=products.dtype).astype(dtype, copy=False)


def matvec(x1: Any, x2: Any) -> Any:
    expect(np.ndim(x1) >= 2 and np.ndim(x2) >= 1)
    return (array(x1) @ array(x2)[..., None])[..., 0]


def vecmat(x1: Any, x2: Any) -> Any:
    expect(np.ndim(x1) >= 1 and np.ndim(x2) >= 2)
    return (array(x1).conj()[..., None, :] @ array(x2))[..., 0, :]


@lowers(np.outer)
def _outer(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return a.reshape(a.size, 1) * b.reshape(1, b.size)


@lowers(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any) -> Any:
    expect(np.ndim(x1) == np.ndim(x2) == 1)
    return _outer(x1, x2)


lowers(np.linalg.vecdot)(vecdot)
lowers(np.linalg.tensordot)(_tensordot)
lowers(np.linalg.matmul)(lambda x1, x2: array(x1) @ array(x2))


@lowers(np.kron)
def _kron(a: Any, b: Any) -> Any:
    expect(np.ndim(a) > 0 and np.ndim(b) > 0 and max(np.ndim(a), np.ndim(b)) <= 8)
    rank = max(np.ndim(a), np.ndim(b))
    a, b = at_least(rank, array(a)), at_least(rank, array(b))
    product = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return product.reshape([outer * inner for outer, inner in zip(a.shape, b.shape, strict=True)])


@lowers(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(array(a), axisa, -1), np.moveaxis(array(b), axisb, -1)
    expect(a.shape[-1] == 3 and b.shape[-1] == 3)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(parts, -1), -1, axisc)


lowers(np.linalg.cross)(lambda x1, x2, *, axis=-1: _cross(x1, x2, axis=axis))


def _as_equation(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """`einsum` also takes each operand followed by a list of numbers, and perhaps a last list for the output."""
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]

    def term(labels: Sequence[Any]) -> str:
        expect(all(label is Ellipsis or (is_integer(label) and 0 <= label < len(_LETTERS)) for label in labels))
        return "".join("..." if label is Ellipsis else _LETTERS[label] for label in labels)

    output = f"->{term(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(term, arguments[1::2])) + output, arguments[:-1:2]


def _order_of_einsum(operands: Sequence[Any], labels: Sequence[tuple[int, ...]], output: Sequence[int]) -> list[int]:
    """NumPy lays out the result as an elementwise one over all labels, the summed ones last."""
    every = [*output, *sorted({label for own in labels for label in own} - set(output))]
    expect(len(every) <= _core.max_rank)
    views = []
    for operand, own in zip(operands, labels, strict=True):
        view, axes = contraction.without_repeats(operand, own)
        view = _core.transpose(view, [axes.index(label) for label in every if label in axes])
        views.append(view[tuple(slice(None) if label in axes else None for label in every)])
    return [axis for axis in _core.memory_order(views) if axis < len(output)]


@lowers(np.einsum)
def _einsum(*arguments: Any, optimize: Any = False, dtype: DTypeLike = None, casting: Any = "safe") -> Any:
    equation, given = _as_equation(arguments)
    operands = [array(operand) for operand in given]
    labels, output = contraction.parse_equation(equation, (operand.ndim for operand in operands))
    if len(operands) == 1 and output and set(output) == set(labels[0]):  # NumPy gives a view.
        expect(dtype is None and _core.is_traced(given[0]))
        view, axes = contraction.without_repeats(operands[0], labels[0])
        return _core.transpose(view, [axes.index(label) for label in output])
    dtype = common_dtype(operands) if dtype is None else dtype
    expect(all(np.can_cast(operand.dtype, dtype, casting) for operand in operands))
    result = contraction.contract([exact(operand, dtype) for operand in operands], labels, output)
    if optimize or len(output) < 2:
        return as_result(result)
    return in_order(result, _order_of_einsum(operands, labels, output))


@lowers(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any]) -> Any:
    if len(arrays) == 2:
        return dot(*arrays)
    operands = _promoted(arrays)
    expect(len(operands) > 2 and all(one.ndim == 2 for one in operands[1:-1]))
    first, last = operands[0].ndim, operands[-1].ndim
    expect(
        first in (1, 2) and last in (1, 2) and all(a.shape[-1] == b.shape[0] for a, b in itertools.pairwise(operands))
    )
    labels: list[tuple[int, ...]] = list(itertools.pairwise(range(len(operands) + 1)))
    labels[0], labels[-1] = labels[0][2 - first :], labels[-1][:last]
    return as_result(contraction.contract(operands, labels, labels[0][:-1] + labels[-1][1:]))


@lowers(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    expect(is_integer(n) and n >= 0 and a.ndim >= 2 and a.shape[-1] == a.shape[-2])
    if n == 0:
        return np.full_like(a, above_diagonal(a.shape[-1], a.shape[-1]) == 0)
    if n == 1:
        return a
    root = _matrix_power(a, n // 2)
    return root @ root @ a if n % 2 else root @ root
