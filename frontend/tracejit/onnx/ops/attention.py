"""Attention, as plain products around a softmax. The compiler finds it in that form."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, check_option, shape_error, widened
from tracejit._tensor import Tensor
from tracejit.onnx.errors import ModelError
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, is_exactly


def _split_heads(x: Tensor, heads: int) -> Tensor:
    if x.ndim == 4:
        return x
    if heads < 1:
        raise ModelError("Attention needs q_num_heads and kv_num_heads for inputs of three axes")
    return F.swapaxes(x.reshape(*x.shape[:2], heads, x.shape[2] // heads), 1, 2)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    if heads % x.shape[1]:
        raise shape_error("Attention", f"{heads} heads of queries cannot share {x.shape[1]} heads of keys")
    return x if heads == x.shape[1] else F.repeat(x, heads // x.shape[1], 1)


def _padded_mask(mask: Tensor, length: int) -> Tensor:
    if mask.ndim == 0 or mask.shape[-1] == length:
        return mask
    margin = (*mask.shape[:-1], length - mask.shape[-1])
    return F.concat([mask, F.full(margin, False if mask.dtype == np.bool_ else -math.inf, dtype=mask.dtype)], -1)


@op("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Any = None,
) -> list[Tensor]:
    check_option("qk_matmul_output_mode", qk_matmul_output_mode, (0, 1, 2, 3))
    queries = _split_heads(query, q_num_heads)
    keys, values = _split_heads(key, kv_num_heads), _split_heads(value, kv_num_heads)
    offset: Any = 0  # The place of the first query among the keys.
    if past_key is not None:
        offset, keys, values = past_key.shape[2], F.concat([past_key, keys], 2), F.concat([past_value, values], 2)
    elif lengths is not None:
        offset = along(lengths, 0, 4) - queries.shape[2]
    batch, heads, count, width = queries.shape

    products = F.matmul(widened(queries), widened(_for_each_head(keys, heads)), transpose_b=True)
    products = products * (width**-0.5 if scale is None else scale)
    scores = capped = softcap * F.tanh(products / softcap) if softcap else products

    rows, columns = _core.iota(count, INT64)[:, None] + offset, _core.iota(keys.shape[2], INT64)
    rules = [columns <= rows] * bool(is_causal)
    rules += [columns >= rows - left_window_size] * (left_window_size >= 0)
    rules += [columns <= rows + right_window_size] * (right_window_size >= 0)
    bias = None
    if lengths is not None:
        rules.append(columns < along(lengths, 0, 4))
    if mask is not None:
        mask = _padded_mask(mask, keys.shape[2])
        if mask.dtype == np.bool_:
            rules.append(mask)
        else:
            bias = _core.cast(mask, scores.dtype)
            scores = scores + bias
    if rules:
        scores = F.where(functools.reduce(F.logical_and, rules), scores, -math.inf)

    precise = _core.cast(scores, np.float64) if softmax_precision == np.float64 else scores
    weights = scores if is_exactly(keys.shape[2], 0) else _core.cast(F.softmax(precise, -1), scores.dtype)
    result = F.matmul(weights, _core.cast(_for_each_head(values, heads), weights.dtype))
    # A query that sees no key gives zeros. That is put right after the product, which keeps the pattern plain.
    if mask is not None or lengths is not None or left_window_size >= 0:
        is_seen = functools.reduce(F.logical_and, rules if bias is None else [*rules, bias != -math.inf])
        sees_any = _core.reduce("any", is_seen, -1, True, None) if is_seen.ndim else is_seen
        result, weights = F.where(sees_any, result, 0), F.where(sees_any, weights, 0)
    if query.ndim == 3:
        result = F.swapaxes(result, 1, 2).reshape(batch, count, heads * values.shape[3])
    shown = (products, capped, scores, weights)[qk_matmul_output_mode]
    return [_core.cast(result, query.dtype), keys, values, _core.cast(shown, query.dtype)]
