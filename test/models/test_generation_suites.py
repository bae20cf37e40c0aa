"""The suites of generation, on a small model in the place of GPT-2. Nothing here depends on a time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tiny_models
import tokenizers
from scipy.special import log_softmax

import tracejit as tj
from benchmarks.generation import gpt2


def test_every_table_is_filled(tmp_path):
    repository = tmp_path / f"models--{gpt2.NAME.replace('/', '--')}"
    for part in ("refs", "snapshots"):
        (repository / part).mkdir(parents=True)
    (repository / "refs/main").write_text("0" * 40)
    folder = tiny_models.write(repository / "snapshots" / ("0" * 40), "gpt2", n_positions=1024)
    letters = {letter: number for number, letter in enumerate(" etaoinsrhl")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tokenizer.save(str(folder / "tokenizer.json"))

    command = [sys.executable, "-m", "benchmarks", "generate-speed", "generate-int8", "--quick", "--engine", "tracejit"]
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)
    speed, bandwidths, int8, perplexities = (
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.strip().splitlines()[4:]]
        for table in output.split("###")[1:]
    )
    assert float(speed[0][2]) > 0
    assert [row[0] for row in bandwidths if row[-2].endswith("x")] == ["one pass", "128 passes"]
    assert len([float(row[2]) for row in int8]) == 3
    assert [row[0] for row in perplexities] == ["float32", "int8", "int4"]

    chunks = np.int32(tokenizer.encode(gpt2.TEXT.read_text()).ids[: gpt2.CHUNKS * gpt2.CHUNK]).reshape(gpt2.CHUNKS, -1)
    scores = log_softmax(tj.trace(tj.models.load(folder))(chunks).logits.numpy().astype(np.float64), -1)
    of_next = np.take_along_axis(scores[:, :-1], chunks[:, 1:, None], 2)
    np.testing.assert_allclose(float(perplexities[0][1]), np.exp(-of_next[:, gpt2.CHUNK // 2 :].mean()), rtol=1e-4)
