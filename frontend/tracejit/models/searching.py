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
    prompt: Tensor
    limit: Tensor
    keys: Tensor | None
    """For each row's random draws."""


class SingleSearch(Search):
    """One sequence for each row: greedy, or with `keys` sampled."""

    def start(self) -> Any:
        rows, length = self.prompt.shape
        first = Generated(self.prompt, F.zeros(rows), F.full(rows, length, dtype="int32"))
        return first, F.zeros(rows, dtype="bool")

    def step(self, state: Any, logits: Tensor, count: Tensor) -> Step:
        (tokens, total, lengths), is_done = state
        scores = rules.adjusted(logits[:, 0], tokens, count, self.recipe, self.numbers)
        chosen = F.argmax(scores, 1) if self.keys is None else rules.sample(scores, self.keys, count, self.numbers)
        gain = F.indexing_one_hot(logits[:, 0], chosen) - F.logsumexp(logits[:, 0], 1)
        chosen = F.where(is_done, self.recipe.pad, chosen)[:, None]
        tokens = F.concat([tokens, chosen], 1)
        found = Generated(tokens, total + F.where(is_done, 0, gain), lengths + (~is_done).astype("int32"))
        is_done = is_done | rules.has_stopped(tokens, self.recipe.stops, count + 1) | (count + 1 >= self.limit)
        return Step(chosen, F.zeros_like(chosen), is_done, (found, is_done))

    def result(self, state: Any) -> Any:
        return state[0]


class BeamSearch(Search):
    """For each prompt it keeps the open sequences with the best sums, and the ended ones with the best scores. A place
    that holds no sequence yet has minus infinity."""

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
        (batch, beams, length), words = tokens.shape, logits.shape[2]
        rows = places(batch)[:, None]
        gains = F.broadcast_to(F.logsoftmax(logits, 2), (batch, beams, words)).reshape(batch * beams, words)
        gains = rules.adjusted(gains, tokens.reshape(batch * beams, length), count, self.recipe, self.numbers)

        # So many candidates that enough are left, whichever of them end.
        wanted = min(beams * max(2, 1 + len(self.recipe.stops)), beams * words)
        totals = (gains.reshape(batch, beams, words) + totals[..., None]).reshape(batch, beams * words)
        totals, flat = F.topk(totals, wanted)
        parents, chosen = flat // words, flat % words
        tokens = F.concat([tokens[rows, parents], chosen[..., None]], 2)
        stops = rules.has_stopped(tokens.reshape(batch * wanted, length + 1), self.recipe.stops, count + 1)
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

    def result(self, state: Any) -> Any:
        rows = self.prompt.shape[0] * self.recipe.results
        tokens, scores, lengths = (each[:, : self.recipe.results].reshape(rows, *each.shape[2:]) for each in state[2])
        return Generated(tokens[:, : F.max(lengths)], scores, lengths)
