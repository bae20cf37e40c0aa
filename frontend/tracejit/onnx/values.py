"""What a name in a model stands for while it is traced, and conversions between the three kinds.

A Tensor is in the graph. A small constant is an ndarray, and a small array computed from shapes is `Sizes`: both stay
on the host, so that shape arithmetic leaves no op behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._sizes import SymInt
from tracejit._tensor import Tensor
from tracejit.onnx.errors import ModelError

Value: TypeAlias = Any
"""A Tensor, an ndarray or `Sizes`; a tuple of them for a sequence; None for an input that is left out. An attribute
that later opsets made an input is a number or a list."""

INT64 = np.dtype(np.int64)
MAX_FOLDED = 64
"""The most elements of a result on the host. Masks and positions are larger, and the compiler wants their formulas."""


@dataclass(slots=True, eq=False)
class Sizes:
    items: NDArray[Any]
    """Ints and symbolic ints; also 0-d Tensors, where a shape was joined from sizes and data."""
    dtype: np.dtype[Any] = INT64
    divisor: int = 1
    """Of all the items, for a float dtype."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.items.shape

    @property
    def ndim(self) -> int:
        return self.items.ndim

    @property
    def size(self) -> int:
        return self.items.size


class NotConstant(Exception):
    """An op needs these values while it is traced, and they depend on data."""

    def __init__(self, values: list[Value]) -> None:
        super().__init__("an input that decides the structure of the op depends on data")
        self.values = values


def objects(items: Iterable[Any], shape: Any = -1) -> NDArray[Any]:
    """`np.array` would ask each symbolic int for its value."""
    return np.fromiter(items, object).reshape(shape)


def known(items: NDArray[Any], dtype: np.dtype[Any] = INT64, divisor: int = 1) -> Value:
    """An ndarray if no symbol is left."""
    if not all(type(item) is int for item in items.flat):
        return Sizes(items, dtype, divisor)
    return np.asarray(items.astype(np.int64) if divisor == 1 else items.astype(np.float64) / divisor).astype(dtype)


def has_data(value: Value) -> bool:
    return type(value) is Tensor or (type(value) is Sizes and any(type(item) is Tensor for item in value.items.flat))


def tensor(value: Value) -> Any:
    if type(value) is np.ndarray:
        # The compiler simplifies with a number, and treats any other array as a weight.
        if value.size and value.dtype.kind != "c" and value.tobytes() == value.flat[:1].tobytes() * value.size:
            number = _core.cast(value.item(0), value.dtype)
            return _core.broadcast_to(number, value.shape) if value.ndim else number
        return _core.copy_to_tensor(np.require(value, requirements="A"))
    if type(value) is Sizes:
        parts = [_core.reshape(_core.cast(item, INT64), 1) for item in value.items.flat]
        result = _core.cast(_core.reshape(_core.concat(parts, 0), value.shape), value.dtype)
        return result if value.divisor == 1 else result / value.divisor
    return value


def constant(value: Value) -> NDArray[Any]:
    """For an input that decides which ops are recorded. A symbolic size is fixed."""
    if type(value) is Sizes and not has_data(value):
        return np.asarray(known(objects(map(int, value.items.flat), value.shape), value.dtype, value.divisor))
    if not isinstance(value, Tensor | Sizes):
        return np.asarray(value)
    try:
        return np.asarray(tensor(value).numpy())
    except _core.TraceError:
        raise NotConstant([value]) from None


def ints(value: Value) -> list[int]:
    return [] if value is None else list(map(int, constant(value).reshape(-1).tolist()))


def number(value: Value) -> Any:
    return constant(value).item()


def sizes(value: Value) -> list[Any]:
    """The elements as ints or symbolic ints. The graph binds those that depend on data."""
    if type(value) is Sizes:
        return [_core.as_size(item) if type(item) is Tensor else item for item in value.items.flat]
    if type(value) is Tensor:
        return [_core.as_size(item) for item in _core.reshape(value, -1)]
    return ints(value)


def size(value: Value) -> Any:
    found = sizes(value)
    if len(found) != 1:
        raise ModelError(f"expected one integer, but got {len(found)}")
    return found[0]


def is_exactly(size: Any, value: int) -> bool:
    """Whatever the symbols are. It records no condition."""
    return type(size) is int and size == value


def is_symbolic(size: Any) -> bool:
    return type(size) is SymInt


def decided(question: Callable[[], bool]) -> bool | None:
    """The answer for this call's sizes, which becomes a condition of the graph. None if it depends on data."""
    try:
        return question()
    except _core.TraceError:
        return None


def least(a: Any, b: Any) -> Any:
    return _core.combine_sizes("min", a, b)


def greatest(a: Any, b: Any) -> Any:
    return _core.combine_sizes("max", a, b)
