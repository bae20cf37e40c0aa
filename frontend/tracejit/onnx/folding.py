"""Computes small integer and float arrays on the host, from constants and symbolic sizes. A fold that gives None
leaves its node to the graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._ops import kind_of
from tracejit.onnx.values import (
    INT64,
    MAX_FOLDED,
    Sizes,
    Value,
    decided,
    greatest,
    has_data,
    ints,
    is_exactly,
    known,
    least,
    objects,
)

FOLDS: dict[str, Callable[..., Value]] = {}

_BOOL = np.dtype(np.bool_)
_LARGEST_SIZE = 1 << 40  # Products of sizes must stay within 64 bits.
_LARGEST_FACTOR = 1 << 10  # A float32 then holds its product with any likely size exactly.


def _fold(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return lambda function: FOLDS.setdefault(name, function)


def _items(value: Value) -> NDArray[Any] | None:
    """As whole numbers, if it has only those."""
    if type(value) is Sizes:
        return value.items if value.divisor == 1 else None
    numbers = value.reshape(-1).tolist()
    if value.dtype.kind == "c" or not all(abs(number) < _LARGEST_SIZE and number == int(number) for number in numbers):
        return None
    return objects(map(int, numbers), value.shape)


def _is_small(*shapes: tuple[int, ...]) -> bool:
    try:
        return math.prod(np.broadcast_shapes(*shapes)) <= MAX_FOLDED
    except ValueError:  # The lowering has the better message.
        return False


def _on_sizes(function: Callable[..., Any], values: tuple[Value, ...], dtype: np.dtype[Any]) -> Value:
    arrays = [items for value in values if not has_data(value) and (items := _items(value)) is not None]
    if len(arrays) < len(values):
        return None
    together = np.broadcast(*arrays)
    return known(objects((function(*items) for items in together), together.shape), dtype)


def _elementwise(name: str, on_arrays: Callable[..., Any], on_sizes: Any = None, dtype: Any = None) -> None:
    def fold(*values: Value) -> Value:
        if not _is_small(*(value.shape for value in values)):
            return None
        result_dtype = dtype or values[-1].dtype
        if all(type(value) is np.ndarray for value in values):
            with np.errstate(all="ignore"):
                return np.asarray(on_arrays(*values), result_dtype)
        return on_sizes and _on_sizes(on_sizes, values, result_dtype)

    FOLDS[name] = fold


# A comparison of sizes is a size too, 0 or 1, so it puts no condition on the graph.
def _less(a: Any, b: Any) -> Any:
    return least(greatest(b - a, 0), 1)


def _equal(a: Any, b: Any) -> Any:
    if is_exactly(b, -1) and decided(lambda: a >= 0):  # Exporters look for this marker in each shape to expand to.
        return 0
    return 1 - least(abs(a - b), 1)


def _quotient(a: Any, b: Any) -> Any:
    """Rounded toward zero. The usual case is worth a condition, as it keeps sizes simple."""
    if _core.estimate_size(a) >= 0 and decided(lambda: a >= 0 and b > 0):
        return a // b
    return abs(a) // abs(b) * (1 - 2 * _less(a, 0)) * (1 - 2 * _less(b, 0))


def _divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


for _name, *_rules in (
    ("Add", np.add, operator.add),
    ("Sub", np.subtract, operator.sub),
    ("Neg", np.negative, operator.neg),
    ("Abs", np.abs, abs),
    ("Min", lambda *x: functools.reduce(np.minimum, x), lambda *x: functools.reduce(least, x)),
    ("Max", lambda *x: functools.reduce(np.maximum, x), lambda *x: functools.reduce(greatest, x)),
    ("Where", np.where, lambda c, a, b: b + c * (a - b)),
    ("Not", np.logical_not, lambda a: 1 - a),
    ("And", np.logical_and, least),
    ("Or", np.logical_or, greatest),
    ("Equal", np.equal, _equal, _BOOL),
    ("Less", np.less, _less, _BOOL),
    ("Greater", np.greater, lambda a, b: _less(b, a), _BOOL),
    ("LessOrEqual", np.less_equal, lambda a, b: 1 - _less(b, a), _BOOL),
    ("GreaterOrEqual", np.greater_equal, lambda a, b: 1 - _less(a, b), _BOOL),
    ("Sqrt", np.sqrt),
    ("Reciprocal", np.reciprocal),
    ("whole Mul", np.multiply, operator.mul),
    ("whole Div", _divide, _quotient),
    ("whole Floor", np.floor, operator.pos),
    ("whole Ceil", np.ceil, operator.pos),
    ("floored Mod", np.mod, operator.mod),
    ("truncated Mod", np.fmod, lambda a, b: a - b * _quotient(a, b)),
):
    _elementwise(_name, *_rules)


def _scaled(a: Value, b: Value, power: int) -> Value:
    """Float sizes times a constant or its reciprocal, where that is rounded at most once, as in `floor(n * 0.5)`."""
    if type(a) is not Sizes or a.divisor != 1 or type(b) is not np.ndarray or not _is_small(a.shape, b.shape):
        return None
    if not b.size or not all(1 / _LARGEST_FACTOR <= abs(number) <= _LARGEST_FACTOR for number in b.flat):
        return None
    factors = [Fraction(float(number)) ** power for number in b.flat]
    divisor = math.lcm(*(factor.denominator for factor in factors))
    if max(divisor, *(abs(factor.numerator) for factor in factors)) > _LARGEST_FACTOR:
        return None
    pairs = np.broadcast(a.items, objects((int(factor * divisor) for factor in factors), b.shape))
    return known(objects((size * factor for size, factor in pairs), pairs.shape), a.dtype, divisor)


@_fold("Mul")
def _mul(a: Value, b: Value) -> Value:
    whole = FOLDS["whole Mul"](a, b)
    if whole is not None or kind_of(a.dtype) != "f":
        return whole
    return _scaled(a, b, 1) if type(a) is Sizes else _scaled(b, a, 1)


@_fold("Div")
def _div(a: Value, b: Value) -> Value:
    if kind_of(a.dtype) == "f" and Sizes in (type(a), type(b)):
        return _scaled(a, b, -1)
    return FOLDS["whole Div"](a, b)


@_fold("Mod")
def _mod(a: Value, b: Value, fmod: int = 0) -> Value:
    return FOLDS["truncated Mod" if fmod else "floored Mod"](a, b)


def _rounded(x: Sizes, divide: Callable[[Any, int], Any], dtype: np.dtype[Any]) -> Value:
    return known(objects((divide(item, x.divisor) for item in x.items.flat), x.shape), dtype)


@_fold("Floor")
def _floor(x: Value) -> Value:
    return _rounded(x, operator.floordiv, x.dtype) if type(x) is Sizes else FOLDS["whole Floor"](x)


@_fold("Ceil")
def _ceil(x: Value) -> Value:
    return _rounded(x, lambda n, d: (n + d - 1) // d, x.dtype) if type(x) is Sizes else FOLDS["whole Ceil"](x)


@_fold("Cast")
def cast(x: Value, to: np.dtype[Any], **_: Any) -> Value:
    if x.dtype == to:
        return x
    if type(x) is np.ndarray:
        if kind_of(x.dtype) == "f" and to.kind in "iu":
            bounds = np.iinfo(to)
            if not all(bounds.min <= float(number) <= bounds.max for number in x.flat):
                return None  # The graph saturates.
        with np.errstate(all="ignore"):
            return x.astype(to)
    if has_data(x) or (to != _BOOL and (to.kind not in "if" or to.itemsize < 4)):
        return None
    if to == _BOOL:
        return _rounded(x, lambda n, _: least(abs(n), 1), to)
    return Sizes(x.items, to, x.divisor) if to.kind == "f" or x.divisor == 1 else _rounded(x, _quotient, to)


def moved(function: Callable[..., Any], x: Value, *others: Value, **attributes: Any) -> Value:
    """The fold of a lowering that only moves elements."""
    if Sizes in map(type, others):
        return None
    result = function(x.items if type(x) is Sizes else x, *others, **attributes)

    def wrap(items: Any) -> Value:
        return known(items, x.dtype, x.divisor) if type(x) is Sizes else np.asarray(items)

    return [wrap(part) for part in result] if type(result) is list else wrap(result)


@_fold("Gather")
def _gather(x: Value, indices: Value, axis: int = 0) -> Value:
    if type(indices) is Sizes or not -x.ndim <= axis < x.ndim or indices.size * x.size > MAX_FOLDED * x.shape[axis]:
        return None
    if not all(-x.shape[axis] <= index < x.shape[axis] for index in indices.flat):
        return None
    axis %= x.ndim
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return moved(lambda items: items.take(indices.reshape(-1), axis).reshape(shape), x)


@_fold("Concat")
def _concat(*parts: Value, axis: int) -> Value:
    if sum(part.size for part in parts) > MAX_FOLDED:
        return None
    if all(type(part) is np.ndarray for part in parts):
        return np.concatenate(parts, axis)
    arrays = [
        part.astype(object) if type(part) is np.ndarray and part.dtype == INT64 else _items(part) for part in parts
    ]
    return None if any(array is None for array in arrays) else known(np.concatenate(arrays, axis), parts[0].dtype)  # type: ignore[arg-type]


@_fold("Expand")
def _expand(x: Value, shape: Value) -> Value:
    if type(shape) is Sizes or not _is_small(x.shape, wanted := tuple(ints(shape))):
        return None
    return moved(lambda items: np.broadcast_to(items, np.broadcast_shapes(x.shape, wanted)), x)


@_fold("ConstantOfShape")
def _constant_of_shape(shape: Value, value: Value = None) -> Value:
    return _expand(np.zeros((), np.float32) if value is None else value.reshape(()), shape)


@_fold("Range")
def _range(*bounds: Value, **_: Any) -> Value:
    if Sizes in map(type, bounds) or bounds[0].dtype.kind != "i" or not bounds[2].item():
        return None
    numbers = range(*(bound.item() for bound in bounds))
    return None if numbers[MAX_FOLDED:] else np.array(numbers, bounds[0].dtype)


def _reduction(name: str, combine: Callable[[Any, Any], Any]) -> None:
    def fold(x: Value, axes: Value = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        if x.ndim != 1 or not x.size or x.dtype.kind != "i" or has_data(x) or noop_with_empty_axes:
            return None
        if ints(axes) not in ([], [0], [-1]) or (items := _items(x)) is None:
            return None
        total = functools.reduce(combine, items.flat)
        if type(total) is int and abs(total) >= _LARGEST_SIZE:
            return None
        return known(objects([total], (1,) * keepdims), x.dtype)

    FOLDS[name] = fold


_reduction("ReduceProd", operator.mul)
_reduction("ReduceSum", operator.add)
_reduction("ReduceMin", least)
_reduction("ReduceMax", greatest)
