"""Ops that make tensors, copy them, or change their dtype or device. The layout that they ask for is given to a result
only when it goes back to PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.table import Site, cast, lowers, promoted

lowers("_to_copy clone lift_fresh_copy prims::convert_element_type")(lambda x, *_, **__: x)
lowers("copy")(lambda x, source, non_blocking=False: F.broadcast_to(source, x.shape))


@lowers("full", takes_site=True)
def _full(site: Site, size: Sequence[int], fill_value: Any, **_: Any) -> Tensor:
    if site.dtype.kind in "iu" and type(fill_value) is float:
        fill_value = int(fill_value)
    return F.full(size, cast(promoted(fill_value, site.dtype), site.dtype), dtype=site.dtype, device=site.device)


lowers("full_like fill.Scalar", takes_site=True)(lambda site, x, value, **_: _full(site, x.shape, value))
lowers("scalar_tensor", takes_site=True)(lambda site, value, **_: _full(site, (), value))
lowers("empty.memory_format empty_strided empty_permuted", takes_site=True)(
    lambda site, size, *_, **__: _full(site, size, 0)
)


@lowers("arange.start_step", takes_site=True)
def _arange(site: Site, start: Any, end: Any, step: Any = 1, **_: Any) -> Tensor:
    # With whole numbers, the length can stay symbolic.
    start, end, step = (int(each) if type(each) is float and each.is_integer() else each for each in (start, end, step))
    return F.arange(start, end, step, dtype=site.dtype, device=site.device)


@lowers("prims::iota", takes_site=True)
def _iota(site: Site, length: int, *, start: int, step: int, **_: Any) -> Tensor:
    return _arange(site, start, start + length * step, step)
