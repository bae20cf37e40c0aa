"""The benchmark cases give right results, and the harness notices a wrong one. Nothing here depends on a time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tracejit as tj
from benchmarks import growth, probes, report
from benchmarks.cases import CASES
from benchmarks.programs import PROGRAMS


@pytest.mark.parametrize(("suite", "name"), [(suite, name) for suite in CASES for name in CASES[suite]])
def test_tracejit_is_right_cold_and_warm(suite, name):
    assert probes.prepare("tracejit.eager" if suite == "eager" else "tracejit", suite, name)


@pytest.mark.parametrize(
    "suite, name", [(suite, name) for suite in ("science", "irregular") for name in PROGRAMS[suite]]
)
def test_a_scientific_program_is_one_graph_of_few_kernels(suite, name):
    program = PROGRAMS[suite][name].resized(24)
    traced = tj.trace(program.function, symbolic=True)
    for _ in range(3):
        program.check(program.call_of(traced)())
    assert (traced.stats.compiles, traced.stats.body_runs) == (1, 2)
    assert traced.stats.kernels <= 16


@pytest.mark.parametrize("name", PROGRAMS["fall-back"])
def test_a_scalar_program_falls_back_in_its_first_call(name):
    program = PROGRAMS["fall-back"][name].resized(24)
    traced = tj.trace(program.function)
    with pytest.warns(UserWarning, match=r"scalar\.py:\d+: .* now runs in NumPy") as caught:
        for _ in range(3):
            program.check(program.call_of(traced)())
    assert (len(caught), traced.stats.body_runs) == (1, 1)


@pytest.mark.parametrize("name", growth.GRAPHS)
def test_a_random_graph_is_right_and_uses_every_op(name):
    program, inputs = growth.random_program(name, 200), growth.make_inputs(name)
    traced = tj.trace(program, symbolic=True, opt_level=0)
    np.testing.assert_allclose(traced(*inputs), program(*inputs), rtol=1e-9, atol=1e-9)
    assert traced.ir("plan").count("plan.launch") >= 200


@pytest.mark.parametrize("spoil", [lambda y: y * np.float32(1.001), lambda y: y.astype(np.float64), lambda y: y[None]])
def test_a_wrong_result_is_refused(spoil):
    case = CASES["kernels"]["tiny"]
    result = case.function(np, *case.inputs())
    case.check(result)
    with pytest.raises(AssertionError):
        case.check(spoil(result))


def test_ratios_are_against_the_fastest_rival(capsys):
    times = {"a": {"slow": 9.0, "fast": 8.0, "ours": 1.0}, "b": {"slow": 1.0, "fast": None, "ours": 2.0}}
    report.print_comparison("Title", times, "ours", ["slow", "fast"], each=1, mean=1.5)
    rows = [[cell.strip() for cell in line.split("|")[-3:-1]] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert rows == [["8.00x", "met"], ["0.50x", "MISSED"], ["2.00x", "met"]]


@pytest.mark.unsanitized
def test_command_line():
    suites = ["tiny", "cold", "record", "eager-kernels", "memory"]
    options = ["--quick", "--case", "tiny", "Tensor", "--engine", "numpy", "tracejit"]
    command = [sys.executable, "-m", "benchmarks", *suites, *options]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    tables = dict(zip(suites, output.split("###")[1:], strict=True))
    assert "| met |" in " ".join(tables["eager-kernels"].split())
    assert "| met |" in " ".join(tables["memory"].split())
