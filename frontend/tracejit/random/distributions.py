"""Each element of a draw is computed from the draw's key and the element's place, so draws fuse like any other op, and
do not depend on the number of threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._draws import bits_at
from tracejit._ops import Operand, as_tensor, composite, shape_error
from tracejit.functional.control import while_loop
from tracejit.functional.elemwise import abs, cos, exp, floor, log, select, sqrt
from tracejit.functional.math import sum
from tracejit.functional.ordering import order_along, search_sorted

if TYPE_CHECKING:
    from tracejit._tensor import Tensor


def _array_of_bits(key: Tensor, shape: Sequence[int]) -> Tensor:
    return bits_at(key, _core.iota(math.prod(shape), np.int64)).reshape(shape)


def _fraction(bits: Tensor, start: int = 40) -> Tensor:
    """A float32 in [0, 1), from the 24 bits that begin at `start`."""
    return _core.cast(_core.cast(_core.cast(bits >> start, np.uint32) << 8 >> 8, np.int32), np.float32) * 2.0**-24


def _wide_fraction(bits: Tensor) -> Tensor:
    """A float64 in (0, 1)."""
    return (_core.cast(_core.cast(bits >> 12, np.int64), np.float64) + 0.5) * 2.0**-52


def _standard_exponential(bits: Tensor) -> Tensor:
    """From the high 31 bits."""
    return -log((_core.cast(_core.cast(bits >> 33, np.int32), np.float32) + 0.5) * 2.0**-31)


def _standard_normal(bits: Tensor) -> Tensor:
    """By the Box-Muller transform."""
    return sqrt(2 * _standard_exponential(bits)) * cos(2 * math.pi * _fraction(bits, 0))


def _parameters(size: Any, *values: Operand) -> tuple[tuple[int, ...], list[Tensor]]:
    """The shape of a draw, and its parameters as float32."""
    tensors = [_core.convert(value, np.float32) for value in values]
    own = (tensors[0] + tensors[-1]).shape
    if size is None:
        return own if any(hasattr(value, "shape") for value in values) or own else (1,), tensors
    return _core.broadcast_to(_core.cast(0, None), size).shape + own, tensors


@composite
def uniform(key: Tensor, low: Operand, high: Operand, size: Any) -> Tensor:
    shape, (low, high) = _parameters(size, low, high)
    values = low + (high - low) * _fraction(_array_of_bits(key, shape))
    return select(values == high, low, values)  # Rounding can reach the open end.


@composite
def normal(key: Tensor, mean: Operand, std: Operand, size: Any) -> Tensor:
    shape, (center, deviation) = _parameters(size, mean, std)
    return center + select(deviation >= 0, deviation, math.nan) * _standard_normal(_array_of_bits(key, shape))


@composite
def exponential(key: Tensor, rate: Operand, size: Any) -> Tensor:
    shape, (rate,) = _parameters(size, rate)
    return abs(_standard_exponential(_array_of_bits(key, shape))) / select(rate > 0, rate, math.nan)


def _by_rejection(key: Tensor, is_valid: Tensor, propose: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensor:
    """The first float64 that `propose(key)` accepts for each element, and NaN where the parameters are not valid."""

    def attempt(number: Tensor, values: Tensor, is_open: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        proposal, is_accepted = propose(bits_at(key, number))
        return number + 1, select(is_open & is_accepted, proposal, values), is_open & ~is_accepted

    unknown = _core.broadcast_to(_core.cast(math.nan, np.float64), is_valid.shape)
    _, values, _ = while_loop(lambda n, v, is_open: sum(is_open) > 0, attempt, (0, unknown, is_valid))
    return as_tensor(values)


def _log_of_gamma_draw(key: Tensor, concentration: Tensor, shape: Sequence[int]) -> Tensor:
    """By Marsaglia and Tsang's method. A concentration `a` below 1 takes a draw for `a + 1`, times `u ** (1 / a)`; that
    may be too small even for float64, hence the logarithm."""
    a = _core.cast(concentration, np.float64)
    d = select(a < 1, a + 1, a) - 1 / 3

    def propose(attempt: Tensor) -> tuple[Tensor, Tensor]:
        x = _core.cast(_standard_normal(_array_of_bits(bits_at(attempt, 0), shape)), np.float64)
        root = 1 + x / sqrt(9 * d)
        log_v = 3 * log(root)
        bound = 0.5 * x * x + d * (1 - root * root * root + log_v)
        return log(d) + log_v, log(_wide_fraction(_array_of_bits(bits_at(attempt, 1), shape))) < bound

    drawn = _by_rejection(bits_at(key, 0), _core.broadcast_to((a > 0) & (a < math.inf), shape), propose)
    return drawn + select(a < 1, log(_wide_fraction(_array_of_bits(bits_at(key, 1), shape))) / a, 0)


@composite
def gamma(key: Tensor, concentration: Operand, scale: Operand, size: Any) -> Tensor:
    shape, (concentration, scale) = _parameters(size, concentration, scale)
    return _core.cast(
        exp(_log_of_gamma_draw(key, concentration, shape)) * select(scale > 0, scale, math.nan), "float32"
    )


@composite
def beta(key: Tensor, alpha: Operand, beta: Operand, size: Any) -> Tensor:
    shape, concentrations = _parameters(size, alpha, beta)
    first, second = (_log_of_gamma_draw(bits_at(key, i), a, shape) for i, a in enumerate(concentrations))
    return _core.cast(1 / (1 + exp(second - first)), np.float32)


def _log_factorial(k: Tensor) -> Tensor:
    """Stirling's series at `k + 5`, where it is good to 8 digits."""
    z = k + 5
    series = (
        (z - 0.5) * log(z) - z + 0.5 * math.log(2 * math.pi) + (1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z
    )
    return series - log((k + 1) * (k + 2) * (k + 3) * (k + 4))


_SMALL_MEAN = 10


def _large_poisson(key: Tensor, mean: Tensor, is_wanted: Tensor) -> Tensor:
    """By Hörmann's transformed rejection."""
    b = 0.931 + 2.53 * sqrt(mean)
    a = 0.02483 * b - 0.059

    def propose(attempt: Tensor) -> tuple[Tensor, Tensor]:
        u, v = (_wide_fraction(_array_of_bits(bits_at(attempt, i), is_wanted.shape)) for i in range(2))
        edge = 0.5 - abs(u - 0.5)
        k = floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43)
        hat = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        is_sure = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return k, is_sure | ((k >= 0) & (hat <= k * log(mean) - mean - _log_factorial(k)))

    return _by_rejection(key, is_wanted, propose)


