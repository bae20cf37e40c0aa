"""Finds a model's products with a weight as it is recorded, and lets a visitor record each in its own way."""

from __future__ import annotations

import collections
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._tallies import tally
from tracejit._tensor import Tensor
from tracejit.jit.tracing import always_traced
from tracejit.utils.naming import call_as_outermost

_Multiply: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Product:
    """Of `(..., K)` with `(K, N)`, or a convolution of `(N, G * I, *space)` with `(G, O, I, *taps)`."""

    name: str
    x: Tensor
    weight: Tensor
    multiply: _Multiply

    @property
    def kind(self) -> str:
        return "matmul" if self.weight.ndim == 2 else "conv"

    @property
    def channel_axis(self) -> int:
        return self.x.ndim - 1 if self.kind == "matmul" else 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.weight.shape))

    @property
    def line(self) -> str:
        return os.path.basename(_core.current_line())

    @property
    def is_constant(self) -> bool:
        """Then it is computed once, and gains nothing from integers."""
        return _core.weight_name(self.x) is not None


Visitor: TypeAlias = Callable[[Product], Tensor | None]
"""It gives the product, or None to leave it as it is."""


def _rows_last(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else _core.transpose(x, (*range(x.ndim - 2), -1, -2))


class _Finder:
    """Serves one run of the body. A product is named after its weight, and numbered if that is not enough."""

    def __init__(self, visit: Visitor, uses: collections.Counter[str]) -> None:
        self._visit, self._uses = visit, uses

    def __call__(self, a: Tensor, b: Tensor, convolve: _Multiply | None) -> Tensor | None:
        if a.dtype != np.float32 or b.dtype != np.float32 or a.ndim == 0 or b.ndim == 0:
            return None
        if (convolve or b.ndim == 2) and (name := _core.weight_name(b)) is not None:
            return self._offer(name, a, b, convolve or Tensor.__matmul__)
        if not convolve and a.ndim == 2 and (name := _core.weight_name(a)) is not None:
            product = self._offer(name, _rows_last(b), a.T, Tensor.__matmul__)
            return None if product is None else _rows_last(product)
        return None

    def _offer(self, name: str, x: Tensor, weight: Tensor, multiply: _Multiply) -> Tensor | None:
        if weight.size == 0 or (weight.ndim == 2 and x.shape[-1] != weight.shape[0]):
            return None  # The plain op has the error for that.
        stem = name or ("matmul" if weight.ndim == 2 else "conv")
        self._uses[stem] += 1
        numbered = name if name and self._uses[stem] == 1 else f"{stem}#{self._uses[stem]}"
        return self._visit(Product(numbered, x, weight, multiply))


class _Intercepted:
    """A body whose products are visited. Guards look through `__wrapped__`."""

    def __init__(self, make_visitor: Callable[[], Visitor], body: Callable[..., Any]) -> None:
        self.__wrapped__, self._make_visitor = body, make_visitor
        self.__qualname__ = getattr(body, "__qualname__", type(body).__name__)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(getattr(self.__wrapped__, "forward", self.__wrapped__))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _core.is_recording():
            raise _core.TraceError("a quantized model must be traced, which a numpy.errstate that raises prevents")
        body = functools.partial(call_as_outermost, functools.partial(self.__wrapped__, *args, **kwargs))
        uses: collections.Counter[str] = collections.Counter()
        earlier = tally.set(uses)
        try:
            return _core.call_with_product_hook(_Finder(self._make_visitor(), uses), body)
        finally:
            tally.reset(earlier)


def intercepted(model: Any, make_visitor: Callable[[], Visitor], options: Mapping[str, Any]) -> Any:
    """A model of the same kind, or a traced function. Each run of its body makes a visitor."""
    traced = model if hasattr(type(model), "_wrapped") else always_traced(model)
    return traced._wrapped(functools.partial(_Intercepted, make_visitor), options)
