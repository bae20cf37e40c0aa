"""Matrix products.

PyTorch flattens the batch axes before a product, and restores them after it. Here they stay, so that the compiler sees
a product next to the ops around it, as the model wrote them."""

from __future__ import annotations

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.elementwise import scaled
from tracejit.torch.lowerings.shapes import before_reshapes
from tracejit.torch.lowerings.table import Site, cast, lowers, working_dtype

# Only `export` can keep these whole.
lowers("matmul")(F.matmul)
lowers("linear")(F.linear)


def _same_sizes(a: Tensor, b: Tensor, count: int) -> bool:
    """Whether the last axes are known to match. Asking a symbolic size would tie the graph to the answer."""
    pairs = zip(a.shape[-count:], b.shape[-count:], strict=True)
    return min(a.ndim, b.ndim) >= count and all(type(gap := m - n) is int and gap == 0 for m, n in pairs)


def _unflattened(site: Site, position: int, kept_axes: int) -> Tensor:
    operand = site.node.args[position]
    flat, original = site.values[operand], before_reshapes(site, operand)
    return original if original.ndim > flat.ndim and _same_sizes(flat, original, kept_axes) else flat


@lowers("mm", takes_site=True)
def _mm(site: Site, a: Tensor, b: Tensor) -> Tensor:
    return (_unflattened(site, 0, 1) @ b).reshape(a.shape[0], b.shape[1])


@lowers("addmm", takes_site=True)
def _addmm(site: Site, bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    dtype = working_dtype(site.dtype)
    a_rows = _unflattened(site, 1, 1) if bias.ndim < 2 else a
    # A 16-bit product may overflow where its multiple does not.
    product = cast(a_rows @ b, dtype) if alpha == 1 else cast(a_rows, dtype) @ cast(b, dtype) * alpha
    total: Tensor = product if beta == 0 else product + scaled(cast(bias, dtype), beta)
    return cast(total, site.dtype).reshape(a.shape[0], b.shape[1])


@lowers("bmm", takes_site=True)
def _bmm(site: Site, a: Tensor, b: Tensor) -> Tensor:
    left, right = _unflattened(site, 0, 2), _unflattened(site, 1, 2)
    batch = (left if left.ndim > 3 else right).shape[:-2]
    left, right = (each.reshape(*batch, *each.shape[-2:]) for each in (left, right))
    return (left @ right).reshape(*a.shape[:2], b.shape[2])
