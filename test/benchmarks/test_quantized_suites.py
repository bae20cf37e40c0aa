"""The INT8 suite, on one matrix in the place of BERT. Nothing here depends on a time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from benchmarks.models.files import FOLDER_VARIABLE
from benchmarks.quantized.files import PretrainedFiles


def test_the_cosine_is_judged_on_each_held_out_input(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    files, rng = PretrainedFiles("bert_128"), np.random.default_rng(0)
    weight, calibration = rng.standard_normal((2, 64, 64), np.float32)
    held_out = calibration[:2] * np.float32([[1], [20]])  # The second is clipped.
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20]>
        dense (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, weight) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    files.path("onnx").parent.mkdir(parents=True)
    onnx.save(model, files.path("onnx"))
    np.savez(files.path("npz"), calibration=np.clip(calibration, -1, 1), held_out=held_out, expected=held_out @ weight)

    command = [sys.executable, "-m", "benchmarks", "int8", "--quick", "--case", "bert_*", "--engine", "tracejit"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    against_floats, _, cosines = (
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.strip().splitlines()[4:]]
        for table in output.split("###")[1:]
    )
    assert against_floats[0][3].endswith("x")
    assert [(row[1], row[-1]) for row in cosines] == [("tracejit.float32", "met"), ("tracejit", "MISSED")]
