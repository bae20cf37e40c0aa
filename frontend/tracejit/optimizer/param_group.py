"""`ParamGroup`: the parameters that share some options."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._dlpack import from_dlpack
from tracejit._tensor import Tensor


def check_range(name: str, value: Any, below: float = math.inf) -> None:
    if not 0 <= value < below:
        bounds = "finite and at least 0" if below == math.inf else f"at least 0 and below {below}"
        raise ValueError(f"{_core.current_line()}: {name} must be {bounds}, not {value}")


def _live_scalar(value: float) -> Tensor:
    """Shared memory is always an input of a graph. Any other Tensor would be compiled as a weight until it changed."""
    return from_dlpack(np.array(value, np.float64))


class ParamGroup(MutableMapping[str, Any]):
    """A dict of "params" and options. "lr" reads as a float, but only a Tensor holds it, so that neither a graph nor a
    guard depends on its value. It may be set to a number or to a Tensor of one element."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options: dict[str, Any] = {}
        self.rate = _live_scalar(0)
        self.update(options)

    def __getitem__(self, key: str) -> Any:
        value = self._options[key]
        return self.rate.item() if key == "lr" else value

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            self._set_rate(value)
        self._options[key] = None if key == "lr" else value

    def _set_rate(self, value: Any) -> None:
        if isinstance(value, Tensor) or _core.is_traced(value):
            self.rate._reset(Tensor(value, np.float64).reshape(()))
        else:
            check_range("lr", value)
            self.rate._reset(_live_scalar(value))

    def __delitem__(self, key: str) -> None:
        del self._options[key]

    def __contains__(self, key: object) -> bool:
        return key in self._options

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def __len__(self) -> int:
        return len(self._options)

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return ParamGroup, (dict(self),)
