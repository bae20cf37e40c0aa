"""Sliding-window attention with global tokens, in time and memory linear in the length."""

from __future__ import annotations

from typing import Any

from tracejit import functional as F
from tracejit._ops import Operand, as_tensor, shape_error
from tracejit._tensor import Tensor
from tracejit.models.attending import attend, places, real_keys


def window_attention(
    query: Operand, key: Operand, value: Operand, window: int, global_tokens: int = 0, mask: Operand = None
) -> Tensor:
    """On `(batch, length, heads, depth)`. A token sees those at most `window` places away. The first `global_tokens`
    see all, and are seen by all. `mask` is `(batch, length)`, and zero for padding."""
    q, k, v = as_tensor(query), as_tensor(key), as_tensor(value)
    if window < 1 or global_tokens < 0:
        raise ValueError(f"window_attention: needs window >= 1 and global_tokens >= 0, not {window}, {global_tokens}")
    if q.ndim != 4 or k.shape != q.shape or v.shape != q.shape:
        raise shape_error("window_attention", f"takes one shape of 4 axes, not {q.shape}, {k.shape} and {v.shape}")
    batch, length, heads, depth = q.shape
    is_real = F.ones((batch, length), dtype="bool") if mask is None else as_tensor(mask).astype("bool")
    if is_real.shape != (batch, length):
        raise shape_error("window_attention", f"the mask is {is_real.shape}, not {(batch, length)}")

    # Each block of `window` queries meets the global keys and three blocks of keys.
    blocks = (length + window - 1) // window
    starts = places(blocks)[:, None] * window
    own = starts + places(window)
    met = F.concat(
        [F.broadcast_to(places(global_tokens), (blocks, global_tokens)), starts + places(3 * window) - window], 1
    )
    is_near = (met[:, None] >= global_tokens) & (F.abs(own[:, :, None] - met[:, None]) <= window)
    is_global = places(global_tokens + 3 * window) < global_tokens

    def at(x: Tensor, where: Tensor) -> Tensor:
        return x[:, F.minimum(F.maximum(where, 0), length - 1)]

    def by_blocks(x: Tensor, where: Tensor) -> Any:
        return at(x, where).reshape(batch * blocks, where.shape[1], heads, depth)

    allowed = (is_near | is_global) & (at(is_real, met) & (met < length))[:, :, None]
    # Padding, and the queries past the end, must see something.
    allowed = allowed | ~(at(is_real, own) & (own < length))[..., None]
    allowed = allowed.reshape(batch * blocks, 1, window, met.shape[1])
    local = attend(by_blocks(q, own), by_blocks(k, met), by_blocks(v, met), allowed)
    local = local.reshape(batch, blocks * window, heads, depth)[:, :length]
    if not global_tokens:
        return local
    return F.concat([attend(q[:, :global_tokens], k, v, real_keys(is_real)), local[:, global_tokens:]], 1)
