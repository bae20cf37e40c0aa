"""tj-inspect on dumped files."""

import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tracejit as tj
import tracejit.functional as F

PROGRAM = Path(tj.__file__).parent / "bin/tj-inspect"
ODD_NAME = 'a"\x1b[2J\n\x9bé'


def tj_inspect(*arguments, status=0):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    weights = [tj.Tensor(rng.random((32, 32), np.float32), name=f"layer{n}") for n in range(4)]

    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "batch"}})
    def layers(x):
        for weight in weights:
            x = F.tanh(x @ weight)
        return x

    layers(tj.Tensor(np.ones((4, 32), np.float32)))
    profiles = [{"batch": (1, 4, 8)}, {"batch": tj.Dim("batch", 9, 100)}]
    layers.dump("model.tj", arg_names="x", output_names=ODD_NAME, targets=["avx2", "neon"], profiles=profiles)
    return layers


def test_json(model):
    file = json.loads(tj_inspect("model.tj", "--json"))
    assert file["bytes"] == Path("model.tj").stat().st_size
    assert file["inputs"] == [{"name": "x", "dtype": "f32", "shape": ["batch", 32]}]
    assert file["outputs"][0]["name"] == ODD_NAME
    assert [(each["target"], each["profile"], each["runs_here"]) for each in file["variants"]] == [
        *(("avx2", 0, True), ("avx2", 1, True), ("neon", 0, False), ("neon", 1, False))
    ]
    variant = file["variants"][1]
    assert variant["ranges"] == [{"name": "batch", "min": 9, "opt": 100, "max": None}]
    line = f"{__file__}:{model.__wrapped__.__code__.co_firstlineno + 3}"
    assert variant["launches"] == [{"kernel": 0, "ops": "matmul, tanh", "line": line}] * 4
    assert [(weight["name"], weight["offset"]) for weight in file["weights"]] == [("", None)] * 4

    temporaries = variant["memory"]["temporaries"]
    assert [(each["first_launch"], each["end_launch"]) for each in temporaries] == [(0, 2), (1, 3), (2, 4)]
    assert all(a["offset"] != b["offset"] for a, b in itertools.pairwise(temporaries))
    (graph := tj.load("model.tj"))(np.ones((100, 32), np.float32))
    assert variant["memory"]["arena_bytes"] == 2 * 100 * 32 * 4
    assert graph.profiles[1]["batch"].opt == 100


def test_tables(model):
    brief, whole = tj_inspect("model.tj"), tj_inspect("model.tj", "--all")
    assert 'output  a"\\x1b[2J\\x0a\\x9bé  f32[batch, 32]' in " ".join(brief.splitlines())
    assert "batch=1:4:8" in brief
    assert "Weights: 4, of 16.4 kB; 16.4 kB in the file" in brief
    assert "matmul" not in brief
    assert whole.count("matmul, tanh") == 16
    assert "Memory of neon, profile 1: an arena of 25.6 kB" in whole
    model.dump("named.tj", refittable=True)
    assert "layer3  f32[32, 32]  4.1 kB  as it is" in tj_inspect("named.tj", "--weights")


def test_only_verify_reads_the_weights():
    assert "all checksums right" in tj_inspect("model.tj", "--verify")
    contents = bytearray(Path("model.tj").read_bytes())
    contents[-100] ^= 1
    Path("model.tj").write_bytes(contents)
    tj_inspect("model.tj")
    assert "model.tj: the graph file is corrupt: wrong checksum of derived weight 3" in tj_inspect(
        "model.tj", "--verify", status=1
    )
    Path("model.tj").write_bytes(contents[:-1])
    assert "truncated" in tj_inspect("model.tj", status=1)
    assert "No such file" in tj_inspect("none.tj", status=1)
