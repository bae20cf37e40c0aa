"""Shapes, the symbolic ints in them, and the floats that are computed from those."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._usage import is_permuting

_MAX_STEPS = 16  # Each use of a symbolic float records its whole formula.
_FINEST = 1024  # Floats such as 1.5 and 0.25 are multiples of one over this, and multiply a size exactly.


class Shape(tuple[int, ...]):
    """A Tensor's sizes."""

    __slots__ = ()

    def numpy(self) -> NDArray[np.int32]:
        return np.array([int(size) for size in self], dtype=np.int32)


def _is_size(value: object) -> bool:
    return type(value) is SymInt or (type(value) is int and abs(value) < 1 << 60)


def plain(value: Any) -> Any:
    """The number that a symbolic one stands for, which fixes the sizes in it. Anything else stays as it is."""
    return value._value() if isinstance(value, Symbolic) else value


def _on_value(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    """A method that works on the plain number. Arrays are left to take the symbolic one as an operand."""

    def method(self: Symbolic, *others: Any) -> Any:
        if others and isinstance(others[0], _core.TensorBase | _core.StandInBase):
            return NotImplemented
        operands = [self._value(), *map(plain, others)]
        return function(*(reversed(operands) if reflected else operands))

    return method


def _fraction(value: Any) -> tuple[Any, int] | None:
    """A number as a size over a positive constant, if no more than its last division has rounded."""
    if _is_size(value):
        return value, 1
    if type(value) is not SymFloat:
        is_short = abs(value) <= _FINEST and (value * _FINEST).is_integer()
        return value.as_integer_ratio() if is_short else None
    if value._function not in (operator.add, operator.sub, operator.mul, operator.truediv):
        return None
    left, right = map(_fraction, value._operands)
    if not (left and right) or (left[1] * right[1]).bit_count() != 1:
        return None
    (a, b), (c, d) = left, right
    if value._function is operator.truediv:
        result = (a * d, b * c) if type(c) is int and c > 0 else None
    else:
        result = a * c if value._function is operator.mul else value._function(a * d, c * b), b * d
    return result if result and all(abs(each) < 1 << 52 for each in (a, c, *result)) else None


def _is_positive(value: Any) -> bool:
    """It may be unsure, and say no. It records conditions on sizes, but fixes none."""
    if type(value) is SymFloat:
        if value._function is operator.sub and (exact := _fraction(value)):
            return bool(exact[0] > 0)
        return value._function is not operator.sub and all(map(_is_positive, value._operands[: value._signed]))
    return bool(value > 0)


def _combine(name: str, a: Any, b: Any) -> Any:
    """The result as a symbolic number; None if it cannot be one."""
    if _is_size(a) and _is_size(b) and name not in ("truediv", "pow"):
        return _core.combine_sizes(name, a, b)
    if name == "pow" and _is_size(a) and type(b) is int and 0 <= b <= 3:
        return math.prod([a] * b)
    if not all(_is_size(each) or type(each) in (float, np.float64, SymFloat) for each in (a, b)):
        return None
    # Python raises where a graph would give an infinity or NaN.
    if name == "pow":
        is_real = (type(b) in (float, np.float64) or (type(b) is int and b < 0)) and abs(b) <= 4
        is_safe = is_real and _is_positive(a)
    else:
        is_safe = _is_positive(b) if name == "truediv" else name in ("add", "sub", "mul")
    result = SymFloat(getattr(operator, name), a, b) if is_safe and _core.is_recording() else None
    return result if result is not None and result._steps <= _MAX_STEPS else None


def _arithmetic(name: str, reflected: bool = False) -> Callable[..., Any]:
    on_value = _on_value(getattr(operator, name), reflected)

    def method(self: Symbolic, other: Any, *modulus: Any) -> Any:
        if modulus:
            return pow(*map(plain, (other, self) if reflected else (self, other)), *map(plain, modulus))
        try:
            result = _combine(name, other, self) if reflected else _combine(name, self, other)
        except OverflowError:  # Python's integers have no limit.
            result = None
        return on_value(self, other) if result is None else result

    return method


def _comparison(name: str, decide: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    on_value = _on_value(getattr(operator, name))
    return lambda self, other: decide(self, other) if _is_size(self) and _is_size(other) else on_value(self, other)


class Symbolic:
    """A number that depends on symbols of the graph. Anything that needs its value records a condition, and the call
    is then repeated without its body only for sizes that meet it."""

    __slots__ = ()

    def _value(self) -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self._value(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        value = self._value()
        return np.arange(value) if is_permuting(sys._getframe(1), value) else np.array(value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(value, _core.StandInBase) for value in (*inputs, *options.get("out", ()))):
            return NotImplemented
        if ufunc is np.sqrt and method == "__call__" and not options and _core.is_recording() and _is_positive(self):
            return SymFloat(np.sqrt, self)
        return getattr(ufunc, method)(*map(plain, inputs), **options)

    def __array_function__(self, function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]) -> Any:
        """`__array__` would make it 64 bits wide, where a Python number promotes weakly."""
        if not all(issubclass(kind, np.ndarray | Symbolic) for kind in types):
            return NotImplemented
        return function.__wrapped__(*map(plain, args), **{key: plain(value) for key, value in kwargs.items()})

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[Any]]:
        return self.__class__, (self._value(),)

    def __neg__(self) -> Any:
        return self * -1  # type: ignore[operator]

    def __pos__(self) -> Any:
        return self

    def __bool__(self) -> bool:
        return bool(self != 0)

    __eq__ = _comparison("eq", _core.sizes_equal)
    __ne__ = _comparison("ne", lambda a, b: not _core.sizes_equal(a, b))
    __le__ = _comparison("le", _core.sizes_ordered)
    __ge__ = _comparison("ge", lambda a, b: _core.sizes_ordered(b, a))
    __lt__ = _comparison("lt", lambda a, b: not _core.sizes_ordered(b, a))
    __gt__ = _comparison("gt", lambda a, b: not _core.sizes_ordered(a, b))
    __hash__ = _on_value(hash)
    __int__ = _on_value(int)
    __float__ = _on_value(float)
    __repr__ = _on_value(repr)
    __str__ = _on_value(str)
    __format__ = _on_value(format)
    __round__ = _on_value(round)
    __divmod__ = _on_value(divmod)
    __rdivmod__ = _on_value(divmod, reflected=True)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Symbolic, f"__{_name}__", _arithmetic(_name))
    setattr(Symbolic, f"__r{_name}__", _arithmetic(_name, reflected=True))


