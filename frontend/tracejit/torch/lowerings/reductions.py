"""Reductions, running totals and sorting. PyTorch lets each name axis 0 or -1 of a 0-d tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.functional.math import place_of_extreme
from tracejit.functional.ordering import order_along
from tracejit.torch.lowerings.table import Site, cast, lowers, promoted

Dims: TypeAlias = int | Sequence[int] | None


def _axes(x: Tensor, dim: Dims) -> list[int]:
    """An empty list means all of them."""
    return _core.normalize_axes(dim if x.ndim and (isinstance(dim, int) or dim) else None, x.ndim)


def _reduce(name: str, site: Site, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    x = promoted(x, site.dtype)
    if x.dtype.kind == "b":
        name = {"sum": "any", "prod": "all"}.get(name, name)
    return _core.reduce(name, x, _axes(x, dim), keepdim, x.dtype)


for _ops, _name in {
    "sum.dim_IntList prims::sum": "sum",
    "mean mean.dim": "mean",
    "prod prod.dim_int": "prod",
    "amax max": "max",
    "amin min": "min",
}.items():
    lowers(_ops, takes_site=True)(functools.partial(_reduce, _name))


@lowers("any any.dim any.dims")
def _any(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _core.reduce("any", x != 0, [] if dim in ([], ()) else _axes(x, dim), keepdim, None)


def _place(name: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return place_of_extreme(name, x, _axes(x, dim), keepdim, np.int64)


def _extreme(name: str, site: Site, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _reduce(name, site, x, dim, keepdim), _place(name, x, dim, keepdim)


for _name in ("max", "min"):
    lowers(f"arg{_name}")(functools.partial(_place, _name))
    lowers(f"{_name}.dim", takes_site=True)(functools.partial(_extreme, _name))


@lowers("var_mean.correction", takes_site=True)
def _var_mean(
    site: Site, x: Tensor, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    x, axes = promoted(x, site.dtype), _axes(x, dim)
    deviation = x - F.mean(x, axes, True)
    count = cast(math.prod(x.shape[axis] for axis in axes), x.dtype)
    freedom = F.maximum(count - (1 if correction is None else correction), 0)
    return F.sum(deviation * deviation, axes, keepdim) / freedom, F.mean(x, axes, keepdim)


lowers("var.correction", takes_site=True)(lambda *args, **kwargs: _var_mean(*args, **kwargs)[0])


def _accumulate(name: str, site: Site, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _core.accumulate(name, promoted(x, site.dtype), dim) if x.ndim else x


lowers("cumsum", takes_site=True)(functools.partial(_accumulate, "sum"))
lowers("cumprod", takes_site=True)(functools.partial(_accumulate, "prod"))


@lowers("topk")
def _topk(x: Tensor, k: int | None, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, Tensor]:
    if x.ndim == 0:
        return x, F.zeros_like(x)
    places = order_along(x, dim, k, largest)
    return F.gather(x, dim, places), places


lowers("sort sort.stable")(lambda x, dim=-1, descending=False, stable=None: _topk(x, None, dim, descending))
