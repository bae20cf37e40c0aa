"""Metrics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_tensor, composite, shape_error
from tracejit.functional.math import mean, sum
from tracejit.functional.tensor import indexing_one_hot

__all__ = ["topk_accuracy"]


@composite
def topk_accuracy(logits: Operand, target: Operand, topk: int | Sequence[int] = 1) -> Any:
    """The fraction of rows whose target is among their `topk` largest; a list of them for several. Of equal logits the
    first counts as larger."""
    logits, target = as_tensor(logits), as_tensor(target)
    if logits.ndim != 2 or target.shape != logits.shape[:1]:
        raise shape_error("topk_accuracy", f"takes (N, C) and (N,), not {logits.shape} and {target.shape}")
    own = indexing_one_hot(logits, target, keepdims=True)
    is_earlier = _core.iota(logits.shape[1], np.int32) < target[:, None]
    ranks = sum(~(logits <= own) | ((logits == own) & is_earlier), 1)
    fractions = [mean(ranks < k) for k in (topk if isinstance(topk, Sequence) else [topk])]
    return fractions[0] if len(fractions) == 1 else fractions
