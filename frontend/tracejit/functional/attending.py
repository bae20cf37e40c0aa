"""Attention proper, and a gradient whose memory is linear in the length. Only for use in a composite."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracejit import _core
from tracejit._ops import widened, with_rule
from tracejit.device import HOST
from tracejit.functional.activation import softmax
from tracejit.functional.control import scan
from tracejit.functional.elemwise import select
from tracejit.functional.math import matmul, sum
from tracejit.functional.tensor import concat, zeros, zeros_like

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

# A gradient holds the weights of this many queries at a time, if there are over twice as many.
_BAND = 128
# More weights than this leave a CPU's cache, so a gradient then takes one item of the batch at a time.
_CACHED_WEIGHTS = 1 << 18


class Logits(NamedTuple):
    scale: float
    causal_keys: int | None
    """Among so many keys, a query sees none that is later."""


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    """A bool mask is true where attention is forbidden. Any other is added."""
    if extra := scores.shape[-1] - mask.shape[-1]:  # Keys that the op itself appended are never masked.
        mask = concat([mask, _core.broadcast_to(_core.cast(0, mask.dtype), (*mask.shape[:-1], extra))], -1)
    return select(mask, -math.inf, scores) if mask.dtype.kind == "b" else scores + _core.cast(mask, scores.dtype)


def shares_of(q: Tensor, k: Tensor, masks: Sequence[Tensor], logits: Logits, first: Any = 0) -> Tensor:
    """Of the queries from number `first` on."""
    scores = matmul(q, k, transpose_b=True) * logits.scale
    if logits.causal_keys is not None:
        places = _core.iota(k.shape[-2], np.int32)
        is_later = (_core.iota(q.shape[-2], np.int32) + first)[:, None] < places
        scores = _masked(
            scores, is_later if logits.causal_keys == k.shape[-2] else is_later & (places < logits.causal_keys)
        )
    for mask in masks:
        scores = _masked(scores, mask)
    return softmax(scores, -1)


def _summed_to(grad: Tensor, mask: Tensor) -> Tensor:
    """The gradient of a mask that was broadcast, and that the last keys may lack."""
    added = grad.ndim - mask.ndim
    axes = [axis for axis in range(grad.ndim - 1) if axis < added or mask.shape[axis - added] == 1]
    return _core.reduce("sum", grad[..., : mask.shape[-1]], axes, False, None).reshape(mask.shape)


def _gradients(values: Sequence[Tensor], shares: Tensor, scale: float) -> list[Any]:
    """For each of `values`: the result's gradient, which gets none, and the queries, keys, values and masks."""
    grad, q, k, v, *masks = values
    of_shares = matmul(grad, v, transpose_b=True)
    of_logits = shares * (of_shares - sum(of_shares * shares, -1, True))
    of_q, of_k = of_logits @ k * scale, matmul(of_logits, q, transpose_a=True) * scale
    of_masks = [None if mask.dtype.kind == "b" else _summed_to(of_logits, mask) for mask in masks]
    return [None, of_q, of_k, matmul(shares, grad, transpose_a=True), *of_masks]


def _in_pieces(
    gradients: Callable[[Tensor, list[Tensor]], list[Any]], values: Sequence[Tensor], pieces: list[Any]
) -> list[Any]:
    """Loops over the first axis of `pieces`, and stacks their gradients. Where that has None, each round gets the whole
    value, whose gradients are summed."""

    def step(sums: list[Any], row: tuple[Tensor, list[Any]]) -> tuple[list[Any], list[Any]]:
        number, parts = row
        found = gradients(number, [whole if part is None else part for whole, part in zip(values, parts, strict=True)])
        totals = [None if total is None else total + widened(more) for total, more in zip(sums, found, strict=True)]
        return totals, [None if part is None else each for part, each in zip(parts, found, strict=True)]

    is_summed = [part is None and whole.dtype.kind != "b" for whole, part in zip(values, pieces, strict=True)]
    first = [widened(zeros_like(whole)) if summed else None for whole, summed in zip(values, is_summed, strict=True)]
    sums, stacks = scan(step, first, (_core.iota(pieces[0].shape[0], np.int32), pieces))
    return [
        stack if total is None else total.astype(x.dtype) for total, stack, x in zip(sums, stacks, values, strict=True)
    ]


def _bands(x: Tensor, count: int) -> Tensor:
    """From `(..., rows, D)` to `(count, ..., _BAND, D)`, filled up with zeros."""
    *batch, rows, width = x.shape
    filled = concat([x, zeros((*batch, count * _BAND - rows, width), dtype=x.dtype)], -2)
    return _core.transpose(filled.reshape(*batch, count, _BAND, width), (x.ndim - 2, *range(x.ndim - 2), -2, -1))


def _joined(bands: Tensor, rows: int) -> Tensor:
    count, *batch, _, width = bands.shape
    whole = _core.transpose(bands, (*range(1, bands.ndim - 2), 0, -2, -1)).reshape(*batch, count * _BAND, width)
    return whole[..., :rows, :]


def _is_short(q: Tensor) -> bool:
    return type(q.shape[-2]) is int and q.shape[-2] <= 2 * _BAND


def _by_bands(values: Sequence[Tensor], logits: Logits) -> list[Any]:
    if _is_short(values[1]):
        _, q, k, _, *masks = values
        return _gradients(values, shares_of(_core.again(q), k, masks, logits), logits.scale)
    length = values[1].shape[-2]

    def of_band(number: Tensor, own: list[Tensor]) -> list[Any]:
        _, q, k, _, *masks = own
        # The rows past the end may be masked throughout.
        is_real = (_core.iota(_BAND, np.int32) + number * _BAND < length)[:, None]
        return _gradients(own, select(is_real, shares_of(q, k, masks, logits, number * _BAND), 0), logits.scale)

    has_rows = [True, True, False, False, *(mask.shape[-2] != 1 for mask in values[4:])]
    count = (length + _BAND - 1) // _BAND
    found = _in_pieces(
        of_band, values, [_bands(x, count) if rows else None for x, rows in zip(values, has_rows, strict=True)]
    )
    return [
        _joined(each, length) if rows and each is not None else each for each, rows in zip(found, has_rows, strict=True)
    ]


def attend(q: Tensor, k: Tensor, v: Tensor, masks: Sequence[Tensor], logits: Logits) -> Tensor:
    """All have the same leading axes, but that masks broadcast."""
    result = shares_of(q, k, masks, logits) @ v
    weights = math.prod(map(_core.estimate_size, (*q.shape[:-1], k.shape[-2])))
    leaves_cache = weights > _CACHED_WEIGHTS and _core.device_of(q) == HOST
    if _is_short(q) and not leaves_cache:
        return result

    def rule(grad: Tensor, _: Tensor, *inputs: Tensor) -> list[Any]:
        values, rank = [grad, *inputs], grad.ndim
        if rank < 4 or not leaves_cache or grad.shape[0] == 1:
            return _by_bands(values, logits)[1:]
        items = [x if x.ndim == rank and x.shape[0] != 1 else None for x in values]
        shared = [x[0] if x.ndim == rank and item is None else x for x, item in zip(values, items, strict=True)]
        found = _in_pieces(lambda _, own: _by_bands(own, logits), shared, items)
        return [None if each is None else each.reshape(x.shape) for each, x in zip(found[1:], inputs, strict=True)]

    return with_rule(result, [q, k, v, *masks], rule)
