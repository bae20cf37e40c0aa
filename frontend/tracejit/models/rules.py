"""What a sequence's tokens so far say about its next one. `tokens` is `(rows, length)`, and scores `(rows, words)`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tracejit import functional as F
from tracejit._draws import bits_at
from tracejit._tensor import Tensor
from tracejit.models.attending import places
from tracejit.models.settings import Recipe, Sequences


def _token_at(tokens: Tensor, where: Tensor) -> Any:
    """-1 before the start."""
    return F.where(where >= 0, tokens[:, F.maximum(where, 0)], -1)


def _ends_with(tokens: Tensor, sequence: tuple[int, ...]) -> Tensor:
    matches = F.ones(tokens.shape[0], dtype="bool")
    for back, token in enumerate(reversed(sequence)):
        matches = matches & (_token_at(tokens, places(1) + (tokens.shape[1] - 1 - back))[:, 0] == token)
    return matches


def has_stopped(tokens: Tensor, stops: Sequences, new_count: Any) -> Tensor:
    """Whether each row ends in one of `stops`, all of which lies among its new tokens."""
    stopped = F.zeros(tokens.shape[0], dtype="bool")
    for stop in stops:
        stopped = stopped | (_ends_with(tokens, stop) & (new_count >= len(stop)))
    return stopped


def _marked(tokens: Tensor, words: int) -> Tensor:
    """Whether each word is among a row's tokens, of which -1 is none."""
    marks = F.zeros((tokens.shape[0], words + 1), dtype="bool")
    marks[places(tokens.shape[0])[:, None], tokens + 1] = True
    return marks[:, 1:]


def _repeating(tokens: Tensor, size: int) -> Any:
    """The tokens that have followed the last `size - 1` before, and -1 for the others."""
    where = places(tokens.shape[1])
    repeats = where >= size - 1
    for back in range(1, size):
        repeats = repeats & (_token_at(tokens, where - back) == _token_at(tokens, places(1) + (tokens.shape[1] - back)))
    return F.where(repeats, tokens, -1)


def adjusted(scores: Tensor, tokens: Tensor, new_count: Tensor, recipe: Recipe, numbers: Mapping[str, Tensor]) -> Any:
    """With the penalties, and minus infinity for what must not come next."""
    words = scores.shape[1]
    if "repetition_penalty" in numbers:
        factor = numbers["repetition_penalty"]
        scores = F.where(_marked(tokens, words), F.where(scores < 0, scores * factor, scores / factor), scores)
    if "presence_penalty" in numbers:
        scores = F.where(_marked(tokens, words), scores - numbers["presence_penalty"], scores)
    if recipe.ngram:
        scores = F.where(_marked(_repeating(tokens, recipe.ngram), words), -math.inf, scores)
    for banned in recipe.banned:
        scores = F.where(_ends_with(tokens, banned[:-1])[:, None] & (places(words) == banned[-1]), -math.inf, scores)
    for name, length in (("min_new_tokens", new_count), ("min_length", tokens.shape[1])):
        for end in recipe.ends if name in numbers else ():
            scores = F.where((numbers[name] > length) & (places(words) == end), -math.inf, scores)
    return scores


def sample(scores: Tensor, keys: Tensor, new_count: Tensor, numbers: Mapping[str, Tensor]) -> Tensor:
    """A token for each row. It depends on the row's key and on the step, and not on the other rows."""
    words = None
    if "top_k" in numbers:
        scores, words = F.topk(scores, numbers["top_k"])
    elif "top_p" in numbers:
        scores, words = F.sort(scores, descending=True)
    shares = F.softmax((scores - F.max(scores, 1, True)) / numbers["temperature"], 1)
    if "top_p" in numbers:
        is_kept = (F.cumsum(shares, 1) - shares < numbers["top_p"]) | (places(shares.shape[1]) == 0)
        shares = F.where(is_kept, shares, 0)
    totals = F.cumsum(shares, 1)
    fraction = (bits_at(keys, new_count) >> 40).astype("int32").astype("float32") * 2.0**-24
    is_reached = (totals > fraction[:, None] * F.max(totals, 1, True)) & (shares > 0)
    choice = F.argmax(is_reached.astype("int32"), 1)
    return choice if words is None else F.indexing_one_hot(words, choice)
