"""Ways to choose tokens, as steps of a loop in the graph. A step takes logits `(batch, beams, words)`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.models import rules
from tracejit.models.attending import places
from tracejit.models.settings import Recipe


class Generated(NamedTuple):
    sequences: Tensor
    """`(rows, length)`: the prompt or the decoder's start, the new tokens, and padding."""
    sequences_scores: Tensor
    """The sum of the new tokens' log-probabilities; for beams, with their penalties."""
    lengths: Tensor
    """Where each row ends."""


class Scored(NamedTuple):
    """A `Generated`, and what `output_scores` adds."""

    sequences: Tensor
    sequences_scores: Tensor
    lengths: Tensor
    scores: Tensor
    """`(steps, rows, words)`: the logits with all rules applied. Beams have a row each, of log-probabilities."""
    beam_indices: Tensor | None = None
    """`(rows, new tokens)`: the row of `scores` that each token came from, and -1 after the end."""


class Step(NamedTuple):
    """`tokens` and `parents` are `(batch, beams)`: the next input, and the beam from which each goes on."""

    tokens: Tensor
    parents: Tensor
    is_done: Tensor
    """For each prompt."""
    state: Any


@dataclasses.dataclass
class Search:
    recipe: Recipe
    numbers: Mapping[str, Tensor]
    words: int
    prompt: Tensor
    padding: Tensor
    """How many tokens of it each prompt starts with."""
    limit: Tensor
    keys: Tensor | None
    """For each row's random draws."""
    history: Tensor | None
    """`(limit, batch * beams, words)`, to which each step writes its scores."""


class SingleSearch(Search):
    """One sequence for each row: greedy, or with `keys` sampled."""

    def start(self) -> Any:
        rows, length = self.prompt.shape
        first = Generated(self.prompt, F.zeros(rows), F.full(rows, length, dtype="int32"))
        return first, F.zeros(rows, dtype="bool")

    def step(self, state: Any, logits: Tensor, count: Tensor) -> Step:
        (tokens, total, lengths), is_done = state
        scores = rules.adjusted(logits[:, 0], tokens, self.padding, count, self.recipe, self.numbers)
        if self.history is not None:
            self.history[count] = scores if self.keys is None else rules.narrowed(scores, self.numbers)
        chosen = F.argmax(scores, 1) if self.keys is None else rules.sample(scores, self.keys, count, self.numbers)
        gain = F.indexing_one_hot(logits[:, 0], chosen) - F.logsumexp(logits[:, 0], 1)
        chosen = F.where(is_done, self.recipe.pad, chosen)[:, None]
        tokens = F.concat([tokens, chosen], 1)
        found = Generated(tokens, total + F.where(is_done, 0, gain), lengths + (~is_done).astype("int32"))
        is_done = is_done | rules.has_stopped(tokens, count + 1, self.recipe, self.numbers) | (count + 1 >= self.limit)
        return Step(chosen, F.zeros_like(chosen), is_done, (found, is_done))

    def result(self, state: Any, steps: Tensor) -> Any:
        found: Generated = state[0]
        return found if self.history is None else Scored(*found, self.history[:steps])


class BeamSearch(Search):
    """For each prompt it keeps the open sequences with the best sums, and the ended ones with the best scores. A place
    that holds no sequence yet has minus infinity. A token is kept as `parent * words + token`."""

    def start(self) -> Any:
        (batch, length), beams = self.prompt.shape, self.recipe.beams
        tokens = F.broadcast_to(self.prompt[:, None], (batch, beams, length))
        nothing = F.full((batch, beams), -math.inf)
        ended = Generated(tokens, nothing, F.full((batch, beams), length, dtype="int32"))
        return tokens, F.where(places(beams) == 0, 0, nothing), ended, F.zeros(batch, dtype="bool")

    def _score(self, total: Tensor, length: Tensor) -> Tensor:
        return total / length.astype("float32") ** self.numbers["length_penalty"]

    def step(self, state: Any, logits: Tensor, count: Tensor) -> Step:
        tokens, totals, ended, is_done = state
        (batch, beams, length), words = tokens.shape, self.words
        rows = places(batch)[:, None]
        gains = F.broadcast_to(F.logsoftmax(logits, 2), (batch, beams, words)).reshape(batch * beams, words)
        so_far, padding = tokens.reshape(batch * beams, length) % words, F.repeat(self.padding, beams)
        gains = rules.adjusted(gains, so_far, padding, count, self.recipe, self.numbers)
        if self.keys is not None:
            gains = rules.narrowed(gains, self.numbers, self.recipe.candidates)
        if self.history is not None:
            self.history[count] = gains

        wanted = beams * min(self.recipe.candidates, words)
        totals = (gains.reshape(batch, beams, words) + totals[..., None]).reshape(batch, beams * words)
        totals, flat = (
            F.topk(totals, wanted) if self.keys is None else rules.sample_several(totals, wanted, self.keys, count)
        )
        parents, chosen = flat // words, flat % words
        tokens = F.concat([tokens[rows, parents], flat[..., None]], 2)
        stops = rules.has_stopped(
            tokens.reshape(batch * wanted, length + 1) % words, count + 1, self.recipe, self.numbers
        )
        stops = stops.reshape(batch, wanted) | (count + 1 >= self.limit)

        # Only a candidate that would have been a beam may end as one.
        scores = F.where(stops & ~is_done[:, None], self._score(totals, count + 1), -math.inf)[:, :beams]
        padded = F.concat([ended.sequences, F.full((batch, beams, 1), self.recipe.pad, dtype="int32")], 2)
        scores, best = F.topk(F.concat([ended.sequences_scores, scores], 1), beams)
        lengths = F.concat([ended.lengths, F.full((batch, beams), length + 1, dtype="int32")], 1)
        ended = Generated(F.concat([padded, tokens[:, :beams]], 1)[rows, best], scores, lengths[rows, best])

        totals, best = F.topk(F.where(stops, -math.inf, totals), beams)
        is_done = is_done | self._is_settled(totals[:, 0], scores[:, -1], count + 1)
        return Step(chosen[rows, best], parents[rows, best], is_done, (tokens[rows, best], totals, ended, is_done))

    def _is_settled(self, best_total: Tensor, worst_score: Tensor, count: Tensor) -> Tensor:
        """Whether no open sequence is expected to displace an ended one."""
        length = count
        if self.recipe.early_stopping == "never":
            length = F.where(self.numbers["length_penalty"] > 0, self.limit, count)
        is_settled = ~(self._score(best_total, length) > worst_score)
        return is_settled | (worst_score > -math.inf) if self.recipe.early_stopping is True else is_settled

    def result(self, state: Any, steps: Tensor) -> Any:
        (batch, start), beams, results = self.prompt.shape, self.recipe.beams, self.recipe.results
        tokens, scores, lengths = (each[:, :results].reshape(batch * results, *each.shape[2:]) for each in state[2])
        tokens = tokens[:, : F.max(lengths)]
        if self.history is None:
            return Generated(tokens % self.words, scores, lengths)
        sources = tokens // self.words + places(batch * results)[:, None] // results * beams
        sources = F.where(places(tokens.shape[1]) < lengths[:, None], sources, -1)
        return Scored(tokens % self.words, scores, lengths, self.history[:steps], sources[:, start:])
