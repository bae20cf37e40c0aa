"""Attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, composite, layer, lowered, shape_error, with_rule
from tracejit.functional.activation import softmax
from tracejit.functional.control import scan
from tracejit.functional.elemwise import select
from tracejit.functional.math import matmul, mean, sum
from tracejit.functional.noise import dropout
from tracejit.functional.tensor import concat, swapaxes, unpack, zeros, zeros_like

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["multi_head_attention", "scaled_dot_product_attention"]

# A gradient holds the weights of this many queries at a time. Up to twice as many are simply kept.
_BAND = 128


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    """A bool mask is true where attention is forbidden. Any other is added."""
    if extra := scores.shape[-1] - mask.shape[-1]:  # Keys that the op itself appended are never masked.
        mask = concat([mask, _core.broadcast_to(_core.cast(0, mask.dtype), (*mask.shape[:-1], extra))], -1)
    return select(mask, -math.inf, scores) if mask.dtype.kind == "b" else scores + _core.cast(mask, scores.dtype)


def _shares(
    q: Tensor, k: Tensor, scale: float, masks: Sequence[Tensor], causal_keys: int | None, first: Any = 0
) -> Tensor:
    """Of the queries from number `first` on. Among the first `causal_keys`, a query sees none that is later."""
    scores = matmul(q, k, transpose_b=True) * scale
    if causal_keys is not None:
        places = _core.iota(k.shape[-2], np.int32)
        scores = _masked(
            scores, ((_core.iota(q.shape[-2], np.int32) + first)[:, None] < places) & (places < causal_keys)
        )
    for mask in masks:
        scores = _masked(scores, mask)
    return softmax(scores, -1)


def _bands(x: Tensor, count: int) -> Tensor:
    """From `(..., rows, D)` to `(count, ..., _BAND, D)`, filled up with zeros."""
    *batch, rows, width = x.shape
    filled = concat([x, zeros((*batch, count * _BAND - rows, width), dtype=x.dtype)], -2)
    return _core.transpose(filled.reshape(*batch, count, _BAND, width), (x.ndim - 2, *range(x.ndim - 2), -2, -1))


def _joined(bands: Tensor, rows: int) -> Tensor:
    count, *batch, _, width = bands.shape
    whole = _core.transpose(bands, (*range(1, bands.ndim - 2), 0, -2, -1)).reshape(*batch, count * _BAND, width)
    return whole[..., :rows, :]


def _attend(q: Tensor, k: Tensor, v: Tensor, scale: float, masks: Sequence[Tensor], causal_keys: int | None) -> Tensor:
    """All have the same leading axes, or masks ones. Its gradient needs memory linear in the length."""
    result = _shares(q, k, scale, masks, causal_keys) @ v
    if type(q.shape[-2]) is int and q.shape[-2] <= 2 * _BAND:
        return result

    def rule(grad: Tensor, _: Tensor, q: Tensor, k: Tensor, v: Tensor, *masks: Tensor) -> list[Tensor | None]:
        length = q.shape[-2]
        count = (length + _BAND - 1) // _BAND
        has_rows = [mask.shape[-2] != 1 for mask in masks]

        def step(sums: list[Tensor], band: list[Any]) -> tuple[list[Tensor], list[Tensor | None]]:
            number, queries, upstream, *rows = band
            own = [whole if part is None else part for whole, part in zip(masks, rows, strict=True)]
            # The rows past the end may be masked throughout.
            is_real = (_core.iota(_BAND, np.int32) + number * _BAND < length)[:, None]
            shares = select(is_real, _shares(queries, k, scale, own, causal_keys, number * _BAND), 0)
            of_shares = matmul(upstream, v, transpose_b=True)
            of_logits = shares * (of_shares - sum(of_shares * shares, -1, True))
            of_masks = [None if mask.dtype.kind == "b" else _summed_to(of_logits, mask) for mask in own]
            of_k, of_v = matmul(of_logits, queries, transpose_a=True), matmul(shares, upstream, transpose_a=True)
            return [sums[0] + of_k, sums[1] + of_v], [of_logits @ k, *of_masks]

        banded = [_bands(mask, count) if rows else None for mask, rows in zip(masks, has_rows, strict=True)]
        bands = [_core.iota(count, np.int32), _bands(q, count), _bands(grad, count), *banded]
        (of_k, of_v), (of_q, *stacks) = scan(step, [zeros_like(k), zeros_like(v)], bands)
        of_masks = [
            None if stack is None else _joined(stack, length) if rows else sum(stack, 0)
            for stack, rows in zip(stacks, has_rows, strict=True)
        ]
        return [_joined(of_q, length) * scale, of_k * scale, of_v, *of_masks]

    return with_rule(result, [q, k, v, *masks], rule)


def _summed_to(grad: Tensor, mask: Tensor) -> Tensor:
    """The gradient of a mask that was broadcast, and that the last keys may lack."""
    added = grad.ndim - mask.ndim
    axes = [axis for axis in range(grad.ndim - 1) if axis < added or mask.shape[axis - added] == 1]
    return _core.reduce("sum", grad[..., : mask.shape[-1]], axes, False, None).reshape(mask.shape)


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
    parts = [as_float(part) for part in (query, key, value)]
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
    return _attend(q, k, v, scale, masks, k.shape[-2] if is_causal else None)


def _appended(sequence: Tensor, item: Operand) -> Tensor:
    last = _core.broadcast_to(_core.cast(item, sequence.dtype), (sequence.shape[0], 1, sequence.shape[2]))
    return concat([sequence, last], 1)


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

    scale, masks = int(q.shape[3]) ** -0.5, []
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        masks.append(mask.reshape(*((batch, -1) if mask.ndim > 2 else ()), length, keys))
    if key_padding_mask is not None:
        masks.append(as_tensor(key_padding_mask).reshape(batch, 1, 1, keys))
    causal_keys = keys if is_causal and attn_mask is None else None
    if need_weights or (attn_drop and training):
        shares = dropout(_shares(q, k, scale, masks, causal_keys), attn_drop, training)
        heads = shares @ v
    else:
        heads = _attend(q, k, v, scale, masks, causal_keys)
    output = dropout(projected(swapaxes(heads, 1, 2).reshape(batch, length, widths[3]), 3), out_drop, training)
    output = output + inputs[0] if reslink else output

    if not need_weights:
        return output if is_batched else output[0], None
    shown = mean(shares, 1) if average_attn_weights else shares.reshape(batch * num_heads, *shares.shape[2:])
    return (output, shown) if is_batched else (output[0], shown[0] if average_attn_weights else shown)
