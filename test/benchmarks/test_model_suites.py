"""The suites of whole models, on a table of embeddings in the place of BERT. Nothing here depends on a time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks.models.files import DYNAMIC, FOLDER_VARIABLE, Files

TABLE = np.random.default_rng(0).standard_normal((30000, 4), np.float32)


@pytest.fixture(autouse=True)
def _kept_files(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    for files, length in ((Files("bert_128"), 128), (Files(DYNAMIC), "length")):
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
            embed (int64[1, {length}] x) => (float[1, {length}, 4] y) {{ y = Gather(table, x) }}""")
        model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
        files.path("onnx").parent.mkdir(exist_ok=True)
        onnx.save(model, files.path("onnx"))
        np.savez(files.path("npz"), *(TABLE[x].astype(np.float64) for x in files.inputs()))
        files.path("json").write_text('{"flops": 1000}')


def test_every_table_is_filled_from_the_kept_files():
    command = [sys.executable, "-m", "benchmarks", "models", "--quick", "--case", "bert_*", "--engine", "tracejit"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    speed, share, from_onnx, from_file, opening, lengths, memory = (
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.strip().splitlines()[4:]]
        for table in output.split("###")[1:]
    )
    assert all(cell.endswith("s") for cell in (speed[0][1], from_onnx[0][3], from_file[0][2], opening[0][2]))
    assert share[0][2].endswith("%")
    assert [(row[0], row[4]) for row in lengths] == [("7", "1"), ("100", "1"), ("384", "1")]
    assert memory[0][2].endswith("MB")


@pytest.mark.parametrize("spoil", [lambda y: y + np.float32(1e-3), lambda y: y.astype(np.float64), lambda y: y[0]])
def test_a_wrong_result_is_refused(spoil):
    files = Files("bert_128")
    result = TABLE[files.inputs()[0]]
    files.check(result)
    with pytest.raises(AssertionError):
        files.check(spoil(result))
