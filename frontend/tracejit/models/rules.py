"""What a sequence's tokens so far say about its next one. `tokens` is `(rows, length)`, and scores `(rows, words)`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tracejit import functional as F
from tracejit._draws import bits_at
from tracejit._tensor import Tensor
from tracejit.models.attending import places
from tracejit.models.settings import Recipe


def _token_at(tokens: Tensor, where: Tensor) -> Any:
    """-1 before the start."""
    return F.where(where >= 0, tokens[:, F.maximum(where, 0)], -1)


def _ends_with(tokens: Tensor, sequence: tuple[int, ...]) -> Tensor:
    matches = F.ones(tokens.shape[0], dtype="bool")
    for back, token in enumerate(reversed(sequence)):
        matches = matches & (_token_at(tokens, places(1) + (tokens.shape[1] - 1 - back))[:, 0] == token)
    return matches


def _completes_a_string(tokens: Tensor, automaton: Tensor) -> Any:
    """A string has no more bytes than the automaton has states, so it lies within as many tokens."""
    states = automaton.shape[0]

    def read(entry: Tensor, token: Tensor) -> tuple[Tensor, None]:
        return F.where(token < 0, 0, automaton[entry // 2, F.maximum(token, 0)]), None

    latest = _token_at(tokens, places(states) + (tokens.shape[1] - states))
    return F.scan(read, F.zeros(tokens.shape[0], dtype="int32"), latest.T)[0] % 2 == 1


def has_stopped(tokens: Tensor, new_count: Any, recipe: Recipe, numbers: Mapping[str, Tensor]) -> Tensor:
    """Whether each row ends in a stop sequence that lies among its new tokens, or has just completed a stop string."""
    stopped = F.zeros(tokens.shape[0], dtype="bool")
    for stop in recipe.stops:
        stopped = stopped | (_ends_with(tokens, stop) & (new_count >= len(stop)))
    return stopped | _completes_a_string(tokens, numbers["stop_strings"]) if "stop_strings" in numbers else stopped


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


def adjusted(
    scores: Tensor, tokens: Tensor, padding: Tensor, new_count: Tensor, recipe: Recipe, numbers: Mapping[str, Tensor]
) -> Any:
    """With the penalties, and minus infinity for what must not come next. Each row starts with so much `padding`."""
    words = scores.shape[1]
    is_used = _marked(F.where(places(tokens.shape[1]) < padding[:, None], -1, tokens), words)
    if "repetition_penalty" in numbers:
        factor = numbers["repetition_penalty"]
        scores = F.where(is_used, F.where(scores < 0, scores * factor, scores / factor), scores)
    if "presence_penalty" in numbers:
        scores = F.where(is_used, scores - numbers["presence_penalty"], scores)
    if recipe.ngram:
        scores = F.where(_marked(_repeating(tokens, recipe.ngram), words), -math.inf, scores)
    for banned in recipe.banned:
        scores = F.where(_ends_with(tokens, banned[:-1])[:, None] & (places(words) == banned[-1]), -math.inf, scores)
    for name, length in (("min_new_tokens", new_count), ("min_length", tokens.shape[1])):
        for end in recipe.ends if name in numbers else ():
            scores = F.where((numbers[name] > length) & (places(words) == end), -math.inf, scores)
    return scores


def _likeliest(scores: Tensor, numbers: Mapping[str, Tensor], least: int) -> tuple[Tensor, Tensor, Tensor, Any]:
    """Some words' scores, their shares, whether they may be drawn, and which they are: None for all, in order. The
    best `least` always may."""
    words = None
    if "top_k" in numbers:
        scores, words = F.topk(scores, F.maximum(numbers["top_k"], least))
    elif "top_p" in numbers or ("min_p" in numbers and least > 1):
        scores, words = F.sort(scores, descending=True)
    gaps = (scores - F.max(scores, 1, True)) / numbers["temperature"]
    shares, is_kept = F.softmax(gaps, 1), F.ones(scores.shape, dtype="bool")
    if "top_p" in numbers:
        is_kept = F.cumsum(shares, 1) - shares < numbers["top_p"]
    if "min_p" in numbers:
        is_kept = is_kept & (F.exp(gaps) >= numbers["min_p"])
    return scores, shares, is_kept if words is None else is_kept | (places(scores.shape[1]) < least), words


def narrowed(scores: Tensor, numbers: Mapping[str, Tensor], least: int = 1) -> Any:
    """At the temperature, and with minus infinity for the words that sampling leaves out."""
    best, _, is_kept, _ = _likeliest(scores, numbers, least)
    lowest = F.min(F.where(is_kept, best, math.inf), 1, True)
    return F.where(scores < lowest, -math.inf, scores / numbers["temperature"])


def sample(scores: Tensor, keys: Tensor, new_count: Tensor, numbers: Mapping[str, Tensor]) -> Tensor:
    """A token for each row. It depends on the row's key and on the step, and not on the other rows."""
    _, shares, is_kept, words = _likeliest(scores, numbers, 1)
    shares = F.where(is_kept, shares, 0)
    totals = F.cumsum(shares, 1)
    fraction = (bits_at(keys, new_count) >> 40).astype("int32").astype("float32") * 2.0**-24
    is_reached = (totals > fraction[:, None] * F.max(totals, 1, True)) & (shares > 0)
    choice = F.argmax(is_reached.astype("int32"), 1)
    return choice if words is None else F.indexing_one_hot(words, choice)


def sample_several(scores: Tensor, count: int, keys: Tensor, new_count: Tensor) -> tuple[Tensor, Tensor]:
    """As `topk`, but of so many draws without replacement: those are the best once Gumbel's noise is added."""
    bits = bits_at(bits_at(keys, new_count)[:, None], places(scores.shape[1]))
    uniform = ((bits >> 41).astype("int32").astype("float32") + 0.5) * 2.0**-23
    rows, drawn = places(scores.shape[0])[:, None], F.topk(scores - F.log(-F.log(uniform)), count)[1]
    best, order = F.sort(scores[rows, drawn], descending=True)
    return best, drawn[rows, order]
