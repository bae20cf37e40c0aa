"""`autocast`. The extension module holds the settings, and counts them among the arguments of every call."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tracejit import _core
from tracejit._ops import DTypeLike, check_option

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FLOATS = ("float16", "bfloat16", "float32")


def _checked(enabled: bool, low: DTypeLike, high: DTypeLike) -> tuple[bool, str, str]:
    low, high = _core.dtype(low).name, _core.dtype(high).name
    check_option("enabled", enabled, (False, True))
    check_option("low_prec_dtype", low, _FLOATS)
    check_option("high_prec_dtype", high, _FLOATS)
    return bool(enabled), low, high


def change_setting(place: int, value: Any) -> None:
    settings: list[Any] = list(_core.get_autocast())
    settings[place] = value
    _core.set_autocast(*_checked(*settings))


class autocast:
    """A context and a decorator. In it, products and convolutions of Tensors take `low_prec_dtype`, and ops that need
    range or digits give `high_prec_dtype`. float64 is left as it is."""

    def __init__(
        self, enabled: bool = True, low_prec_dtype: DTypeLike = "float16", high_prec_dtype: DTypeLike = "float32"
    ) -> None:
        self.enabled, self.low_prec_dtype, self.high_prec_dtype = _checked(enabled, low_prec_dtype, high_prec_dtype)
        self._outer: list[tuple[bool, DTypeLike, DTypeLike]] = []

    def __enter__(self) -> None:
        self._outer.append(_core.get_autocast())
        _core.set_autocast(self.enabled, self.low_prec_dtype, self.high_prec_dtype)

    def __exit__(self, *exception: object) -> None:
        _core.set_autocast(*self._outer.pop())

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def cast_within(*args: Any, **kwargs: Any) -> Any:
            with autocast(self.enabled, self.low_prec_dtype, self.high_prec_dtype):  # Threads may share `self`.
                return function(*args, **kwargs)

        return cast(_Function, cast_within)
