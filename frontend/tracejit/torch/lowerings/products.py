"""Matrix products and attention.

PyTorch flattens the batch axes before a product, and restores them after it. Here they stay, so that the compiler sees
a product next to the ops around it, as the model wrote them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from torch.fx import Node

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.elementwise import scaled
from tracejit.torch.lowerings.shapes import before_reshapes
from tracejit.torch.lowerings.table import Site, cast, lowers, working_dtype
from tracejit.torch.nodes import uses_result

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
    product = scaled(cast((_unflattened(site, 1, 1) if bias.ndim < 2 else a) @ b, dtype), alpha)
    total: Tensor = product if beta == 0 else product + scaled(cast(bias, dtype), beta)
    return cast(total, site.dtype).reshape(a.shape[0], b.shape[1])


@lowers("bmm", takes_site=True)
def _bmm(site: Site, a: Tensor, b: Tensor) -> Tensor:
    left, right = _unflattened(site, 0, 2), _unflattened(site, 1, 2)
    batch = (left if left.ndim > 3 else right).shape[:-2]
    left, right = (each.reshape(*batch, *each.shape[-2:]) for each in (left, right))
    return (left @ right).reshape(*a.shape[:2], b.shape[2])


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, scale: Any) -> Any:
    """A bool mask is true where a query may look. Any other is added."""
    dtype = working_dtype(q.dtype)
    q, k, v = (cast(each, dtype) for each in (q, k, v))
    if q.ndim > 2:
        k, v = (_for_each_head(each, q.shape[-3]) for each in (k, v))
    scores = F.matmul(q, k, transpose_b=True) * (q.shape[-1] ** -0.5 if scale is None else scale)
    allowed = None
    if mask is not None:
        allowed = mask if mask.dtype.kind == "b" else mask != -math.inf
        scores = F.where(mask, scores, -math.inf) if mask.dtype.kind == "b" else scores + cast(mask, dtype)
    if is_causal:
        earlier = _core.iota(q.shape[-2], np.int64)[:, None] >= _core.iota(k.shape[-2], np.int64)
        scores, allowed = F.where(earlier, scores, -math.inf), None if allowed is None else allowed & earlier
    result = F.softmax(scores, -1) @ v
    # A query that may look nowhere gives zeros in PyTorch, and NaN in a softmax.
    return result if allowed is None else F.where(_core.reduce("any", allowed, -1, True, None), result, 0)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """A group of queries' heads may share one of keys and values."""
    return x if x.ndim < 3 or x.shape[-3] in (heads, 1) or heads == 1 else F.repeat(x, heads // x.shape[-3], -3)


def _argument(node: Node, name: str) -> Any:
    return node.normalized_arguments(None, normalize_to_only_use_kwargs=True).kwargs.get(name)


def _unless_inference(node: Node) -> str:
    if _argument(node, "dropout_p"):
        return "with dropout"
    return "for a backward pass" if any(uses_result(node, index) for index in range(1, 9)) else ""


@lowers("scaled_dot_product_attention", unless=_unless_inference)
def _plain_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Any:
    return _attention(q, k, v, attn_mask, is_causal, scale)


@lowers("_scaled_dot_product_flash_attention_for_cpu", unless=_unless_inference)
def _attention_on_cpu(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> list[Any]:
    return [_attention(q, k, v, attn_mask, is_causal, scale), None]


@lowers("_scaled_dot_product_efficient_attention", unless=_unless_inference)
def _attention_on_gpu(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Any,
    saves: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: Any = None,
) -> list[Any]:
    return [_attention(q, k, v, bias, is_causal, scale), None, None, None]
