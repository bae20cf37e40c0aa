"""Ways for queries to meet keys. All take and give `(batch, length, heads, depth)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tracejit import functional as F
from tracejit._ops import Operand, as_tensor, shape_error
from tracejit._tensor import Tensor

Attend: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]


def places(count: Any) -> Tensor:
    return F.arange(count, dtype="int32")


def tokens_and_mask(input_ids: Operand, attention_mask: Operand) -> tuple[Tensor, Tensor]:
    """Checks a model's inputs, and gives them as int32 and bool."""
    ids = as_tensor(input_ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"input_ids must be integers, not {ids.dtype}")
    if ids.ndim != 2:
        raise shape_error("input_ids", f"must be (batch, length), not {ids.shape}")
    if attention_mask is None:
        return ids.astype("int32"), F.ones_like(ids) != 0
    mask = as_tensor(attention_mask)
    if mask.shape != ids.shape:
        raise shape_error("attention_mask", f"is {mask.shape}, but input_ids is {ids.shape}")
    return ids.astype("int32"), mask.astype("bool")


def real_keys(is_real: Tensor) -> Tensor:
    """A mask for `attend` that hides padding. A row of nothing else stays visible, or its softmax would be NaN."""
    return (is_real | (F.sum(is_real.astype("int32"), 1, True) == 0))[:, None, None]


def _by_heads(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """On `(batch, heads, length, depth)`. Neighbouring heads of queries share one of keys, if those are fewer."""
    batch, heads, length, depth = q.shape
    if k.shape[1] == heads:
        return F.scaled_dot_product_attention(q, k, v, mask, scale=scale)
    grouped = q.reshape(batch, k.shape[1], heads // k.shape[1], length, depth)
    mask = None if mask is None else mask[:, None]
    return F.scaled_dot_product_attention(grouped, k[:, :, None], v[:, :, None], mask, scale=scale).reshape(q.shape)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, scale: float | None = None) -> Tensor:
    """`mask` broadcasts to `(batch, heads, queries, keys)`. It is true where attention is allowed, or is added."""
    return F.swapaxes(_by_heads(F.swapaxes(q, 1, 2), F.swapaxes(k, 1, 2), F.swapaxes(v, 1, 2), mask, scale), 1, 2)


class Cache:
    """One layer's keys and values, allocated at their first use and then written in place. With no capacity,
    it keeps nothing."""

    def __init__(self, capacity: Any) -> None:
        self.capacity = capacity
        self.stored: list[Tensor] = []

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
        """The mask's last axis counts the slots that are in use once `k` and `v` have been appended."""
        if self.capacity is None:
            return attend(q, k, v, mask, scale)
        if not self.stored:
            batch, length, heads, depth = k.shape
            for part in (k, v):
                self.stored.append(F.zeros((batch, heads, self.capacity, depth), dtype=k.dtype, device=k.device))
                self.stored[-1][:, :, :length] = F.swapaxes(part, 1, 2)
            return attend(q, k, v, mask, scale)
        end = mask.shape[-1]
        keys, values = self.stored
        keys[:, :, end - k.shape[1] : end] = F.swapaxes(k, 1, 2)
        values[:, :, end - k.shape[1] : end] = F.swapaxes(v, 1, 2)
        return F.swapaxes(_by_heads(F.swapaxes(q, 1, 2), keys[:, :, :end], values[:, :, :end], mask, scale), 1, 2)


class Packing:
    """Leaves out a batch's padding: layers work on `(tokens, ...)`, and only attention spreads them out again."""

    def __init__(self, is_real: Tensor) -> None:
        self.is_real = is_real
        flat = is_real.reshape(-1)
        # The first place is always kept, so that there is a token for padding to point at.
        kept = flat | (places(flat.shape[0]) == 0)
        self.sources = F.non_zero(kept, as_tuple=True)[0]
        self.slots = (F.cumsum(kept, 0) - 1).reshape(is_real.shape)

    def pack(self, x: Tensor) -> Tensor:
        length = self.is_real.shape[1]
        return x[self.sources // length, self.sources % length]

    def spread(self, x: Tensor) -> Tensor:
        """Padding gets a copy of some token."""
        return x[self.slots]

    def around(self, inner: Attend) -> Attend:
        return lambda q, k, v: self.pack(inner(self.spread(q), self.spread(k), self.spread(v)))
