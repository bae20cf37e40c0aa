"""Attention."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, composite, layer, lowered, shape_error
from tracejit.functional.attending import Logits, attend, shares_of
from tracejit.functional.math import mean
from tracejit.functional.noise import dropout
from tracejit.functional.tensor import concat, swapaxes, unpack

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["multi_head_attention", "scaled_dot_product_attention"]


@composite
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale) @ value` over the last two axes; the others broadcast. `scale` is by default one
    over the root of the depth. As in PyTorch, a bool mask is true where attention is allowed, and any other is added.

    It and its gradient need memory linear in the length."""
    parts = [as_float(lowered(part)) for part in (query, key, value)]
    if min(part.ndim for part in parts) < 2:
        raise shape_error("scaled_dot_product_attention", f"takes matrices, not {[part.shape for part in parts]}")
    dtype = _core.common_type("scaled_dot_product_attention", parts)
    batch = (parts[0][..., :0, :0] + parts[1][..., :0, :0] + parts[2][..., :0, :0]).shape[:-2]
    q, k, v = (_core.broadcast_to(_core.cast(part, dtype), (*batch, *part.shape[-2:])) for part in parts)
    masks = []
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        mask = _core.broadcast_to(mask, (*(mask.shape[:-1] or (1,)), k.shape[-2]))
        masks.append(~mask if mask.dtype.kind == "b" else mask)
    scale = int(q.shape[-1]) ** -0.5 if scale is None else scale
    return attend(q, k, v, masks, Logits(scale, k.shape[-2] if is_causal else None))


def _appended(sequence: Tensor, item: Operand) -> Tensor:
    last = _core.broadcast_to(_core.cast(item, sequence.dtype), (sequence.shape[0], 1, sequence.shape[2]))
    return concat([sequence, last], 1)


def _ending_in(name: str, given: Operand, *sizes: int) -> Tensor:
    mask = as_tensor(given)
    if mask.shape[-len(sizes) :] != sizes:
        raise shape_error("multi_head_attention", f"the shape of {name} must end in {sizes}, and is {mask.shape}")
    return mask


@layer
def multi_head_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    embed_dim: int,
    num_heads: int,
    attn_drop: float,
    out_drop: float,
    io_weight_bias: Operand,
    qproj_size: int | None = None,
    kproj_size: int | None = None,
    vproj_size: int | None = None,
    oproj_size: int | None = None,
    qbias: bool = False,
    kbias: bool = False,
    vbias: bool = False,
    obias: bool = False,
    bias_k: Operand = None,
    bias_v: Operand = None,
    add_zero_attn: bool = False,
    key_padding_mask: Operand = None,
    attn_mask: Operand = None,
    need_weights: bool = False,
    average_attn_weights: bool = False,
    is_causal: bool = False,
    maybe_cudnn_style_mask: bool = False,
    reslink: bool = False,
    training: bool = True,
) -> tuple[Tensor, Any]:
    """Takes `(N, L, E)` queries and `(N, S, E)` keys and values, or all without `N`. Gives the output, and the weights
    or None.

    `io_weight_bias` holds the `(in, out)` matrices for queries, keys, values and output, and then their biases. A
    projection's size is `embed_dim` by default; with 0 there is none, and each head sees the whole input.
    """
    if maybe_cudnn_style_mask:
        raise ValueError(f"{_core.current_line()}: cuDNN's masks are not supported: pass bool or float masks")
    inputs = [as_float(part) for part in (query, key, value)]
    if {part.ndim for part in inputs} not in ({2}, {3}):
        raise shape_error("multi_head_attention", f"takes 2 or 3 axes, not {[part.shape for part in inputs]}")
    is_batched = inputs[0].ndim == 3
    inputs = [part if is_batched else part[None] for part in inputs]
    (batch, length, _), keys = inputs[0].shape, inputs[1].shape[1]

    sizes = [embed_dim if size is None else size for size in (qproj_size, kproj_size, vproj_size, oproj_size)]
    widths = [int(part.shape[2]) for part in inputs]
    widths.append(sizes[2] or widths[2] * num_heads)
    shapes: list[tuple[int, ...]] = list(zip(widths, sizes, strict=True))
    shapes += [(size * wanted,) for size, wanted in zip(sizes, (qbias, kbias, vbias, obias), strict=True)]
    weights = unpack("io_weight_bias", io_weight_bias, shapes) if any(sizes) else []

    def projected(x: Tensor, which: int) -> Tensor:
        x = x @ weights[which] if sizes[which] else x
        return x + lowered(weights[4 + which]) if shapes[4 + which][0] else x

    def by_head(x: Tensor, which: int) -> Tensor:
        if not sizes[which]:
            return _core.broadcast_to(x[:, None], (batch, num_heads, *x.shape[1:]))
        return swapaxes(x.reshape(batch, x.shape[1], num_heads, sizes[which] // num_heads), 1, 2)

    q, k, v = (projected(part, which) for which, part in enumerate(inputs))
    if bias_k is not None or bias_v is not None:
        k, v = _appended(k, bias_k), _appended(v, bias_v)
    if add_zero_attn:
        k, v = _appended(k, 0), _appended(v, 0)
    q, k, v = by_head(q, 0), by_head(k, 1), by_head(v, 2)

    masks = []
    if attn_mask is not None:
        mask = _ending_in("attn_mask", attn_mask, length, keys)
        masks.append(mask.reshape(*((batch, -1) if mask.ndim > 2 else ()), length, keys))
    if key_padding_mask is not None:
        masks.append(_ending_in("key_padding_mask", key_padding_mask, keys).reshape(batch, 1, 1, keys))
    logits = Logits(int(q.shape[3]) ** -0.5, keys if is_causal and attn_mask is None else None)
    if need_weights or (attn_drop and training):
        shares = dropout(shares_of(q, k, masks, logits), attn_drop, training)
        heads = shares @ v
    else:
        heads = attend(q, k, v, masks, logits)
    output = dropout(projected(swapaxes(heads, 1, 2).reshape(batch, length, widths[3]), 3), out_drop, training)
    output = output + inputs[0] if reslink else output

    if not need_weights:
        return output if is_batched else output[0], None
    shown = mean(shares, 1) if average_attn_weights else shares.reshape(batch * num_heads, *shares.shape[2:])
    return (output, shown) if is_batched else (output[0], shown[0] if average_attn_weights else shown)
