"""Streams a pretrained language model's answers to the terminal. Without a prompt, it chats until the input ends.

Needs the `examples` extra, and downloads 270 MB from Hugging Face on its first run.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tracejit as tj

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Printer:
    """A streamer for `generate`. It holds a token back until the character that it begins is whole."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.stream = tokenizer, DecodeStream(skip_special_tokens=True)
        self.text = ""
        self.times: list[float] = []

    def put(self, tokens: NDArray[Any]) -> None:
        if tokens.ndim == 1:  # The prompt comes first, as a matrix.
            piece = self.stream.step(self.tokenizer, int(tokens[0])) or ""
            self.text += piece
            self.times.append(time.perf_counter())
            print(piece, end="", flush=True)

    def end(self) -> None:
        print(flush=True)
        if len(self.times) > 1:
            print(f"[{(len(self.times) - 1) / (self.times[-1] - self.times[0]):.0f} tokens a second]", file=sys.stderr)


def typed_lines() -> Iterator[str]:
    while True:
        try:
            if line := input("> ").strip():
                yield line
        except EOFError:
            return


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face or a folder, of a GPT-2, Llama or T5")
    parser.add_argument("--weights", choices=["bfloat16", "float16", "int8", "int4"])
    parser.add_argument("--tokens", type=int, default=200, help="the most in an answer")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args(arguments)

    model, name = tj.models.load(options.model, weights=options.weights), "tokenizer.json"
    is_folder = Path(options.model).is_dir()
    tokenizer = Tokenizer.from_file(f"{options.model}/{name}" if is_folder else hf_hub_download(options.model, name))
    keywords = {"do_sample": False}
    if options.temperature:
        keywords = {"do_sample": True, "temperature": options.temperature, "seed": options.seed}
    # A model that knows these marks has been taught to converse. Any other gets each line by itself.
    converses = tokenizer.token_to_id("<|im_start|>") is not None
    history = ""
    for line in [options.prompt] if options.prompt else typed_lines():
        prompt = f"{history}<|im_start|>user\n{line}<|im_end|>\n<|im_start|>assistant\n" if converses else line
        printer = Printer(tokenizer)
        model.generate([tokenizer.encode(prompt).ids], max_new_tokens=options.tokens, streamer=printer, **keywords)
        history = f"{prompt}{printer.text}<|im_end|>\n"


if __name__ == "__main__":
    main()
