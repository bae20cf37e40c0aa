"""What all decoders share: `generate`, and its dump."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from tracejit import functional as F
from tracejit import random
from tracejit._ops import Operand, shape_error
from tracejit._tensor import Tensor
from tracejit.jit import Dim, trace
from tracejit.models import loop
from tracejit.models.attending import Cache, tokens_and_mask
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.decoding import Context
from tracejit.models.layers import Output
from tracejit.models.searching import Generated, Scored
from tracejit.models.settings import Settings, from_generation_config
from tracejit.module.module import Module

__all__ = ["Generated", "Scored", "Streamer", "TextGenerator"]

_KEPT_LOOPS = 4  # Each holds packed weights.
_PADDED_AT_THE_END = "a prompt ends in padding: pad on the left"
_LENGTH = Dim("length", min=1, opt=64)


class Streamer(Protocol):
    """What `generate` tells of its tokens."""

    def put(self, tokens: NDArray[Any], /) -> object:
        """Gets the prompts, and then a token for each row as it is chosen."""

    def end(self) -> object:
        """Comes after the last token."""


def _axes(batch: Dim | None, has_seeds: bool) -> Any:
    rows = {} if batch is None else {0: batch}
    axes = {"ids": {**rows, 1: _LENGTH}, "mask": {**rows, 1: _LENGTH}}
    return axes | {"seeds": rows} if has_seeds and rows else axes


class _Loops(dict[Any, trace]):
    """The traced loops, the latest last. A copy of the model starts without them."""

    def __reduce__(self) -> Any:
        return _Loops, ()


class TextGenerator(Module):
    """A decoder. A subclass gives it `layers` and `decode`."""

    is_encoder_decoder = False
    ties_head = True
    """Whether it scores words by their embeddings, if the configuration does not say."""
    max_positions: int | None = None
    layers: Sequence[Any]

    def __init__(self, config: Config, checkpoint: Checkpoint, embeddings: NDArray[Any]) -> None:
        super().__init__()
        self.config, self.generation_config = config, from_generation_config(config)
        self.words, self.group = checkpoint.parameter(embeddings), checkpoint.group
        has_head = "lm_head.weight" in checkpoint or config.get("tie_word_embeddings", self.ties_head)
        if classifier := next(
            (name for name in ("score", "classifier", "qa_outputs") if f"{name}.weight" in checkpoint), None
        ):
            raise ValueError(f"the checkpoint has a head {classifier!r}, and a decoder here can only score words")
        self.head: Any = checkpoint.head("lm_head", self.words) if has_head else None
        self._loops = _Loops()

    def decode(self, ids: Tensor, context: Context, caches: Sequence[Cache], memory: Any = None) -> Any:
        """The hidden states of new tokens, whose keys and values it appends to each layer's cache."""
        raise NotImplementedError(f"{type(self).__name__} must define decode")

    def remember(self, ids: Tensor, is_real: Tensor) -> Any:
        """What `decode` gets as `memory`."""
        return None

    def logits(self, hidden: Tensor) -> Any:
        """The score of each word."""
        return self.head(hidden)

    def _predict(self, ids: Tensor, is_real: Tensor, memory: Any) -> Output:
        self._check_length(ids.shape[1])
        hidden = self.decode(ids, Context.of_prompt(is_real), [Cache(None) for _ in self.layers], memory)
        return Output(hidden, None if self.head is None else self.logits(hidden))

    def forward(self, input_ids: Operand, attention_mask: Operand = None) -> Output:
        return self._predict(*tokens_and_mask(input_ids, attention_mask), None)

    def _check_length(self, length: int) -> None:
        if self.max_positions is not None and length > self.max_positions:
            raise shape_error(type(self).__name__, f"has {self.max_positions} positions, but this needs {length}")

    @property
    def traced(self) -> trace:
        """The function behind the latest `generate`, for its `stats`, `explain()` and `ir()`."""
        if not self._loops:
            raise AttributeError("the model has not generated yet")
        return next(reversed(self._loops.values()))

    def _settings(self, keywords: dict[str, Any], tokenizer: Any) -> Settings:
        if self.head is None:
            raise ValueError("the checkpoint has no 'lm_head.weight' and does not tie it, so it cannot generate")
        defaults = dict(self.generation_config)
        if keywords.get("max_length") is not None:
            defaults.pop("max_new_tokens", None)
        return Settings(defaults | keywords, self.words.shape[0], self.is_encoder_decoder, tokenizer)

    def _seeds(self, seed: Any, batch: int) -> Tensor:
        if seed is None:
            drawn = random.uniform(0, 2**24, (2, 1)).to(self.words.device)
            drawn = drawn if self.group is None else F.distributed.broadcast(drawn, self.group)
            seed = int(drawn[0].item()) << 24 | int(drawn[1].item())
        seeds = np.asarray(seed)
        if seeds.dtype.kind not in "iu" or seeds.shape not in ((), (batch,)):
            raise ValueError(f"seed must be a 64-bit integer, or one for each of the {batch} prompts, not {seed!r}")
        return Tensor(seeds.astype(np.int64) + (0 if seeds.ndim else np.arange(batch)), "int64", self.words.device)

    def _numbers(self, settings: Settings) -> dict[str, Tensor]:
        return {name: Tensor(value, device=self.words.device) for name, value in settings.inputs().items()}

    def _loop(self, settings: Settings, is_single: bool, streams: bool) -> trace:
        recipe = settings.recipe

        def generate(ids: Tensor, mask: Tensor, limit: Tensor, seeds: Tensor | None, numbers: Any) -> Any:
            return loop.run(self, recipe, ids, mask, limit, seeds, numbers, streams)

        key = recipe, tuple(settings.inputs()), is_single, streams
        # One prompt gets code of its own, in which the products are known to have one row.
        axes = _axes(None if is_single else Dim("batch", min=2, opt=8), recipe.samples)
        self._loops[key] = function = self._loops.pop(key, None) or trace(generate, symbolic=True, dynamic_axes=axes)
        for old in list(self._loops)[:-_KEPT_LOOPS]:
            self._loops.pop(old, None)
        return function

    def _prompts(self, input_ids: Operand, attention_mask: Operand, settings: Settings) -> tuple[Tensor, Tensor]:
        """Checked on the host, where a wrong value can still be named."""
        ids, words = np.asarray(input_ids), self.words.shape[0]
        if ids.ndim != 2 or not ids.size:
            raise shape_error("generate", f"input_ids must be (batch, length) and not empty, but is {ids.shape}")
        if ids.dtype.kind not in "iu":
            raise TypeError(f"input_ids must be integers, not {ids.dtype}")
        if ids.min() < 0 or ids.max() >= words:
            raise IndexError(f"input_ids has {ids[(ids < 0) | (ids >= words)][0]}, but the model has {words} tokens")
        if attention_mask is not None:
            is_real = np.asarray(attention_mask) != 0
        else:
            is_real = ids != (settings.recipe.pad if settings.marks_padding else -1)
        if is_real.shape != ids.shape:
            raise shape_error("generate", f"attention_mask is {is_real.shape}, but input_ids is {ids.shape}")
        if not self.is_encoder_decoder and not is_real[:, -1].all():
            raise ValueError(_PADDED_AT_THE_END)
        return Tensor(ids, "int32", self.words.device), Tensor(is_real, device=self.words.device)

    def generate(
        self,
        input_ids: Operand,
        attention_mask: Operand = None,
        *,
        seed: Any = None,
        streamer: Streamer | None = None,
        tokenizer: Any = None,
        return_dict_in_generate: bool = False,
        **keywords: Any,
    ) -> Any:
        """The prompts with their new tokens, as int32; or with `return_dict_in_generate`, a `Generated` or `Scored`.

        The keywords are those of transformers, and default to `generation_config`: see docs/generation.md."""
        settings = self._settings(
            keywords if return_dict_in_generate else keywords | {"output_scores": False}, tokenizer
        )
        ids, is_real = self._prompts(input_ids, attention_mask, settings)
        batch, length = ids.shape[0], 1 if self.is_encoder_decoder else ids.shape[1]
        limit = settings.new_tokens(length, self.max_positions or self.config.get("max_position_embeddings"))
        self._check_length(length + limit - 1)
        seeds = self._seeds(seed, batch) if settings.recipe.samples else None
        if streamer is not None and settings.recipe.beams > 1:
            raise ValueError("beam search cannot stream, as its best sequence is known only at the end")
        function = self._loop(settings, batch == 1, streamer is not None)
        arguments = ids, is_real, Tensor(limit, device=ids.device), seeds, self._numbers(settings)
        if streamer is None:
            found = function(*arguments)
        else:
            prompts = np.full((batch, 1), settings.recipe.start, np.int32) if self.is_encoder_decoder else ids.numpy()
            streamer.put(prompts.repeat(settings.recipe.results, 0))
            earlier = loop.listener.set(streamer.put)
            try:
                found = function(*arguments)
            finally:
                loop.listener.reset(earlier)
                streamer.end()
        return found if return_dict_in_generate else found.sequences

    def dump_generate(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        *,
        batched: bool = False,
        targets: Any = None,
        tokenizer: Any = None,
        **keywords: Any,
    ) -> Any:
        """Writes `generate` with these keywords as one graph file, for one prompt at a time unless `batched`.

        Its inputs are the int32 `input_ids`, `attention_mask` and `max_new_tokens`, and if it samples an int64 `seed`
        for each prompt. Its outputs are those of `Generated`, or with `output_scores` of `Scored`."""
        if frozen := {"max_new_tokens", "max_length", "seed"} & keywords.keys():
            raise TypeError(f"dump_generate takes no {min(frozen)}: the file has max_new_tokens and seed as inputs")
        settings = self._settings(keywords, tokenizer)
        recipe, numbers, device = settings.recipe, self._numbers(settings), self.words.device

        def generate(ids: Tensor, mask: Tensor, limit: Tensor, seeds: Tensor | None) -> Any:
            F.assert_(limit >= 1, "max_new_tokens must be at least 1")
            if not self.is_encoder_decoder:
                F.assert_(mask[:, -1], _PADDED_AT_THE_END)
            found = loop.run(self, recipe, ids, mask != 0, limit, seeds, numbers)
            return [each for each in found if each is not None]

        axes = _axes(Dim("batch", min=1, opt=8) if batched else None, recipe.samples)
        function = trace(generate, record_only=True, dynamic_axes=axes)
        ids, mask = (Tensor(np.full((1 + batched, 3), value), "int32", device) for value in (0, 1))
        outputs = function(ids, mask, Tensor(2, device=device), self._seeds(0, 1 + batched) if recipe.samples else None)
        names = ["input_ids", "attention_mask", "max_new_tokens", "seed"][: 3 + recipe.samples]
        return function.dump(file, arg_names=names, output_names=list(Scored._fields[: len(outputs)]), targets=targets)
