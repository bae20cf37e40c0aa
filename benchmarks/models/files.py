"""Each model's ONNX file and expected results, which are made once and kept between runs."""

import hashlib
import json
import os
import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.models import networks
from benchmarks.models.networks import NETWORKS, tokens
from benchmarks.workloads import Array, Results

FOLDER_VARIABLE = "TRACEJIT_BENCH_MODELS"
DYNAMIC, LENGTHS = "bert_dynamic", (7, 100, 384)
"""`bert_128` with a dynamic length, and the lengths that it is run at."""
_TOLERANCE = 1e-4


def folder() -> Path:
    """Other builders or libraries may give other weights."""
    libraries = ("torch", "torchvision", "transformers", "onnxscript")
    versions = [each.version for name in libraries for each in metadata.distributions(name=name)]
    key = hashlib.sha256(repr((Path(networks.__file__).read_text(), versions)).encode()).hexdigest()
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(__file__).parents[2] / "build/models", key[:12])


@dataclass(frozen=True)
class Files:
    name: str

    def path(self, suffix: str) -> Path:
        return folder() / f"{self.name}.{suffix}"

    @property
    def is_complete(self) -> bool:
        return self.path("json").exists()

    @property
    def flops(self) -> int:
        """Of its products and convolutions, as PyTorch counts them: two for each multiplication."""
        return int(json.loads(self.path("json").read_text())["flops"])

    def inputs(self) -> list[Array]:
        return list(map(tokens, LENGTHS)) if self.name == DYNAMIC else [NETWORKS[self.name].input()]

    def check(self, result: Results, place: int = 0) -> None:
        """Raises unless it is float32, and what PyTorch gives in float64 for that input."""
        with np.load(self.path("npz")) as results:
            actual, expected = np.asarray(result), results[f"arr_{place}"]
        if actual.shape != expected.shape or actual.dtype != np.float32:
            raise AssertionError(f"got {actual.dtype}{actual.shape}, not float32{expected.shape}")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max())

    def make(self) -> bool:
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        model = NETWORKS["bert_128" if self.name == DYNAMIC else self.name].build()
        inputs = list(map(torch.from_numpy, self.inputs()))
        folder().mkdir(parents=True, exist_ok=True)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model,
                (inputs[0],),
                self.path("onnx"),
                input_names=["x"],
                output_names=["y"],
                dynamic_shapes=({1: "length"},) if self.name == DYNAMIC else None,
                external_data=False,
                verbose=False,
            )
            # The counter does not see into oneDNN's LSTM.
            with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False):
                model(inputs[0])
            model.double()
            np.savez(self.path("npz"), *(model(x.double() if x.is_floating_point() else x).numpy() for x in inputs))
        self.path("json").write_text(json.dumps({"flops": counter.get_total_flops()}))
        return True
