"""The cases that `./dev gpu` times: their results, and what the assembler makes of their kernels."""

import re

import ptxas
import pytest

import tracejit as tj
from benchmarks.gpu import GPU_CASES, on_gpu

pytestmark = pytest.mark.stand_in


@pytest.mark.parametrize("name", GPU_CASES["gpu-kernels"])
def test_a_kernel_is_right(name):
    call, check = on_gpu("tracejit", "gpu-kernels", name)
    check(call())


@pytest.mark.parametrize(
    ("suite", "name"), [(suite, name) for suite in GPU_CASES if suite != "gpu-copy" for name in GPU_CASES[suite]]
)
def test_no_register_spills(suite, name, tmp_path):
    case = GPU_CASES[suite][name]
    inputs, traced = case.inputs(), tj.trace(case.function)
    results = traced(tj.functional, *(tj.Tensor(array, dtype=array.dtype) for array in inputs))
    if suite == "gpu-large":
        sizes = [4 * each.size for each in (*inputs, *(results if isinstance(results, tuple) else [results]))]
        assert sum(sizes) >= 256 << 20
    modules = re.split(r"(?m)^(?=\.version)", traced.ir("ptx"))[1:]
    printed = ptxas.assemble(modules, tmp_path, "--verbose")
    assert printed.count(" 0 bytes stack frame, 0 bytes spill stores") == len(ptxas.ARCHITECTURES) * len(modules) > 0
