"""Runs the numerical tests again for each other target that this machine can run. A process has one target."""

import os
import subprocess
import sys
from pathlib import Path

import gpu
import pytest

TESTS = Path(__file__).parents[1]
NUMERICAL = [
    "frontend/test_bfloat16",
    "passes/test_pointwise",
    "passes/test_math_accuracy",
    "passes/test_contraction",
    "passes/test_narrow_products",
    "passes/test_convolution",
    "passes/test_attention",
    "passes/test_narrow_axes",
    "frontend/test_ordering",
    "passes/test_convolution_gradients",
]
# The CPUs share their loops and their runtime. A GPU has its own, so all that uses them runs on it too.
STRUCTURAL = [
    *("passes/test_rearranging", "passes/test_loops_in_place", "frontend/test_scatter", "frontend/test_control"),
    *("frontend/test_failures", "frontend/test_complex", "frontend/test_vision", "property/test_engines"),
    *("quantization/test_quantize", "quantization/test_imported_models"),
]
# Its graphs hold only ops that the others have, so it is not worth minutes on the stand-in.
ON_HARDWARE = ["frontend/test_gradient_rules"] * gpu.IS_REAL


FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HAS_AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= FLAGS


def other_targets():
    if HAS_AVX512:
        return ["x86-64", "avx2"]
    return ["x86-64", "avx512-split"] if {"avx2", "fma"} <= FLAGS else []


def run_suites(suites, target, config):
    paths = [TESTS / f"{suite}.py" for suite in suites]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *paths]
    command += [f"--override-ini={setting}" for setting in config.getoption("override_ini") or ()]
    run = subprocess.run(
        command, env=os.environ | {"TRACEJIT_TARGET": target}, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]


@pytest.mark.parametrize("target", other_targets())
def test_cpu(target, pytestconfig):
    run_suites(NUMERICAL, target, pytestconfig)


@pytest.mark.parametrize("target", ["avx512", "avx512-split"] * HAS_AVX512 + ["avx2-vnni"] * ("avx_vnni" in FLAGS))
def test_with_and_without_dot_products(target, pytestconfig):
    run_suites(["passes/test_narrow_products", "frontend/test_bfloat16"], target, pytestconfig)


@pytest.mark.parametrize("suite", NUMERICAL + STRUCTURAL + ON_HARDWARE)
def test_gpu(suite, pytestconfig):
    run_suites([suite], "cuda", pytestconfig)
