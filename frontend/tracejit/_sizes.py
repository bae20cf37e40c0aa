"""Shapes, and the symbolic ints in them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core


class Shape(tuple[int, ...]):
    """A Tensor's sizes."""

    __slots__ = ()

    def numpy(self) -> NDArray[np.int32]:
        return np.array([int(size) for size in self], dtype=np.int32)


def _is_size(value: object) -> bool:
    return type(value) is SymInt or (type(value) is int and abs(value) < 1 << 60)


def _as_int(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    """A method that works on the plain int, and so fixes the size. Arrays are left to take it as an operand."""

    def method(self: SymInt, *others: Any) -> Any:
        if others and isinstance(others[0], _core.TensorBase | _core.StandInBase):
            return NotImplemented
        return function(others[0], int(self)) if reflected else function(int(self), *others)

    return method


def _arithmetic(name: str, reflected: bool = False) -> Callable[..., Any]:
    plain = _as_int(getattr(operator, name), reflected)

    def method(self: SymInt, other: Any) -> Any:
        if not _is_size(other):
            return plain(self, other)
        return _core.combine_sizes(name, other, self) if reflected else _core.combine_sizes(name, self, other)

    return method


def _comparison(name: str, decide: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    plain = _as_int(getattr(operator, name))
    return lambda self, other: decide(self, other) if _is_size(other) else plain(self, other)


class SymInt(_core.SymIntBase):
    """An int that is a symbol in the graph. Sums, products and quotients stay symbolic. Anything that needs the value
    records a condition, and the graph then serves only calls that meet it."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        return _core.fix_size(self)

    __int__ = __index__

    def __bool__(self) -> bool:
        return not _core.sizes_equal(self, 0)

    def __neg__(self) -> int:
        return _core.combine_sizes("sub", 0, self)

    def __pos__(self) -> SymInt:
        return self

    def __abs__(self) -> int:
        return _core.combine_sizes("max", self, -self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(int, name):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(int(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(value, _core.StandInBase) for value in (*inputs, *options.get("out", ()))):
            return NotImplemented
        return getattr(ufunc, method)(*(int(value) if type(value) is SymInt else value for value in inputs), **options)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[int]]:
        return self.__reduce__()

    __eq__ = _comparison("eq", _core.sizes_equal)
    __ne__ = _comparison("ne", lambda a, b: not _core.sizes_equal(a, b))
    __le__ = _comparison("le", _core.sizes_ordered)
    __ge__ = _comparison("ge", lambda a, b: _core.sizes_ordered(b, a))
    __lt__ = _comparison("lt", lambda a, b: not _core.sizes_ordered(b, a))
    __gt__ = _comparison("gt", lambda a, b: not _core.sizes_ordered(a, b))
    __hash__ = _as_int(hash)
    __float__ = _as_int(float)
    __repr__ = _as_int(repr)
    __format__ = _as_int(format)
    __round__ = _as_int(round)
    __invert__ = _as_int(operator.invert)
    __trunc__ = __floor__ = __ceil__ = __pos__
    __divmod__ = _as_int(divmod)
    __rdivmod__ = _as_int(divmod, reflected=True)


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    setattr(SymInt, f"__{_name}__", _arithmetic(_name))
    setattr(SymInt, f"__r{_name}__", _arithmetic(_name, reflected=True))
for _name in ("truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
    setattr(SymInt, f"__{_name}__", _as_int(getattr(operator, f"__{_name}__")))
    setattr(SymInt, f"__r{_name}__", _as_int(getattr(operator, f"__{_name}__"), reflected=True))
