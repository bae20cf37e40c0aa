"""Generators. Each draw takes one key from its generator, and is a pure function of that."""

from __future__ import annotations

import operator
import os
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._draws import next_key, seed_that_starts_with
from tracejit._ops import DTypeLike, Operand
from tracejit.device import CompNode, Device, for_new_tensor, place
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

    __slots__ = ("_device", "_generator")
    _is_opaque = True
    _generator: _core.Generator
    _device: CompNode | None

    def __init__(self, seed: int | None = None, device: Device = None) -> None:
        """Without a seed, takes one from the global generator."""
        self._device = None if device is None else CompNode(device)
        self._generator = _core.Generator(_as_seed(_GLOBAL._generator.draw_key().item() if seed is None else seed))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy of `random.normal` still draws from the process's generator."""
        return "_GLOBAL" if self is _GLOBAL else super().__reduce_ex__(protocol)

    def _next_key(self) -> Tensor:
        return place(next_key(self._generator), for_new_tensor(self._device))

    def seed(self, seed: int | None = None) -> None:
        """Starts the sequence again."""
        self._generator.seed(_as_seed(seed))

    def get_state(self) -> int:
        """The seed that goes on from here: pass it to `seed` to resume. The draws to come stay as they were."""
        state = seed_that_starts_with(self._generator.draw_key().item())
        self._generator.seed(state)
        return state

    def uniform(self, low: Operand = 0, high: Operand = 1, size: Any = None) -> Tensor:
        """From `low` up to `high`."""
        return distributions.uniform(self._next_key(), low, high, size)

    def normal(self, mean: Operand = 0, std: Operand = 1, size: Any = None) -> Tensor:
        """Gaussian float32, of shape `size` followed by that of the parameters."""
        _check("std", std, may_be_zero=True)
        return distributions.normal(self._next_key(), mean, std, size)

    def exponential(self, rate: Operand = 1, size: Any = None) -> Tensor:
        """float32 with the mean `1 / rate`, of shape `size` followed by that of `rate`."""
        _check("rate", rate)
        return distributions.exponential(self._next_key(), rate, size)

    def gamma(self, shape: Operand, scale: Operand = 1, size: Any = None) -> Tensor:
        """float32 with the mean `shape * scale`, of shape `size` followed by that of the parameters."""
        _check("shape", shape)
        _check("scale", scale)
        return distributions.gamma(self._next_key(), shape, scale, size)

    def beta(self, alpha: Operand, beta: Operand, size: Any = None) -> Tensor:
        """float32 from 0 to 1, of shape `size` followed by that of the parameters."""
        _check("alpha", alpha)
        _check("beta", beta)
        return distributions.beta(self._next_key(), alpha, beta, size)

    def poisson(self, lam: Operand, size: Any = None) -> Tensor:
        """Counts with the mean `lam`, as float32, of shape `size` followed by that of `lam`."""
        _check("lam", lam, may_be_zero=True)
        return distributions.poisson(self._next_key(), lam, size)

    def multinomial(self, input: Operand, num_samples: Any, replacement: bool = False) -> Tensor:
        """int32 places in a vector of weights, or in each row of a matrix."""
        return distributions.multinomial(self._next_key(), input, num_samples, replacement)

    def permutation(self, n: Any, *, dtype: DTypeLike = "int32") -> Tensor:
        """The integers below `n`, or the rows of an array `n`, in a random order."""
        if getattr(n, "ndim", 0) or isinstance(n, list | tuple):
            return distributions.shuffle(self._next_key(), n)
        return distributions.permutation(self._next_key(), n, dtype)

    def shuffle(self, inp: Tensor) -> None:
        """Puts the rows in a random order, in place."""
        inp._reset(distributions.shuffle(self._next_key(), inp))


_GLOBAL = RNG.__new__(RNG)
_GLOBAL._generator, _GLOBAL._device = _core.Generator(None), None

seed = _GLOBAL.seed
get_state = _GLOBAL.get_state
uniform = _GLOBAL.uniform
normal = _GLOBAL.normal
exponential = _GLOBAL.exponential
gamma = _GLOBAL.gamma
beta = _GLOBAL.beta
poisson = _GLOBAL.poisson
multinomial = _GLOBAL.multinomial
permutation = _GLOBAL.permutation
shuffle = _GLOBAL.shuffle
