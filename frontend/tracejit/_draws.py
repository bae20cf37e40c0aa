"""The keys of random draws, also where a loop or a branch is being recorded."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

_STEP = 0x9E3779B97F4A7C15
_MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_xor = _core.elementwise["integer_xor"]


def bits_at(key: Tensor, place: Operand) -> Tensor:
    """The output of SplitMix64 at this place of the sequence that starts from `key`. It also serves as another key."""
    bits = key + (_core.cast(place, np.uint64) + 1) * _STEP
    for shift, factor in _MIXING:
        bits = _xor(bits, bits >> shift) * factor
    return bits


def _unmixed(bits: int) -> int:
    """The inverse of SplitMix64's output function."""
    for shift, factor in reversed(_MIXING):
        bits = bits * pow(factor, -1, 2**64) % 2**64
        bits ^= (bits >> shift) ^ (bits >> 2 * shift)
    return bits


def seed_that_starts_with(key: int) -> int:
    """A generator's first key is `mix(mix(seed) + step)`, so the rest of any sequence is that of some seed."""
    return _unmixed((_unmixed(key) - _STEP) % 2**64)


class _Region(threading.local):
    states: dict[_core.Generator, Tensor] | None = None
    """While a loop or a branch is recorded: for each generator that it uses, the state of a sequence of keys."""


_region = _Region()


class _NeedsState(BaseException):
    """A state must be made before the outermost loop or branch, so that it is carried as any array from outside is."""


def next_key(generator: _core.Generator) -> Tensor:
    if _region.states is None:
        return generator.draw_key()
    if generator not in _region.states:
        raise _NeedsState(generator)
    _region.states[generator] += _STEP
    return bits_at(_region.states[generator], 0)


def with_draws(record: Callable[[], Any]) -> Any:
    """Records a loop or a branch. It takes one key from each generator that it uses, however often it draws."""
    if _region.states is not None:
        return record()
    _region.states = {}
    try:
        while True:
            try:
                return record()
            except _NeedsState as need:
                (generator,) = need.args
                _region.states[generator] = generator.draw_key()
    finally:
        _region.states = None
