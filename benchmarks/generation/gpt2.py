"""The measurements of the pretrained GPT-2, each of which runs inside a worker."""

import functools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import import_torch
from benchmarks.workloads import Array

NAME = "openai-community/gpt2"
TEXT = Path("/usr/share/common-licenses/GPL-3")
CHUNK, CHUNKS = 512, 8
"""Perplexity is taken as llama.cpp takes it: over the second half of each chunk."""


def file(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(NAME, name))


@functools.cache
def _text() -> Array:
    from tokenizers import Tokenizer

    return np.array(Tokenizer.from_file(str(file("tokenizer.json"))).encode(TEXT.read_text()).ids)


def _prompt(length: int) -> Array:
    return _text()[None, 200 : 200 + length]  # Past the title, which is mostly spaces.


@functools.cache
def _model(weights: str | None) -> Any:
    import tracejit as tj

    return tj.models.load(NAME, weights=weights)


@functools.cache
def _generator(engine: str, weights: str | None) -> Callable[[Array, int], Any]:
    if engine == "tracejit":
        return lambda ids, count: _model(weights).generate(ids, max_new_tokens=count, eos_token_id=None)
    import transformers

    torch, _ = import_torch()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME)
    model.generation_config.eos_token_id = None
    return lambda ids, count: model.generate(torch.from_numpy(ids), max_new_tokens=count)


def generate(engine: str, weights: str | None, length: int, count: int) -> tuple[float, list[int]]:
    """The seconds of a warm greedy call, and its new tokens."""
    function, prompt = _generator(engine, weights), _prompt(length)
    for _ in range(3):
        function(prompt[:, :4], 2)
    start = time.perf_counter()
    tokens: list[int] = function(prompt, count).tolist()[0][length:]
    seconds = time.perf_counter() - start
    if len(tokens) != count:
        raise AssertionError(f"{len(tokens)} tokens came, not {count}")
    return seconds, tokens


def bytes_for_a_token() -> int:
    """In float32: every weight but the table of positions."""
    model = _model(None)
    return 4 * sum(each.size for each in model.parameters() if each is not model.positions)


def perplexity(weights: str | None) -> float:
    import tracejit as tj
    import tracejit.functional as F

    model, first = _model(weights), CHUNK // 2

    @tj.trace
    def loss(ids: tj.Tensor) -> tj.Tensor:
        logits = model.logits(model(ids[None]).last_hidden_state[0, first:-1])
        return F.loss.cross_entropy(logits, ids[first + 1 :])

    chunks = _text()[: CHUNK * CHUNKS].reshape(CHUNKS, CHUNK)
    return math.exp(np.mean([loss(tj.Tensor(chunk)).item() for chunk in chunks]))
