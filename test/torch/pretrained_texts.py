"""For `./dev pretrained`: `generate` must give the tokens that transformers gives."""

import gc

import numpy as np
import torch
import transformers

import tracejit as tj

_OPENINGS = ["The capital of France is", "A compiler turns a program into code that the machine can run, and"]
_TASKS = [
    "translate English to German: The house is wonderful.",
    "summarize: A compiler reads a program, checks it, rewrites it so that it runs faster, and then writes code that "
    "the machine can run. A just-in-time compiler does all this while the program is already running.",
]
PROMPTS = {
    "openai-community/gpt2": _OPENINGS,
    "HuggingFaceTB/SmolLM2-135M-Instruct": _OPENINGS,
    "google-t5/t5-small": _TASKS,
    "google/flan-t5-small": _TASKS,
}
GREEDY = {"max_new_tokens": 48}
BEAMS = {"max_new_tokens": 32, "num_beams": 4, "num_return_sequences": 2}
RULES = {"no_repeat_ngram_size": 3, "repetition_penalty": 1.2, "length_penalty": 2.0, "min_new_tokens": 8}


def _differs(got, wanted, end, start):
    """1 if any token does, else 0. Padding does not count: after beams, transformers replaces a pad of 0 by `end`."""
    got, wanted = np.asarray(got), wanted.numpy()
    if got.shape != wanted.shape:
        return 1.0
    is_end = wanted[:, start:] == end
    counts = np.pad(is_end.cumsum(1) - is_end == 0, ((0, 0), (start, 0)), constant_values=True)
    return float((got != wanted)[counts].any())


def check(name, folder):
    """As the other checks of pretrained.py."""
    gc.collect()  # The last model and its traced loops refer to each other, and hold gigabytes.
    ours = tj.models.load(name)
    kind = transformers.AutoModelForSeq2SeqLM if ours.is_encoder_decoder else transformers.AutoModelForCausalLM
    theirs = kind.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(PROMPTS[name], padding=True, padding_side="right" if ours.is_encoder_decoder else "left")
    inputs = {key: torch.tensor(inputs[key]) for key in ("input_ids", "attention_mask")}
    start, end = 1 if ours.is_encoder_decoder else inputs["input_ids"].shape[1], tokenizer.eos_token_id

    last = {key: each[-1:] for key, each in inputs.items()}
    errors, stops = [], GREEDY | {"stop_strings": ["e c", "wunder"], "tokenizer": tokenizer}
    for given, keywords in [
        (inputs, BEAMS),
        (inputs, BEAMS | RULES),
        (inputs, stops),
        (last, GREEDY),
        (inputs, GREEDY),
    ]:
        got, wanted = ours.generate(**given, **keywords), theirs.generate(**given, **keywords)
        errors.append(_differs(got, wanted, end, start))
    ours.dump_generate(folder / "model.tj", batched=True)
    dumped = tj.load(folder / "model.tj")(*(each.int().numpy() for each in inputs.values()), GREEDY["max_new_tokens"])
    answer = tokenizer.decode(got.tolist()[0][start : start + 8], skip_special_tokens=True)
    return [max(errors), _differs(dumped.sequences, wanted, end, start)], [], " ".join(answer.split())
