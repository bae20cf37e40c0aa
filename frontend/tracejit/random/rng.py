"""Generators. Each draw takes one key from its generator, and is a pure function of that."""

from __future__ import annotations

import operator
import os
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._ops import Operand
from tracejit.device import Device, check_device
from tracejit.random import distributions

if TYPE_CHECKING:
    from tracejit._tensor import Tensor


def _as_seed(seed: int | None) -> int:
    return int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed) % 2**64


def _check(name: str, value: Operand, may_be_zero: bool = False) -> None:
    """Of a number. An array's bad elements give NaN."""
    if type(value) in (int, float) and not (value >= 0 if may_be_zero else value > 0):
        bound = "at least 0" if may_be_zero else "positive"
        raise ValueError(f"{_core.current_line()}: {name} must be {bound}, not {value}")


class RNG:
    """A sequence of draws of its own. Results are float32. A parameter may be an array, whose axes then follow those of
    `size`; with neither, the shape is `(1,)`."""

    __slots__ = ("_generator",)
    _is_opaque = True
    _generator: _core.Generator

    def __init__(self, seed: int | None = None, device: Device = None) -> None:
        """Without a seed, takes one from the global generator."""
        check_device(device)
        self._generator = _core.Generator(_as_seed(_GLOBAL._generator.draw_key().item() if seed is None else seed))

    def seed(self, seed: int | None = None) -> None:
        """Starts the sequence again."""
        self._generator.seed(_as_seed(seed))

    def uniform(self, low: Operand = 0, high: Operand = 1, size: Any = None) -> Tensor:
        """From `low` up to `high`."""
        return distributions.uniform(self._generator.draw_key(), low, high, size)

    def normal(self, mean: Operand = 0, std: Operand = 1, size: Any = None) -> Tensor:
        _check("std", std, may_be_zero=True)
        return distributions.normal(self._generator.draw_key(), mean, std, size)

    def exponential(self, rate: Operand = 1, size: Any = None) -> Tensor:
        _check("rate", rate)
        return distributions.exponential(self._generator.draw_key(), rate, size)

    def gamma(self, shape: Operand, scale: Operand = 1, size: Any = None) -> Tensor:
        _check("shape", shape)
        _check("scale", scale)
        return distributions.gamma(self._generator.draw_key(), shape, scale, size)

    def beta(self, alpha: Operand, beta: Operand, size: Any = None) -> Tensor:
        _check("alpha", alpha)
        _check("beta", beta)
        return distributions.beta(self._generator.draw_key(), alpha, beta, size)

    def poisson(self, lam: Operand, size: Any = None) -> Tensor:
        _check("lam", lam, may_be_zero=True)
        return distributions.poisson(self._generator.draw_key(), lam, size)


_GLOBAL = RNG.__new__(RNG)
_GLOBAL._generator = _core.Generator(None)

seed = _GLOBAL.seed
uniform = _GLOBAL.uniform
normal = _GLOBAL.normal
exponential = _GLOBAL.exponential
gamma = _GLOBAL.gamma
beta = _GLOBAL.beta
poisson = _GLOBAL.poisson
