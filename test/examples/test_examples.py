"""Runs the examples. MiniLM is checked against a forward pass in plain float64 NumPy, a sentence at a time."""

import io
import re

import numpy as np
import pytest
from scipy.special import erf, softmax

from examples import chat, demo, digits, minilm


def test_demo(capfd):
    demo.main()  # It compares each result with NumPy's.
    traced, optimized = capfd.readouterr().out.split("=== After fusion")
    assert "tj.fusion" not in traced
    assert optimized.count("tj.fusion") == 1
    assert "The (37, 768) result" in optimized


def test_digits(capfd, tmp_path):
    digits.main(["--output", str(tmp_path / "digits.tj")])
    output, progress = capfd.readouterr()
    traced, dumped = map(float, re.findall(r"Accuracy.*: ([\d.]+)%", output))
    assert dumped == traced > 97
    assert "compiled 1 graph, and ran its body 2 times" in output
    assert "100%" in progress


@pytest.fixture(scope="module")
def model():
    return minilm.download()


def embed_with_numpy(model, sentence):
    config, weights, tokenizer = model

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + config["layer_norm_eps"])
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    ids = tokenizer.encode(sentence).ids
    x = weights["embeddings.word_embeddings.weight"][ids].astype(np.float64)
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm("embeddings.LayerNorm", x + weights["embeddings.token_type_embeddings.weight"][0])
    for index in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{index}"
        parts = (linear(f"{name}.attention.self.{part}", x) for part in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, config["num_attention_heads"]) for part in parts), strict=True)
        attended = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v for q, k, v in heads])
        x = norm(f"{name}.attention.output.LayerNorm", x + linear(f"{name}.attention.output.dense", attended))
        h = linear(f"{name}.intermediate.dense", x)
        x = norm(f"{name}.output.LayerNorm", x + linear(f"{name}.output.dense", 0.5 * h * (1 + erf(h / np.sqrt(2)))))
    return x.mean(0) / np.linalg.norm(x.mean(0))


def test_minilm_ranks_sentences(model, capsys):
    results = minilm.main([])
    expected = [embed_with_numpy(model, sentence) for sentence in [*minilm.SENTENCES, minilm.QUERY]]
    np.testing.assert_allclose(results["traced"], expected, rtol=0, atol=1e-5)
    np.testing.assert_allclose(results["dumped"], expected, rtol=0, atol=1e-5)
    assert "just-in-time compiler" in capsys.readouterr().out.splitlines()[2]


def test_minilm_compiles_once_for_all_sizes(model):
    config, weights, tokenizer = model
    embed = minilm.trace(minilm.Encoder(config, weights))
    for sentences in (["A short one."], minilm.SENTENCES[:3], [""], ["word " * 300, "and one that is mostly padding"]):
        expected = [embed_with_numpy(model, sentence) for sentence in sentences]
        np.testing.assert_allclose(embed(*minilm.tokenize(tokenizer, sentences)).numpy(), expected, rtol=0, atol=1e-5)
    assert embed.stats.compiles == 1


def test_chat_streams_answers_and_remembers(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("What is the capital of France?\nAnd of Italy?\n"))
    chat.main(["--tokens", "7"])
    first, second, _ = capsys.readouterr().out.splitlines()
    assert first == "> The capital of France is Paris."
    assert second == "> The capital of Italy is Rome."
