"""The typed attributes of a custom op: what a caller may pass, and how a graph holds it."""

from __future__ import annotations

import inspect
import numbers
import operator
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tracejit import _core

Encoded: TypeAlias = list[int] | list[float] | str


def _as_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _as_int(value: Any) -> int:
    if not isinstance(value, numbers.Integral) or not -(2**63) <= int(value) < 2**63:
        raise TypeError
    return int(value)


def _as_float(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError
    return float(value)


def _as_str(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise TypeError
    return value.encode().decode()  # A lone surrogate has no UTF-8.


class _Item(NamedTuple):
    description: str
    convert: Callable[[Any], Any]
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_ITEMS: dict[object, _Item] = {
    bool: _Item("bool", _as_bool, int, bool),
    int: _Item("64-bit int", _as_int, operator.index, int),
    float: _Item("float", _as_float, float, float),
    str: _Item("str without zero bytes", _as_str, str, str),
    np.dtype: _Item("dtype", _core.dtype, _core.dtype_number, _core.numbered_dtype),
}


class Attribute:
    """A keyword-only parameter. Its type is its annotation, or else that of its default."""

    def __init__(self, op: str, parameter: inspect.Parameter, namespace: dict[str, Any]) -> None:
        self._label = f"{op}: {parameter.name}"
        kind = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
        kind = typing.get_type_hints(types.SimpleNamespace(__annotations__={"kind": kind}), namespace)["kind"]
        items = [item for item in typing.get_args(kind) if item is not ...]
        self._is_list = typing.get_origin(kind) in (list, tuple, Sequence) and len(items) == 1
        kind = items[0] if self._is_list else kind
        kind = typing.get_origin(kind) or kind
        if kind not in _ITEMS or (self._is_list and kind is str):
            raise TypeError(
                f"{self._label} must be annotated as bool, int, float, np.dtype, a Sequence of one of those, or str"
            )
        self._item = _ITEMS[kind]

    def convert(self, value: Any) -> Any:
        """As the op's functions get it: a plain value, or a tuple of them."""
        try:
            return tuple(map(self._item.convert, value)) if self._is_list else self._item.convert(value)
        except (TypeError, UnicodeError):
            wanted = ("sequence of " if self._is_list else "") + self._item.description
            raise TypeError(f"{_core.current_line()}: {self._label} must be a {wanted}, not {value!r}") from None

    def encode(self, value: Any) -> Encoded:
        return value if isinstance(value, str) else list(map(self._item.encode, value if self._is_list else [value]))

    def decode(self, encoded: Encoded) -> Any:
        if self._item.decode is str:
            return encoded
        items = tuple(map(self._item.decode, encoded))
        return items if self._is_list else items[0]
