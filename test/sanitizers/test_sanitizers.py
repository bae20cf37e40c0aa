"""The runtime under ThreadSanitizer and libFuzzer. TJ_FUZZ_SECONDS turns short seeded runs into long random ones."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tracejit as tj
import tracejit.functional as F

BIN = Path(__file__).parents[2] / "build/test/bin"
SECONDS = os.environ.get("TJ_FUZZ_SECONDS")
pytestmark = pytest.mark.unsanitized


def layers():
    rng = np.random.default_rng(0)
    up, down = (tj.Tensor(rng.standard_normal(shape, np.float32)) for shape in [(16, 32), (32, 16)])
    up.name = "up"
    traced = tj.trace(
        lambda x: F.softmax(F.tanh(x @ up) @ down, axis=1), capture_as_const=True, dynamic_axes={"x": {0: "n"}}
    )
    traced(tj.Tensor(np.ones((4, 16), np.float32)))
    return traced


@pytest.mark.parametrize("program", ["many-callers", "many-callers-sanitized"])
def test_eight_threads_share_a_graph(program, tmp_path):
    layers().dump(tmp_path / "model.tj", profiles=[{"n": (1, 2, 4)}, {"n": (5, 64, 512)}])
    # ThreadSanitizer cannot place its memory if addresses are as random as some kernels make them.
    command = ["setarch", "-R", BIN / program, tmp_path / "model.tj", "100000"]
    done = subprocess.run(command, env=os.environ | {"TRACEJIT_NUM_THREADS": "3"}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    wrong, early_kilobytes, last_kilobytes = map(int, done.stdout.split())
    assert wrong == 0
    if program == "many-callers":  # The sanitizer's own history grows.
        assert last_kilobytes - early_kilobytes < 1000  # The least block for each call would be 1,400.


def fuzz(program, corpus):
    length = [f"-max_total_time={SECONDS}"] if SECONDS else ["-seed=1", "-runs=20000"]
    command = ["setarch", "-R", BIN / program, corpus, *length, "-timeout=10", f"-artifact_prefix={corpus}-"]
    # libFuzzer limits the peak of resident memory, which a direct child inherits from this process. `timeout` forks.
    deadline = ["timeout", str(int(SECONDS or 0) + 300)]
    done = subprocess.run([*deadline, *command], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-6000:]
    print(*done.stderr.splitlines()[-2:], sep="\n")


def test_fuzzing_the_loader(tmp_path):
    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "n"}})
    def irregular(x):
        grown = F.while_loop(lambda y: y.sum() < 100, lambda y: y * 2, x)
        return F.cond(x.sum() > 0, lambda: grown + 1, lambda: grown)[x > 0] + tj.random.uniform(size=(1,))

    irregular(tj.Tensor([1.0, 2.0, 3.0]))
    lean = {"enable_metadata": False, "keep_var_name": 0}
    irregular.dump(tmp_path / "irregular", targets="x86-64", **lean)
    layers().dump(tmp_path / "profiles", targets="avx2", profiles=[{"n": (1, 2, 4)}, {"n": (5, 8, 9)}], **lean)
    layers().dump(tmp_path / "refittable", targets="avx2", refittable=True, **lean)
    layers().dump(tmp_path / "gpu", targets=["cuda", "neon"], **lean)
    fuzz("fuzz-loader", tmp_path)


def test_fuzzing_the_reader_of_arrays(tmp_path):
    cube = np.arange(12).reshape(2, 3, 2)
    for number, array in enumerate([cube.astype(">c8", order="F"), cube > 3, np.float16(1), np.zeros((0, 3), "u2")]):
        np.save(tmp_path / str(number), array)
    np.savez(tmp_path / "stored", cube)
    np.savez_compressed(tmp_path / "compressed", a=cube, b=cube.T)
    fuzz("fuzz-arrays", tmp_path)
