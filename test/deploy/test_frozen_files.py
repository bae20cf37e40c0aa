"""Files of each format version, as they were first written, must keep working. Never write them anew.

`FROZEN_SOURCE` made them, with its `everything` dumped for all targets and two profiles: once plainly without "cuda",
and once refittable."""

from pathlib import Path

import numpy as np
import pytest
from deployed import PACKAGE, inspect, run

import tracejit as tj

FOLDER = Path(__file__).parent / "frozen"
MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3) / 8
FROZEN_SOURCE = """
matrix = tj.Tensor(MATRIX, name="matrix")

@tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "n"}})
def everything(x, row):
    F.assert_(row < 100, "too far")
    y = F.tanh(x @ matrix)
    grown = F.while_loop(lambda v: v.sum() < 10, lambda v: v * 2, F.abs(y[row]) + 1)
    total, _ = F.scan(lambda carry, each: (carry + each, None), y[0], y)
    chosen = F.cond(row > 0, lambda: total * 2, lambda: total)
    return y, grown, chosen, F.sort(y[y > 0])[0], tj.random.uniform(size=(2,))
"""
CASES = [(name, target) for name in ("plain", "refittable") for target in ("x86-64", "avx2", None)]


def check(graph, matrix):
    for rows in (2, 7):
        x = np.cos(np.arange(rows * 4, dtype=np.float32)).reshape(rows, 4)
        y = np.tanh(x @ matrix)
        grown = np.abs(y[1]) + 1
        while grown.sum() < 10:
            grown *= 2
        *results, noise = graph(x, 1)
        for result, expected in zip(results, [y, grown, 2 * (y[0] + y.sum(0)), np.sort(y[y > 0])], strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)
        assert 0 <= noise.min() < noise.max() < 1
    with pytest.raises(AssertionError, match=r"model.py:6: too far"):
        graph(x, 100)
    with pytest.raises(IndexError):
        graph(x, 50)


@pytest.mark.parametrize(("name", "target"), CASES)
def test_version_1_runs(name, target):
    graph = tj.load(FOLDER / f"1-{name}.tj", target=target)
    assert [profile["n"].max for profile in graph.profiles] == [4, 64]
    check(graph, MATRIX)
    if name == "refittable":
        graph.refit({"matrix": -MATRIX})
        check(graph, -MATRIX)


def test_version_1_can_be_inspected():
    assert "all checksums right" in run(PACKAGE / "bin/tj-inspect", "--verify", "--all", FOLDER / "1-plain.tj")
    variants = inspect(FOLDER / "1-refittable.tj")["variants"]
    assert [variant["target"] for variant in variants[::2]] == ["cuda", "avx512", "avx2", "x86-64", "neon"]
