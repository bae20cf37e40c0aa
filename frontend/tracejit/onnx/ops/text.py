"""Counts of n-grams of integer tokens."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, greatest, tensor


def _count(tokens: Tensor, grams: Tensor, gap: int) -> Tensor:
    """How often each row of `grams` occurs in each row of `tokens`, with its items `gap` apart."""
    length = grams.shape[1]
    starts = _core.iota(greatest(tokens.shape[1] - gap * (length - 1), 0), INT64)
    found = tokens[:, starts[:, None] + gap * _core.iota(length, INT64)]
    return F.sum(_core.reduce("all", found[:, :, None] == grams, 3, False, None), 1)


@op("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    check_option("mode", mode, ("TF", "IDF", "TFIDF"))
    tokens, parts = _core.cast(x if x.ndim == 2 else x[None], INT64), []
    for length, (start, end) in enumerate(itertools.pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = tensor(np.array(pool_int64s[start:end], INT64).reshape(-1, length))
        gaps = (
            range(1, 2 if length == 1 else max_skip_count + 2) if min_gram_length <= length <= max_gram_length else ()
        )
        none = F.zeros((tokens.shape[0], grams.shape[0]), dtype=np.int32)
        parts.append(sum((_count(tokens, grams, gap) for gap in gaps), none))
    counts = _core.cast(F.concat(parts, 1), np.float32)
    counts = F.minimum(counts, 1) if mode == "IDF" else counts
    if weights and mode != "TF":
        counts = counts * tensor(np.array(weights, np.float32))
    zeros = F.zeros((max(ngram_indexes) + 1, tokens.shape[0]))
    result = _core.scatter("add", zeros, [tensor(np.array(ngram_indexes, INT64))], counts.T).T
    return result if x.ndim == 2 else result[0]
