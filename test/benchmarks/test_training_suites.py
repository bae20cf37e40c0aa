"""The suites of training, on the smallest network. Nothing here depends on a time."""

import subprocess
import sys
from pathlib import Path

from benchmarks.training.networks import NETWORKS


def test_both_tables_are_filled():
    command = [sys.executable, "-m", "benchmarks", "training", "--quick", "--case", "mlp", "--engine", "tracejit"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    speed, memory = ([cell.strip() for cell in line.split("|")] for line in output.splitlines() if "| mlp" in line)
    assert speed[2].endswith("s")
    # A step cannot do without the first layer's result, so the measure must show at least that.
    assert float(memory[3].removesuffix(" MB")) * 2**20 >= NETWORKS["mlp"].batch * NETWORKS["mlp"].widths[1] * 4
