"""PyTorch's fused attention, as plain products around a softmax, which the compiler fuses itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch.fx import Node

from tracejit import _core
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.torch.lowerings.table import Site, cast, lowers, working_dtype
from tracejit.torch.nodes import uses_result

_PADDING_MASK = 1  # A `mask_type`: one row for each sequence.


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


def _named_arguments(node: Node, args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip((each.name for each in node.target._schema.arguments), args, strict=False), **kwargs)


def _unless_inference(node: Node) -> str:
    if _named_arguments(node, node.args, node.kwargs).get("dropout_p"):
        return "with dropout"
    others = range(1, len(node.target._schema.returns))
    return "for a backward pass" if any(uses_result(node, index) for index in others) else ""


@lowers(
    """scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention
    _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention""",
    takes_site=True,
    unless=_unless_inference,
)
def _fused_attention(site: Site, q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
    """PyTorch has chosen one of its kernels. They differ in the order of their arguments, and in what they save."""
    named = _named_arguments(site.node, (q, k, v, *args), kwargs)
    mask = named.get("attn_mask", named.get("attn_bias"))
    result = _attention(q, k, v, mask, named.get("is_causal", False), named.get("scale"))
    saved = [None] * (len(site.node.target._schema.returns) - 1)
    return [result, *saved] if saved else result


@lowers("_transformer_encoder_layer_fwd", takes_site=True)
def _encoder_layer(site: Site, *args: Any, **kwargs: Any) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`. Its mask is not zero where a query may not look."""
    layer = SimpleNamespace(**{"mask": None, "mask_type": None} | _named_arguments(site.node, args, kwargs))
    x, heads = layer.src, layer.num_heads
    batch, length, width = x.shape
    mask = None if layer.mask is None else layer.mask == 0
    if mask is not None and layer.mask_type == _PADDING_MASK:
        mask = mask.reshape(batch, 1, 1, length)

    def attend(x: Tensor) -> Tensor:
        projected = F.linear(x, layer.qkv_weight, layer.qkv_bias).reshape(batch, length, 3, heads, width // heads)
        q, k, v = (F.swapaxes(projected[:, :, part], 1, 2) for part in range(3))
        merged = F.swapaxes(cast(_attention(q, k, v, mask, False, None), x.dtype), 1, 2).reshape(x.shape)
        return F.linear(merged, layer.proj_weight, layer.proj_bias)

    def feed_forward(x: Tensor) -> Tensor:
        hidden = (F.gelu if layer.use_gelu else F.relu)(F.linear(x, layer.ffn_weight_1, layer.ffn_bias_1))
        return F.linear(hidden, layer.ffn_weight_2, layer.ffn_bias_2)

    def residual(x: Tensor, block: Callable[[Tensor], Tensor], weight: Tensor, bias: Tensor) -> Tensor:
        if layer.norm_first:
            return x + block(F.layer_norm(x, width, True, weight, bias, layer.eps))
        return F.layer_norm(x + block(x), width, True, weight, bias, layer.eps)

    x = residual(x, attend, layer.norm_weight_1, layer.norm_bias_1)
    return residual(x, feed_forward, layer.norm_weight_2, layer.norm_bias_2)
