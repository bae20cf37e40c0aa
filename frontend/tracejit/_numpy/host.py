"""Runs in real NumPy what has no lowering."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tracejit import _core
from tracejit._sizes import plain

_MAX_NESTING = 32
ADVICE = "This code needs a real ndarray. Run it in `with exclude_from_trace():`, on np.asarray(x)."
_REFUSALS = re.compile(
    r"StandIn|^can't unbox array|^Supplied output array must be|^Object of type float64 is not JSON|^object __array__ "
)
"""How compiled code refuses a stand-in: by its class's name, or in the words of Numba, NumPy or `json`."""


def refuses_stand_in(error: BaseException) -> bool:
    return type(error) in (TypeError, ValueError) and bool(_REFUSALS.search(str(error)))


def _lend(value: Any, lent: dict[int, tuple[Any, Any]], reason: str, depth: int = 0) -> Any:
    kind = type(value)
    if issubclass(kind, _core.StandInBase):
        if id(value) not in lent:
            lent[id(value)] = value, _core.lend(value, reason)
        return lent[id(value)][1]
    if kind in (list, tuple) and depth < _MAX_NESTING:
        return kind([_lend(item, lent, reason, depth + 1) for item in value])
    return plain(value)


def run(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], name: str) -> Any:
    """Calls the function with real arrays for stand-ins, which see its writes. New arrays come back as stand-ins."""
    reason = f"{name} runs in NumPy"
    lent: dict[int, tuple[Any, Any]] = {}
    lend = functools.partial(_lend, lent=lent, reason=reason)

    def reclaim(value: Any) -> Any:
        return next((stand_in for stand_in, real in lent.values() if real is value), value)

    result = _core.call_and_adopt(function, lend(tuple(args)), {key: lend(value) for key, value in kwargs.items()})
    return tuple(map(reclaim, result)) if type(result) is tuple else reclaim(result)
