"""Runs the numerical tests again for each other target that this machine can run. A process has one target."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITES = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("pointwise", "math_accuracy", "contraction")]
SUITES.append(str(Path(__file__).parents[1] / "frontend/test_ordering.py"))


def other_targets():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
        return ["x86-64", "avx2"]
    return ["x86-64", "avx512-split"] if {"avx2", "fma"} <= flags else []


@pytest.mark.parametrize("target", other_targets())
def test_target(target):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *SUITES]
    run = subprocess.run(
        command, env=os.environ | {"TRACEJIT_TARGET": target}, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