class SymInt(Symbolic, _core.SymIntBase):
    """An int that is a symbol in the graph, or a sum, product or quotient of such."""

    __slots__ = ()

    def __new__(cls, *args: Any) -> Any:
        """For code that calls `type(n)`."""
        return int(*args)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        return _core.fix_size(self)

    def __abs__(self) -> int:
        return _core.combine_sizes("max", self, -self)

    _value = __index__
    __invert__ = _on_value(operator.invert)
    __trunc__ = __floor__ = __ceil__ = Symbolic.__pos__


for _name in ("lshift", "rshift", "and", "or", "xor"):
    setattr(SymInt, f"__{_name}__", _on_value(getattr(operator, f"__{_name}__")))
    setattr(SymInt, f"__r{_name}__", _on_value(getattr(operator, f"__{_name}__"), reflected=True))


class SymFloat(Symbolic):
    """A float, or a `numpy.float64`, such as `1 / n`. Where it meets an array, the graph computes it."""

    __slots__ = ("_function", "_kind", "_operands", "_signed", "_steps")

    def __init__(self, function: Callable[..., Any], *operands: Any) -> None:
        self._function = function
        self._operands = operands
        self._signed = 1 if function is operator.pow else len(operands)
        """How many of the operands decide its sign."""
        self._steps: int = 1 + sum(each._steps for each in operands if type(each) is SymFloat)
        is_numpy = function is np.sqrt or any(each.__class__ is np.float64 for each in operands)
        self._kind = np.float64 if is_numpy else float

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def _value(self) -> Any:
        return self._function(*map(plain, self._operands))

    def _record(self) -> Any:
        """As a float64 Tensor."""
        first, *others = self._operands
        function = _core.elementwise["sqrt"] if self._function is np.sqrt else self._function
        return function(_core.cast(first, np.float64), *(float(x) if type(x) is np.float64 else x for x in others))

    __abs__ = _on_value(abs)

    def __floor__(self) -> Any:
        exact = _fraction(self)
        return exact[0] // exact[1] if exact else math.floor(self._value())

    def __ceil__(self) -> Any:
        exact = _fraction(self)
        return (exact[0] + exact[1] - 1) // exact[1] if exact else math.ceil(self._value())

    def __trunc__(self) -> Any:
        exact = _fraction(self)
        return exact[0] // exact[1] if exact and exact[0] >= 0 else math.trunc(self._value())
