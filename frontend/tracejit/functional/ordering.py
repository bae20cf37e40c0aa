"""Ops that sort, search, accumulate and scatter."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_tensor, check_places_fit, composite
from tracejit.functional.tensor import Sizes, as_index, gather_along, indices_along, swapaxes

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["argsort", "cumsum", "scatter", "sort", "topk"]


def _in_order(inp: Tensor, axis: int, count: Sizes, descending: bool, gives_places: bool) -> Tensor:
    return swapaxes(_core.sort_rows(swapaxes(inp, axis, -1), count, bool(descending), gives_places), axis, -1)


def sorted_along(inp: Tensor, axis: int, count: Sizes = None, descending: bool = False) -> Tensor:
    """The first `count` values in order, or all. NaN is the largest. Only for use in a composite."""
    return _in_order(inp, axis, count, descending, False)


def order_along(inp: Tensor, axis: int, count: Sizes = None, descending: bool = False) -> Tensor:
    """The int64 places of what `sorted_along` gives. Equal values keep their order. Only for use in a composite."""
    return _in_order(inp, axis, count, descending, True)


def search_sorted(table: Tensor, values: Tensor, right: bool = False) -> Tensor:
    """As `numpy.searchsorted`, for operands of one dtype. Only for use in a composite."""
    return _core.search_sorted(table, values, bool(right))


@composite
def sort(inp: Operand, descending: bool = False, dim: int = -1) -> tuple[Tensor, Tensor]:
    """The values in order, and their indices. Equal values keep their order, and NaN is the largest."""
    inp = as_tensor(inp)
    check_places_fit(inp.shape[_core.normalize_axis(dim, inp.ndim)])
    return sorted_along(inp, dim, None, descending), _core.cast(order_along(inp, dim, None, descending), np.int32)


@composite
def argsort(inp: Operand, descending: bool = False) -> Tensor:
    """The indices that `sort` gives along the last axis."""
    inp = as_tensor(inp)
    check_places_fit(*inp.shape[-1:])
    return _core.cast(order_along(inp, -1, None, descending), np.int32)


@composite
def topk(
    inp: Operand, k: Sizes, descending: bool = True, kth_only: bool = False, no_sort: bool = False
) -> tuple[Tensor, Tensor]:
    """The first `k` of what `sort` gives along the last axis, or with `kth_only` the last of those, without that axis.
    `k` is clamped to the axis. `no_sort` allows any order, and the results are sorted all the same."""
    if type(k) is int and k < 0:
        raise ValueError(f"{_core.current_line()}: topk: k is {k}; for the other end, use descending={not descending}")
    inp = as_tensor(inp)
    check_places_fit(*inp.shape[-1:])
    places = order_along(inp, -1, k, descending)
    values, indices = gather_along(inp, -1, places, places.shape), _core.cast(places, np.int32)
    return (values[..., -1], indices[..., -1]) if kth_only else (values, indices)


@composite
def cumsum(inp: Operand, axis: int) -> Tensor:
    """Bools are counted in int32."""
    inp = as_tensor(inp)
    return _core.accumulate("sum", _core.cast(inp, np.int32) if inp.dtype.kind == "b" else inp, axis)


@composite
def scatter(inp: Operand, axis: int, index: Operand, source: Operand) -> Tensor:
    """As in PyTorch: with axis 1, `inp[i, index[i, j]] = source[i, j]`, and later writes win. Changes `inp` if it is a
    Tensor, and returns it."""
    target, index, source = as_tensor(inp), as_index(index), as_tensor(source)
    if source.ndim != index.ndim or any(wanted > size for wanted, size in zip(index.shape, source.shape, strict=True)):
        raise _core.ShapeError(
            f"{_core.current_line()}: scatter: an index {index.shape} exceeds the source {source.shape}"
        )
    values = source[tuple(slice(size) for size in index.shape)]
    target[...] = _core.scatter("set", target, indices_along(target, axis, index, index.shape), values)
    return target
