"""What the tests of deployed files share."""

import json
import subprocess
from pathlib import Path

import numpy as np

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M

ROOT = Path(__file__).parents[2]
PACKAGE = Path(tj.__file__).parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def inspect(path):
    return json.loads(run(PACKAGE / "bin/tj-inspect", "--json", path))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


class Network(M.Module):
    """Its batch norm is folded, and its kernels and matrices are packed."""

    def __init__(self, seed):
        super().__init__()
        self.conv, self.norm = M.Conv2d(3, 16, 3, padding=1), M.BatchNorm2d(16)
        self.hidden, self.head = M.Linear(16 * 36, 128), M.Linear(128, 1)
        state = {
            name: normal(*old.shape, seed=[seed, n]) / 4 for n, (name, old) in enumerate(self.state_dict().items())
        }
        state["norm.running_var"] = np.abs(state["norm.running_var"]) + 0.5
        self.load_state_dict(state)
        self.eval()

    def forward(self, x):
        return self.head(F.tanh(self.hidden(F.relu(self.norm(self.conv(x))).flatten(1)) / 8))

    def traced(self, batch="batch"):
        function = tj.trace(self, capture_as_const=True, dynamic_axes={"x": {0: batch}})
        function(tj.Tensor(normal(2, 3, 6, 6)))
        return function

    def check(self, graph, batch=3):
        """Against NumPy, in float64."""
        x = normal(batch, 3, 6, 6, seed=batch)
        w = {name: value.astype(np.float64) for name, value in self.state_dict().items()}
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
        y = np.einsum("nchwij,ocij->nohw", windows, w["conv.weight"]) + w["conv.bias"]
        y = (y - w["norm.running_mean"]) / np.sqrt(w["norm.running_var"] + 1e-5) * w["norm.weight"] + w["norm.bias"]
        y = np.tanh((np.maximum(y, 0).reshape(batch, -1) @ w["hidden.weight"].T + w["hidden.bias"]) / 8)
        np.testing.assert_allclose(graph(x), y @ w["head.weight"].T + w["head.bias"], rtol=1e-4, atol=1e-4)
