"""The keywords of `generate`: which of them shape its graph, and which are only its inputs."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tracejit.models.stop_strings import automaton

Sequences: TypeAlias = tuple[tuple[int, ...], ...]

_COUNT = "an integer from 0 to 2**31 - 1", lambda x: isinstance(x, numbers.Integral) and 0 <= int(x) < 2**31
_SOME = "an integer from 1 to 2**31 - 1", lambda x: isinstance(x, numbers.Integral) and 1 <= int(x) < 2**31
_REAL = "a finite number", lambda x: isinstance(x, numbers.Real) and math.isfinite(x)
_POSITIVE = "a positive number", lambda x: isinstance(x, numbers.Real) and 0 < float(x) < math.inf
_SHARE = "from 0 to 1", lambda x: isinstance(x, numbers.Real) and 0 <= float(x) <= 1
_FLAG = "True or False", lambda x: isinstance(x, bool)

_SCALARS: dict[str, tuple[Any, tuple[str, Callable[[Any], bool]]]] = {
    "max_new_tokens": (None, _SOME),
    "max_length": (None, _SOME),
    "min_new_tokens": (0, _COUNT),
    "min_length": (0, _COUNT),
    "do_sample": (False, _FLAG),
    "temperature": (1.0, _POSITIVE),
    "top_k": (50, _COUNT),
    "top_p": (1.0, _SHARE),
    "min_p": (0.0, _SHARE),
    "num_beams": (1, _SOME),
    "length_penalty": (1.0, _REAL),
    "early_stopping": (False, ("True, False or 'never'", lambda x: isinstance(x, bool) or x == "never")),
    "num_return_sequences": (1, _SOME),
    "repetition_penalty": (1.0, _POSITIVE),
    "presence_penalty": (0.0, _REAL),
    "no_repeat_ngram_size": (0, _COUNT),
    "output_scores": (False, _FLAG),
}
_TOKENS = ("eos_token_id", "pad_token_id", "decoder_start_token_id", "bad_words_ids", "stop_sequences")
_KEYWORDS = (*_SCALARS, *_TOKENS, "stop_strings")
_UNSUPPORTED: dict[str, object] = {
    **dict.fromkeys(["begin_suppress_tokens", "suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"]),
    **dict.fromkeys(["constraints", "dola_layers", "exponential_decay_length_penalty", "force_words_ids", "max_time"]),
    **dict.fromkeys(["sequence_bias", "top_h", "watermarking_config"]),
    **dict.fromkeys(["diversity_penalty", "encoder_no_repeat_ngram_size", "epsilon_cutoff", "eta_cutoff"], 0),
    **dict.fromkeys(["penalty_alpha", "remove_invalid_values", "renormalize_logits", "token_healing"], 0),
    **dict.fromkeys(["encoder_repetition_penalty", "guidance_scale", "num_beam_groups", "typical_p"], 1),
}
"""Those of transformers that would change the tokens, each with the value at which it does not."""
_DEFAULT_NEW_TOKENS = 20


class Recipe(NamedTuple):
    """What shapes the graph."""

    beams: int
    results: int
    """For each prompt."""
    samples: bool
    early_stopping: bool | str
    ngram: int
    ends: tuple[int, ...]
    pad: int
    start: int
    banned: Sequences
    stops: Sequences
    keeps_scores: bool

    @property
    def candidates(self) -> int:
        """For each beam: so many that one is left, whichever of them end."""
        return max(2, 1 + len(self.stops))


def from_generation_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for which a model's files give defaults."""
    if ignored := [key for key in _UNSUPPORTED if config.get(key) not in (None, [], _UNSUPPORTED[key])]:
        warnings.warn(f"generate does not apply the model's {', '.join(ignored)}", stacklevel=3)
    defaults = {key: config[key] for key in _KEYWORDS if config.get(key) is not None}
    if defaults.get("pad_token_id") == -1:  # Some files say so for none.
        del defaults["pad_token_id"]
    return defaults


class Settings:
    """Checked keywords. One that is None is off, or has its plain default."""

    def __init__(self, given: Mapping[str, Any], vocabulary: int, is_encoder_decoder: bool, tokenizer: Any) -> None:
        if unknown := sorted(given.keys() - _KEYWORDS):
            raise TypeError(f"generate has no keyword {unknown[0]!r}; it has {', '.join(_KEYWORDS)}")
        self._given, self._vocabulary = given, vocabulary
        beams, results, samples = self["num_beams"], self["num_return_sequences"], self["do_sample"]
        if results > beams and (beams > 1 or not samples):
            raise ValueError(f"num_return_sequences={results} needs as many beams, or do_sample=True and one beam")
        ends, pad, start = (self._ids(name, given.get(name)) for name in _TOKENS[:3])
        if is_encoder_decoder and not start:
            raise ValueError("this model's files have no decoder_start_token_id: pass one")
        self.recipe = Recipe(
            beams,
            results,
            samples,
            beams > 1 and self["early_stopping"],
            self["no_repeat_ngram_size"],
            ends,
            (*pad, *ends, 0)[0],
            (*start, 0)[0],
            tuple(words for words in self._sequences("bad_words_ids") if len(words) > 1 or words[0] not in ends),
            (*((end,) for end in ends), *self._sequences("stop_sequences")),
            self["output_scores"],
        )
        strings = given.get("stop_strings")
        self._automaton = None if strings in (None, [], ()) else automaton(strings, tokenizer, vocabulary)
        self.marks_padding = bool(pad) and pad[0] not in ends
        """Whether a prompt's padding can be told by its token."""

    def __getitem__(self, name: str) -> Any:
        default, (wanted, is_valid) = _SCALARS[name]
        if (value := self._given.get(name)) is None:
            return default
        if not is_valid(value):
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
        return value

    def _ids(self, name: str, value: Any) -> tuple[int, ...]:
        ids = np.array([] if value is None else value, ndmin=1)
        if ids.size and (ids.ndim > 1 or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= self._vocabulary):
            raise ValueError(f"{name} must hold tokens from 0 to {self._vocabulary - 1}, not {value!r}")
        return tuple(ids.tolist())

    def _sequences(self, name: str) -> Sequences:
        value = self._given.get(name) or ()
        if not isinstance(value, list | tuple) or not all(np.ndim(each) == 1 and len(each) for each in value):
            raise ValueError(f"{name} must be a list of lists of tokens, none of them empty, not {value!r}")
        return tuple(self._ids(name, each) for each in value)

    def new_tokens(self, prompt_length: int, max_positions: int | None) -> int:
        if self["max_new_tokens"]:
            return int(self["max_new_tokens"])
        if not self["max_length"]:
            return max(1, min(_DEFAULT_NEW_TOKENS, (max_positions or 2**31) - prompt_length))
        if self["max_length"] <= prompt_length:
            raise ValueError(f"the prompt has {prompt_length} tokens, which max_length={self['max_length']} counts too")
        return int(self["max_length"] - prompt_length)

    def inputs(self) -> dict[str, Any]:
        """The numbers of the rules that are on. They may change without a new compile."""
        least = "min_length" if self._given.get("min_new_tokens") is None else "min_new_tokens"
        names = [least, "repetition_penalty", "presence_penalty", *(("top_p", "min_p") if self.recipe.samples else ())]
        names = [name for name in names if self[name] != _SCALARS[name][0]]
        if self.recipe.samples:
            names += ["temperature", *(["top_k"] if self["top_k"] else [])]
        if self.recipe.beams > 1:
            names.append("length_penalty")
        found = {name: type(_SCALARS[name][0])(self[name]) for name in names}
        return found if self._automaton is None else found | {"stop_strings": self._automaton}
