"""Ops that read or write the elements that indices name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.fx import Node

from tracejit import _core
from tracejit import functional as F
from tracejit._indexing import scattered
from tracejit._ops import at
from tracejit._tensor import Tensor
from tracejit.functional.tensor import indices_along, true_indices
from tracejit.torch.lowerings.shapes import key_of_slice
from tracejit.torch.lowerings.table import cast, is_empty, lowers, promoted, working_dtype

_REDUCTIONS = {None: "set", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}


def _from_start(index: Tensor) -> Any:
    """These ops refuse a negative index, which tracejit would count from the end. So it is put out of range."""
    return F.where(index < 0, int(np.iinfo(index.dtype).max), index)


def _with_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x[None]


lowers("embedding")(lambda weight, indices, *_, **__: F.embedding(_from_start(indices), weight))


@lowers("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    picked = F.take(_with_axis(x), _from_start(_with_axis(index)), dim)
    return picked if x.ndim else picked[0]


@lowers("gather")
def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    if is_empty(index):  # Such an index may have any rank.
        return F.zeros(index.shape, dtype=x.dtype)
    return F.gather(_with_axis(x), dim, _from_start(_with_axis(index))).reshape(index.shape)


def _key(indices: Sequence[Tensor | None]) -> tuple[object, ...]:
    """Bytes are an old way to write a mask."""
    return tuple(slice(None) if each is None else each != 0 if each.dtype == np.uint8 else each for each in indices)


lowers("index.Tensor _unsafe_index.Tensor")(lambda x, indices: x[_key(indices)])
lowers("nonzero")(lambda x: F.stack(true_indices(_with_axis(x)), 1)[:, : x.ndim])


def _as_sums(x: Tensor) -> Tensor:
    """A scatter does no arithmetic on bools, and would round each sum of 16-bit floats."""
    return cast(x, np.dtype(np.int32) if x.dtype.kind == "b" else working_dtype(x.dtype))


def _with(x: Tensor, key: tuple[object, ...], values: Tensor) -> Tensor:
    changed = F.copy(x)
    changed[key] = cast(values, x.dtype)
    return changed


@lowers("index_put _unsafe_index_put")
def _index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    return scattered("add", _as_sums(x), _key(indices), values) if accumulate else _with(x, _key(indices), values)


lowers("select_scatter")(lambda x, source, dim, index: _with(x, at(dim % x.ndim, index), source))
lowers("slice_scatter")(lambda x, source, *args, **kwargs: _with(x, key_of_slice(x, *args, **kwargs), source))


@lowers("diagonal_scatter")
def _diagonal_scatter(x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    pair = dim1 % x.ndim, dim2 % x.ndim
    order = [*(axis for axis in range(x.ndim) if axis not in pair), *pair]
    places = _core.iota(source.shape[-1], np.int64)
    key = ..., places + max(-offset, 0), places + max(offset, 0)
    return _with(x.transpose(order), key, source).transpose(np.argsort(order).tolist())


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None) -> Tensor:
    if is_empty(index):
        return x
    target, index = _with_axis(_as_sums(x) if reduce else x), _with_axis(index)
    if isinstance(source, Tensor):
        source = _with_axis(source)[tuple(slice(size) for size in index.shape)]
    places = indices_along(target, dim, _from_start(index), index.shape)
    return _core.scatter(_REDUCTIONS[reduce], target, places, cast(promoted(source, x.dtype), x.dtype)).reshape(x.shape)


lowers("scatter_add")(lambda x, dim, index, source: _scatter(x, dim, index, source, "add"))


def _unless_plain_reduction(node: Node) -> str:
    if node.args[4] not in _REDUCTIONS:
        return f"with reduce={node.args[4]!r}"
    return "" if node.kwargs.get("include_self", True) else "with include_self=False"


lowers("scatter_reduce.two", unless=_unless_plain_reduction)(lambda *args, include_self=True: _scatter(*args))
