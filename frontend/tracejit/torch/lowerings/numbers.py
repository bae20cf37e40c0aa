"""Sizes, and assertions. Python's own operators take symbolic sizes as they are."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.table import Site, lowers
from tracejit.torch.nodes import example

lowers("sym_size.int")(lambda x, dim: x.shape[dim])
lowers("sym_numel")(lambda x: math.prod(x.shape))
lowers(torch.sym_float)(lambda size: size * 1.0)
lowers(torch._sym_sqrt)(lambda number: number**0.5)
lowers(torch.sym_sum)(sum)
lowers("_assert_tensor_metadata")(lambda *_, **__: None)  # Tracing has checked it.


@lowers(torch.sym_max)
def _larger(a: Any, b: Any) -> Any:
    return _core.combine_sizes("max", a, b) if isinstance(a, int) and isinstance(b, int) else torch.sym_max(a, b)


@lowers(torch.sym_min)
def _smaller(a: Any, b: Any) -> Any:
    return _core.combine_sizes("min", a, b) if isinstance(a, int) and isinstance(b, int) else torch.sym_min(a, b)


@lowers("_local_scalar_dense", unless=lambda node: "" if isinstance(example(node), torch.SymInt) else "of no integer")
def _item(x: Tensor) -> int:
    """Only for `export`. Under `torch.compile`, Python reads the value."""
    return _core.as_size(x)


def _compare(site: Site, a: Any, b: Any) -> Any:
    """Python cannot know a size that depends on data without splitting the graph."""
    is_unknown = isinstance(a, int) and has_free_unbacked_symbols(example(site.node))
    return site.node.target(_core.cast(a, "int64") if is_unknown else a, b)


lowers(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, takes_site=True)(_compare)


@lowers("_assert_scalar")
def _assert_scalar(condition: Any, message: str) -> None:
    if isinstance(condition, Tensor):
        F.assert_(condition, message)
    elif not condition:
        raise RuntimeError(message)


@lowers("_assert_async _assert_async.msg")
def _assert(condition: Tensor, message: str = "an assertion failed") -> None:
    F.assert_(condition != 0, message)