def _small_poisson(key: Tensor, mean: Tensor) -> Tensor:
    """Takes away the probabilities of 0, 1, ... from a uniform number, until nothing is left."""

    def step(k: Tensor, chance: Tensor, left: Tensor, count: Tensor) -> tuple[Tensor, ...]:
        return k + 1, chance * mean / (k + 1), left - chance, select(left > chance, count + 1, count)

    left = _wide_fraction(_array_of_bits(key, mean.shape))
    initial = (0, exp(-mean), left, _core.broadcast_to(_core.cast(0, None), mean.shape))
    return as_tensor(while_loop(lambda k, chance, left, _: sum((left > chance) & (chance > 0)) > 0, step, initial)[3])


@composite
def poisson(key: Tensor, lam: Operand, size: Any) -> Tensor:
    shape, (lam,) = _parameters(size, lam)
    mean = _core.broadcast_to(_core.cast(lam, np.float64), shape)
    is_small = (mean >= 0) & (mean < _SMALL_MEAN)
    large = _large_poisson(bits_at(key, 0), mean, (mean >= _SMALL_MEAN) & (mean < math.inf))
    return _core.cast(select(is_small, _small_poisson(bits_at(key, 1), select(is_small, mean, 0)), large), np.float32)


@composite
def permutation(key: Tensor, count: Any, dtype: Any) -> Tensor:
    return _core.cast(order_along(_array_of_bits(key, [_core.as_size(count)]), 0), dtype)


@composite
def shuffle(key: Tensor, inp: Operand) -> Tensor:
    x = as_tensor(inp)
    if x.ndim == 0:
        raise shape_error("shuffle", "a 0-d Tensor has no axis to shuffle")
    return _core.gather(x, [permutation(key, x.shape[0], np.int64)])


def _with_replacement(key: Tensor, weights: Tensor, count: int) -> Tensor:
    """Row `i`'s cumulative shares are put between `i` and `i + 1`, so that one search serves all rows."""
    rows, width = weights.shape
    starts = _core.iota(rows, np.int64)[:, None]
    totals = _core.accumulate("sum", weights, 1)
    fractions = (_core.cast(_array_of_bits(key, (rows, count)) >> 32, np.float64) + 0.5) * 2.0**-32
    return search_sorted((totals / totals[:, -1:] + starts).reshape(-1), fractions + starts) - starts * width


@composite
def multinomial(key: Tensor, inp: Operand, num_samples: Any, replacement: bool) -> Tensor:
    given, count = as_tensor(inp), _core.as_size(num_samples)
    if given.ndim not in (1, 2):
        raise shape_error("multinomial", f"takes a vector or a matrix of weights, not an array of shape {given.shape}")
    weights = _core.cast(given if given.ndim == 2 else given[None], np.float64)
    _core.require_none(~((weights >= 0) & (weights < math.inf)), "multinomial: a weight is negative or not finite")
    _core.require_none(sum(weights > 0, 1) < (1 if replacement else count), "multinomial: too few weights are positive")
    if replacement:
        places = _with_replacement(key, weights, count)
    else:  # The first to arrive, when each waits for an exponential time with its weight as the rate.
        places = order_along(-log(_wide_fraction(_array_of_bits(key, weights.shape))) / abs(weights), 1, count)
    return _core.cast(places if given.ndim == 2 else places[0], np.int32)
