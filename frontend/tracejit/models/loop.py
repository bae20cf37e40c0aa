"""The whole of generation as one graph: the prompt's pass, and a loop with a round for each further token."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tracejit import functional as F
from tracejit._core import as_size
from tracejit._custom import custom_op
from tracejit._draws import bits_at
from tracejit._tensor import Tensor
from tracejit.models.attending import Cache, places
from tracejit.models.decoding import Context
from tracejit.models.searching import BeamSearch, SingleSearch, Step
from tracejit.models.settings import Recipe

if TYPE_CHECKING:
    from tracejit.models.generation import TextGenerator

listener: contextvars.ContextVar[Callable[[NDArray[Any]], object]] = contextvars.ContextVar("listener")
"""Gets the tokens of a graph that streams. It is looked up as the graph runs, so one graph serves all listeners."""


def _tell_listener(tokens: NDArray[Any]) -> None:
    listener.get()(tokens)


_announce = custom_op(_tell_listener, outputs=lambda tokens: None)


def run(
    model: TextGenerator,
    recipe: Recipe,
    ids: Tensor,
    is_real: Tensor,
    limit: Tensor,
    seeds: Tensor | None,
    numbers: Mapping[str, Tensor],
    streams: bool = False,
) -> Any:
    """Gives a `Generated` or a `Scored`, with at most `limit` new tokens in a row."""
    keys = None
    if seeds is not None:
        copies = 1 if recipe.beams > 1 else recipe.results
        keys = bits_at(seeds.astype("uint64")[:, None], places(copies)).reshape(-1)
        ids, is_real = (F.repeat(each, copies, 0) for each in (ids, is_real))
    batch = ids.shape[0]
    memory = model.remember(ids, is_real)
    if model.is_encoder_decoder:
        ids, is_real = F.full((batch, 1), recipe.start, dtype="int32"), F.ones((batch, 1), dtype="bool")

    words, padding = model.words.shape[0], F.argmax(is_real.astype("int32"), 1)
    history = F.zeros((as_size(limit), batch * recipe.beams, words)) if recipe.keeps_scores else None
    kind = BeamSearch if recipe.beams > 1 else SingleSearch
    search = kind(recipe, numbers, words, ids, padding, limit, keys, history)
    capacity = ids.shape[1] + as_size((limit - 1) * recipe.beams)  # The last token is never fed back.
    caches = [Cache(capacity) for _ in model.layers]

    def choose(hidden: Tensor, state: Any, count: Tensor) -> Step:
        step = search.step(state, model.logits(hidden).astype("float32"), count)
        if streams:
            _announce(step.tokens[:, 0])
        return step

    def goes_on(step: Step, context: Context, count: Tensor) -> Tensor:
        return F.sum((~step.is_done).astype("int32")) > 0

    def advance(step: Step, context: Context, count: Tensor) -> tuple[Step, Context, Tensor]:
        step = choose(model.decode(step.tokens, context, caches, memory), step.state, count)
        return step, context.following(step.parents), count + 1

    context, count = Context.of_prompt(is_real), F.zeros((), dtype="int32")
    step = choose(model.decode(ids, context, caches, memory)[:, -1][:, None], search.start(), count)
    context = context.following(F.full((batch, recipe.beams), ids.shape[1] - 1, dtype="int32"))
    step, _, count = F.while_loop(goes_on, advance, (step, context, count + 1))
    return search.result(step.state, count)
