"""Sizes while a module is traced, so that its graph serves other shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.traced_module import patching


def expect(value: Any, expected: Any, line: str) -> None:
    """A step of a graph, where `forward` looked at a value."""
    if not (
        np.array_equal(value.numpy(), expected, equal_nan=True) if isinstance(value, Tensor) else value == expected
    ):
        raise _core.TraceError(f"{line}: the module was traced where this was {expected}, and now it is {value}")


class TracedNumber:
    """Its arithmetic is recorded. Anything else that needs its value makes the graph check that."""

    __slots__ = ("value",)

    def __init__(self, value: float) -> None:
        self.value = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def _fixed(self) -> Any:
        tracer = patching.current_tracer()
        return tracer.fix(self) if tracer else self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._fixed(), dtype)


def _recorded(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedNumber, *others: Any) -> Any:
        if not all(isinstance(other, int | float | np.number) for other in others):
            return NotImplemented
        operands = (*others, self) if is_reflected else (self, *others)
        tracer = patching.current_tracer()
        if tracer is None:
            return function(*(each.value if type(each) is TracedNumber else each for each in operands))
        result = tracer.call_function(function, operands, {})
        return result._fixed() if type(result.value) is bool else result

    return method


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self._fixed(), *others)


for _name in "add sub mul truediv floordiv mod pow lshift rshift".split():
    setattr(TracedNumber, f"__r{_name}__", _recorded(getattr(operator, _name), is_reflected=True))
for _name in "add sub mul truediv floordiv mod pow lshift rshift neg abs eq ne lt le gt ge".split():
    setattr(TracedNumber, f"__{_name}__", _recorded(getattr(operator, _name)))
for _function in (operator.index, int, float, bool, hash, round, divmod):
    setattr(TracedNumber, f"__{_function.__name__}__", _on_value(_function))
