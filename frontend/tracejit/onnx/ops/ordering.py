"""Ops that sort."""

from __future__ import annotations

import math

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.functional.ordering import order_along
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, is_exactly, size


@op("TopK", tensors=1)
def top_k(x: Tensor, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    axis, count = _core.normalize_axis(axis, x.ndim), size(k)
    is_outside = (_core.cast(count, INT64) > x.shape[axis]) | (_core.cast(count, INT64) < 0)
    if type(count - x.shape[axis]) is not int or count > x.shape[axis]:
        _core.require_none(is_outside, "TopK: k exceeds the axis, or is negative")
    places = order_along(x, axis, count, bool(largest))
    return [F.gather(x, axis, places), places]


def _order_of_rows(rows: Tensor) -> Tensor:
    """Lexicographic: sorts are stable, so the first column goes last."""
    if is_exactly(rows.shape[1], 1):
        return order_along(rows[:, 0], 0)
    start = _core.iota(rows.shape[0], INT64)
    order: Tensor = F.scan(lambda order, key: (order[order_along(key[order], 0)], None), start, rows.T, reverse=True)[0]
    return order


@op("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    x = x.reshape(-1) if axis is None else x
    axis = _core.normalize_axis(axis or 0, x.ndim)
    count, others = x.shape[axis], [other for other in range(x.ndim) if other != axis]
    rows = _core.transpose(x, [axis, *others]).reshape(count, math.prod(x.shape[other] for other in others))
    order, places = _order_of_rows(rows), _core.iota(count, INT64)
    now, before = rows[order], rows[order[F.maximum(places - 1, 0)]]
    differs = (now != before) & ~(F.isnan(now) & F.isnan(before))
    is_first = (F.sum(differs, 1) > 0) | (places == 0)
    firsts = order[_core.places_of_true(is_first)]
    groups = _core.accumulate("sum", _core.cast(is_first, INT64), 0) - 1
    if not sorted:
        by_appearance = order_along(firsts, 0)
        firsts, groups = firsts[by_appearance], order_along(by_appearance, 0)[groups]
    inverse = _core.scatter("set", places, [order], groups)
    counts = _core.scatter("add", F.zeros(firsts.shape, dtype=np.int64), [groups], 1)
    return [F.take(x, firsts, axis), firsts, inverse, counts]
