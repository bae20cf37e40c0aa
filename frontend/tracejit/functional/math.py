"""Reductions and products."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import (
    Axes,
    DTypeLike,
    Operand,
    along,
    as_float,
    as_tensor,
    check_option,
    check_places_fit,
    composite,
    shape_error,
    widened,
    with_gradient,
)
from tracejit.functional import elemwise
from tracejit.functional.tensor import swapaxes

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["argmax", "argmin", "dot", "matmul", "max", "mean", "min", "norm", "normalize", "prod", "std", "sum", "var"]


@composite
def sum(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The sum over `axis`, by default of all elements."""
    return _core.reduce("sum", as_tensor(inp), axis, keepdims, None)


@composite
def prod(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The product over `axis`, by default of all elements."""
    return _core.reduce("prod", as_tensor(inp), axis, keepdims, None)


@composite
def max(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest over `axis`, by default of all elements; NaN if any is."""
    return _core.reduce("max", as_tensor(inp), axis, keepdims, None)


@composite
def min(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest over `axis`, by default of all elements; NaN if any is."""
    return _core.reduce("min", as_tensor(inp), axis, keepdims, None)


@composite
def mean(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """float32, unless the input is float64."""
    return _core.reduce("mean", as_tensor(inp), axis, keepdims, None)


@composite
def var(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Divides by the number of elements."""
    inp = widened(as_float(inp))
    deviation = inp - mean(inp, axis, True)
    return mean(deviation * deviation, axis, keepdims)


@composite
def std(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The root of `var`."""
    return elemwise.sqrt(var(inp, axis, keepdims))


def place_of_extreme(name: str, inp: Tensor, axis: Axes, keepdims: bool, dtype: DTypeLike) -> Tensor:
    """The first place of the "max" or "min", or of a NaN. Several axes count as one, in row-major order."""
    axes = _core.normalize_axes(axis, inp.ndim)
    if dtype is np.int32:
        check_places_fit(math.prod(inp.shape[i] for i in axes))
    places = _core.cast(_core.place_of_extreme(name, inp, axes), dtype)
    return _core.reshape(places, [1 if i in axes else size for i, size in enumerate(inp.shape)]) if keepdims else places


def pooled(reduction: str, x: Tensor, axes: Sequence[int], keepdims: bool = False) -> Tensor:
    """Reduces windows. Unlike that of `max`, the gradient of a tie goes to one element."""
    result = _core.reduce(reduction, x, axes, keepdims, None)
    if reduction != "max":
        return result

    def to_the_first(inputs: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> Tensor:
        (values,), places = inputs, _core.cast(0, np.int64)
        for axis in axes:
            places = places * values.shape[axis] + along(_core.iota(values.shape[axis], np.int64), axis, values.ndim)
        first = place_of_extreme("max", values, axes, True, np.int64)
        return elemwise.select(places == first, grads[0].reshape(first.shape), 0)

    return with_gradient([x], [result], to_the_first)[0]


@composite
def argmax(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The int32 place of the first NaN, or else of the first maximum. Several axes count as one, row-major."""
    return place_of_extreme("max", as_tensor(inp), axis, keepdims, np.int32)


@composite
def argmin(inp: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """As `argmax`, for the minimum."""
    return place_of_extreme("min", as_tensor(inp), axis, keepdims, np.int32)


@composite
def norm(inp: Operand, ord: float | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """A vector norm, the 2-norm by default. It needs `axis` unless the input is a vector."""
    inp = as_float(inp)
    if axis is None and inp.ndim != 1:
        raise TypeError(f"{_core.current_line()}: norm: needs an axis unless the input is a vector")
    size = elemwise.abs(widened(inp))
    if ord is None or ord == 2:
        result = elemwise.sqrt(sum(size * size, axis, keepdims))
    elif builtins.abs(ord) == math.inf:
        result = (max if ord > 0 else min)(size, axis, keepdims)
    elif ord == 0:
        result = sum(size != 0, axis, keepdims)
    else:
        result = sum(size**ord, axis, keepdims) ** (1 / ord)
    return _core.cast(result, inp.dtype)


@composite
def normalize(inp: Operand, ord: float | None = None, axis: Axes = None, eps: float = 1e-12) -> Tensor:
    """`inp` over its `norm` along `axis`, which is taken as at least `eps`."""
    x = as_float(inp)
    return _core.cast(widened(x) / elemwise.maximum(norm(widened(x), ord, axis, True), eps), x.dtype)


@composite
def matmul(
    inp1: Operand, inp2: Operand, transpose_a: bool = False, transpose_b: bool = False, compute_mode: str = "default"
) -> Tensor:
    """With NumPy's rules for batches and vectors. float16 is summed in float32 under either `compute_mode`."""
    check_option("compute_mode", compute_mode.lower(), ("default", "float32"))
    a, b = as_tensor(inp1), as_tensor(inp2)
    return (swapaxes(a, -1, -2) if transpose_a and a.ndim > 1 else a) @ (
        swapaxes(b, -1, -2) if transpose_b and b.ndim > 1 else b
    )


@composite
def dot(inp1: Operand, inp2: Operand) -> Tensor:
    """Of two vectors."""
    a, b = as_tensor(inp1), as_tensor(inp2)
    if a.ndim > 1 or b.ndim > 1:
        raise shape_error("dot", f"takes vectors, not {a.shape} and {b.shape}")
    return a.reshape(-1) @ b.reshape(-1)
