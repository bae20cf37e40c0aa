"""`tj-import`, and the backend."""

import contextlib
import io
import subprocess
import sys
import unittest

import numpy as np
import onnx
import onnx.backend.base
import onnx.backend.test
import pytest
from onnx import helper
from onnx_models import assert_close, model
from oracle import normal

import tracejit as tj
from tracejit.onnx import backend
from tracejit.onnx.command import main

W = normal(100, 80)
LINEAR = model("(float[batch, length, 100] x) => (float[batch, length, 80] y) { y = MatMul(x, w) }", w=W)


@pytest.fixture
def path(tmp_path):
    onnx.save(LINEAR, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_the_command_writes_a_file_for_any_size(path):
    command = [sys.executable, "-m", "tracejit.onnx.command", path, "-o", path.with_name("out.tj")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "x: float32[batch, length, 100]" in done.stdout
    assert done.stderr == ""
    for x in (normal(1, 1, 100), normal(3, 7, 100)):
        assert_close(tj.load(path.with_name("out.tj"))(x=x), x @ W, 1e-4)


def test_the_commands_sizes_and_target(path):
    assert main([str(path), "--size", "batch=1", "--size", "length=2::9", "--target", "x86-64", "--strict-math"]) == 0
    graph = tj.load(path.with_suffix(".tj"))
    assert graph.inputs[0].shape == (1, "length", 100)
    assert_close(graph(normal(1, 9, 100)), normal(1, 9, 100) @ W, 1e-4)
    for length in (1, 10):
        with pytest.raises(tj.ShapeError):
            graph(normal(1, length, 100))


def test_an_example_input(path, capsys):
    onnx.save(model("(float[n] x, int64[2] s) => (y) { y = Reshape<allowzero = 1>(x, s) }"), path)
    assert main([str(path)]) == 1
    assert "--size and --input choose other inputs" in capsys.readouterr().err
    np.save(example := path.with_name("s.npy"), [1, -1])
    assert main([str(path), "--input", f"s={example}"]) == 0
    assert tj.load(path.with_suffix(".tj"))(normal(6), [3, 2]).shape == (3, 2)


def test_a_terminal_gets_a_progress_bar(path):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    with contextlib.redirect_stderr(terminal := Terminal()):
        assert main([str(path)]) == 0
    assert all(stage in terminal.getvalue() for stage in ("reading weights", "compiling", "writing"))


def test_the_commands_errors(path, capsys):
    for arguments, message in [
        ([f"{path}.none"], "No such file"),
        ([str(path), "--size", "width=3"], "no dynamic axis 'width'"),
        ([str(path), "--target", "z80"], "z80"),
    ]:
        assert main(arguments) == 1
        assert message in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([str(path), "--size", "batch=9:1:3"])
    assert "rising order" in capsys.readouterr().err
    assert not path.with_suffix(".tj").exists()


def test_the_backend():
    x = normal(2, 3, 100)
    assert issubclass(backend.Backend, onnx.backend.base.Backend)
    for inputs in (x, [x], {"x": x}):
        assert_close(backend.prepare(LINEAR).run(inputs)["y"], x @ W, 1e-4)
    assert_close(backend.run_model(LINEAR, [x], "CUDA:0")[0], x @ W, 1e-4)
    assert backend.is_compatible(LINEAR)
    assert not backend.is_compatible(model("(string[2] x) => (y) { y = Identity(x) }"))
    assert not backend.supports_device("TPU")


def test_one_node():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 4), np.float32)
    assert_close(backend.run_node(node, [x]).y, x + 1 / 4)
    assert_close(backend.run_node(node, [x], opset_version=11).y, x + 1 / 8)


@pytest.mark.filterwarnings("ignore")
def test_onnx_own_runner_takes_the_backend():
    runner = onnx.backend.test.BackendTest(backend, __name__).include("test_(lstm_defaults|expand_shape_model.)_cpu")
    runner.test_suite.run(result := unittest.TestResult())
    assert result.wasSuccessful()
    assert len(result.skipped) == runner.test_suite.countTestCases() - 5
