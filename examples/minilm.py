"""Ranks sentences against a query with the pretrained all-MiniLM-L6-v2, traced and then from a dumped file.

Needs the `examples` extra, and downloads 90 MB from Hugging Face on its first run.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tracejit as tj
import tracejit.functional as F

Embeddings = NDArray[np.float32]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
TOLERANCE = 1e-4

QUERY = "How can I make my numerical Python code run faster?"
SENTENCES = [
    "The cat slept on the warm windowsill all afternoon.",
    "A just-in-time compiler speeds up NumPy programs by fusing array operations into one loop.",
    "Pythons are large snakes that live in Africa and Asia.",
    "Profile a program first, and then optimize the loops where it spends its time.",
    "She ran faster than anyone else in the marathon.",
    "Simmer the tomatoes with garlic and basil for twenty minutes.",
]


class Encoder:
    """A BERT encoder whose output is the mean of its tokens, scaled to unit length."""

    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray[Any]]) -> None:
        self.layers = config["num_hidden_layers"]
        self.heads = config["num_attention_heads"]
        self.epsilon = config["layer_norm_eps"]
        self.weights = {name: tj.Tensor(array) for name, array in weights.items()}

    def __call__(self, ids: tj.Tensor, mask: tj.Tensor) -> tj.Tensor:
        """`ids` is int32, and `mask` is float32 with 0 for padding. Both are batch x length."""
        x = F.embedding(ids, self.weights["embeddings.word_embeddings.weight"])
        x = x + self.weights["embeddings.token_type_embeddings.weight"][0]
        x = x + self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.norm("embeddings.LayerNorm", x)
        penalty = (mask[:, None, None, :] - 1.0) * 1e9
        for index in range(self.layers):
            x = self.layer(f"encoder.layer.{index}", x, penalty)
        total = (x * mask[:, :, None]).sum(axis=1)
        return total / F.sqrt((total * total).sum(axis=1, keepdims=True))

    def layer(self, name: str, x: tj.Tensor, penalty: tj.Tensor) -> tj.Tensor:
        attended = self.attention(f"{name}.attention.self", x, penalty)
        x = self.norm(f"{name}.attention.output.LayerNorm", x + self.linear(f"{name}.attention.output.dense", attended))
        hidden = F.gelu(self.linear(f"{name}.intermediate.dense", x))
        return self.norm(f"{name}.output.LayerNorm", x + self.linear(f"{name}.output.dense", hidden))

    def attention(self, name: str, x: tj.Tensor, penalty: tj.Tensor) -> tj.Tensor:
        batch, length, width = x.shape
        query, key, value = (
            self.linear(f"{name}.{part}", x)
            .reshape(batch, length, self.heads, width // self.heads)
            .transpose(0, 2, 1, 3)
            for part in ("query", "key", "value")
        )
        scores = F.matmul(query, key, transpose_b=True) * (1 / math.sqrt(width // self.heads)) + penalty
        return (F.softmax(scores, axis=-1) @ value).transpose(0, 2, 1, 3).reshape(batch, length, width)

    def linear(self, name: str, x: tj.Tensor) -> tj.Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: tj.Tensor) -> tj.Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, gain.shape, affine=True, weight=gain, bias=bias, eps=self.epsilon)


def download() -> tuple[dict[str, Any], dict[str, NDArray[Any]], Tokenizer]:
    """The model's configuration, weights and tokenizer."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return config, weights, tokenizer


def tokenize(tokenizer: Tokenizer, sentences: list[str]) -> tuple[tj.Tensor, tj.Tensor]:
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([each.ids for each in encodings], np.int32)
    return tj.Tensor(ids), tj.Tensor(np.array([each.attention_mask for each in encodings], np.float32))


def trace(encoder: Encoder) -> tj.trace:
    axes: dict[int, str | tj.Dim] = {0: "batch", 1: tj.Dim("length", min=1, max=MAX_TOKENS)}

    @tj.trace(symbolic=True, capture_as_const=True, dynamic_axes={"ids": axes, "mask": axes})
    def embed(ids: tj.Tensor, mask: tj.Tensor) -> tj.Tensor:
        return encoder(ids, mask)

    return cast(tj.trace, embed)


def embed_with_transformers(sentences: list[str]) -> Embeddings:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(sentences, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(**tokens).last_hidden_state
    total = (states * tokens["attention_mask"][:, :, None]).sum(dim=1)
    return cast(Embeddings, torch.nn.functional.normalize(total).numpy())


def rank(
    title: str, embed: Callable[..., tj.Tensor], tokenizer: Tokenizer, query: str, sentences: list[str]
) -> Embeddings:
    """Prints the ranking, and returns all embeddings. The query is a batch of its own, with another size and length."""
    start = time.perf_counter()
    embeddings = np.concatenate([embed(*tokenize(tokenizer, batch)).numpy() for batch in (sentences, [query])])
    print(f"\n{title}, in {(time.perf_counter() - start) * 1e3:.0f} ms: {query}")
    scores = embeddings[:-1] @ embeddings[-1]
    for index in np.argsort(-scores):
        print(f"  {scores[index]:6.3f}  {sentences[index]}")
    return embeddings


def main(arguments: list[str] | None = None) -> dict[str, Embeddings]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--output", type=Path, help="keep the dumped file here")
    parser.add_argument("--compare", action="store_true", help="check against transformers, which must be installed")
    options = parser.parse_args(arguments)

    config, weights, tokenizer = download()
    texts = (tokenizer, options.query, options.sentences)
    embed = trace(Encoder(config, weights))
    results = {"traced": rank("Traced and compiled", embed, *texts)}
    with tempfile.TemporaryDirectory() as folder:
        path = options.output or Path(folder, "minilm.tj")
        embed.dump(path, arg_names=["ids", "mask"], output_names=["embedding"])
        results["dumped"] = rank(f"From a file of {path.stat().st_size / 1e6:.0f} MB", tj.load(path), *texts)

    if options.compare:
        expected = embed_with_transformers([*options.sentences, options.query])
        for name, embeddings in results.items():
            np.testing.assert_allclose(embeddings, expected, rtol=0, atol=TOLERANCE)
            print(f"The {name} embeddings are within {np.abs(embeddings - expected).max():.1e} of transformers'.")
    return results


if __name__ == "__main__":
    main()
