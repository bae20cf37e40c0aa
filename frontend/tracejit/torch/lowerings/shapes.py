"""Views, and ops that join, pad and repeat."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true, sym_eq

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, at, shape_error
from tracejit._tensor import Tensor
from tracejit.functional.padding import padded
from tracejit.torch.lowerings.table import Site, cast, lowers, obstacle, promoted
from tracejit.torch.nodes import aten, base_of, example
from tracejit.torch.tensors import memory_order

lowers("alias detach lift_fresh")(lambda x: x)
lowers("permute")(lambda x, dims: _core.transpose(x, dims))
lowers("unsqueeze")(lambda x, dim: F.expand_dims(x, dim))
lowers("expand")(lambda x, size, implicit=False: F.broadcast_to(x, size))
lowers("repeat")(F.tile)

_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.clone.default, aten.unsqueeze.default)


def _steps(node: Node) -> list[tuple[int, int]]:
    pairs = zip(example(node).shape, example(node).stride(), strict=True)
    return [(size, stride) for size, stride in pairs if not statically_known_true(size == 1)]


def _in_same_order(node: Node) -> Node | None:
    """An earlier node with these elements in this order. The transposes of an einsum often cancel, or move only axes of
    size 1."""
    if node.target in _RESHAPES:
        return node.args[0]
    earlier = node
    while earlier.target is aten.permute.default:
        earlier = earlier.args[0]
        if statically_known_true(sym_eq(_steps(earlier), _steps(node))):
            return earlier
    return None


def before_reshapes(site: Site, node: Node) -> Tensor:
    """The value that a run of reshapes and copies began with."""
    while (earlier := _in_same_order(node)) in site.values:
        node = earlier
    value: Tensor = site.values[node]
    return value


@lowers("view _unsafe_view", takes_site=True)
def _view(site: Site, x: Tensor, size: Sequence[int]) -> Tensor:
    return before_reshapes(site, site.node.args[0]).reshape(size)


@lowers("squeeze.dims", takes_site=True)
def _squeeze(site: Site, x: Tensor, dims: Sequence[int]) -> Tensor:
    """PyTorch keeps an axis that is not known to have size 1, and records no condition."""
    theirs = example(site.node.args[0]).shape
    named = {dim % x.ndim for dim in dims if x.ndim}
    dropped = {axis for axis in named if statically_known_true(theirs[axis] == 1)}
    for axis in sorted(named - dropped):
        problem = f"axis {axis} is dynamic, so its size must not be 1; index with 0 to drop it"
        if has_free_unbacked_symbols(theirs[axis]):
            F.assert_(_core.cast(x.shape[axis], "int64") != 1, f"squeeze: {problem}")
        elif x.shape[axis] == 1:
            raise shape_error("squeeze", problem)
    return F.squeeze(x, sorted(dropped)) if dropped else x


def key_of_slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> tuple[object, ...]:
    is_open = type(end) is int and end >= sys.maxsize // 2
    return at(dim % x.ndim, slice(start, None if is_open else end, step))


lowers("slice.Tensor")(lambda x, *args, **kwargs: x[key_of_slice(x, *args, **kwargs)])
lowers("select.int")(lambda x, dim, index: x[at(dim % x.ndim, index)])


@lowers("flip")
def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x[tuple(slice(None, None, -1 if {axis, axis - x.ndim} & set(dims) else 1) for axis in range(x.ndim))]


@lowers("split_with_sizes")
def _split(x: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return F.split(x, list(itertools.accumulate(split_sizes[:-1])), dim)


@lowers("cat", takes_site=True)
def _concatenate(site: Site, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    rank = example(site.node).ndim  # An empty vector may be joined to any rank.
    return F.concat([cast(part, site.dtype) for part in tensors if part.ndim == rank], dim if rank > 1 else 0)


@lowers("roll")
def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    return F.roll(x, shifts, dims) if dims and x.ndim else F.roll(x, shifts[0])


@lowers("constant_pad_nd")
def _pad(x: Tensor, pad: Sequence[int], value: Any = 0) -> Tensor:
    """The pairs count from the last axis, and a negative width cuts."""
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    grown = [(max(before, 0), max(after, 0)) for before, after in widths]
    x = padded(x, grown, lambda *_: cast(promoted(value, x.dtype), x.dtype))
    return x[tuple(slice(-before if before < 0 else None, after if after < 0 else None) for before, after in widths)]


@lowers("diagonal")
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    pair = [dim1 % x.ndim, dim2 % x.ndim]
    x = _core.transpose(x, [axis for axis in range(x.ndim) if axis not in pair] + pair)
    corner = x[..., max(-offset, 0) :, max(offset, 0) :]
    places = _core.iota(_core.combine_sizes("min", *corner.shape[-2:]), np.int64)
    return corner[..., places, places]


@lowers("unfold")
def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return x[None][:size]
    axis = dimension % x.ndim
    starts = _core.iota((x.shape[axis] - size) // step + 1, np.int64) * step
    windows = x[at(axis, starts[:, None] + _core.iota(size, np.int64))]
    return _core.transpose(windows, [*range(axis + 1), *range(axis + 2, windows.ndim), axis + 1])


def _unless_storage_is_known(node: Node) -> str:
    """An input may be a part of a larger storage, which the op may read all of."""
    base = base_of(node.args[0])
    if base.op != "call_function" or memory_order(example(base)) is None:
        return "on a tensor whose storage the graph does not define"
    view = node.args[0]
    while view is not base:
        if obstacle(view):  # The base would then be in another segment.
            return "on a view that PyTorch makes"
        view = view.args[0]
    has_offset = len(node.args) > 3 and node.args[3] is not None
    return "" if has_offset or type(example(node.args[0]).storage_offset()) is int else "at a symbolic offset"


@lowers("as_strided", takes_site=True, unless=_unless_storage_is_known)
def _as_strided(site: Site, x: Tensor, size: Sequence[int], stride: Sequence[int], offset: Any = None) -> Tensor:
    base = base_of(site.node.args[0])
    storage = _core.transpose(site.values[base], memory_order(example(base)) or []).reshape(-1)
    places = _core.cast(example(site.node.args[0]).storage_offset() if offset is None else offset, np.int64)
    for axis, (length, step) in enumerate(zip(size, stride, strict=True)):
        places = places + along(_core.iota(length, np.int64) * step, axis, len(size))
    return F.take(storage, places)
