"""Each pretrained model's ONNX file, inputs and float32 results, which are made once and kept between runs."""

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.models.files import folder
from benchmarks.quantized import networks
from benchmarks.workloads import Array


@dataclass(frozen=True)
class PretrainedFiles:
    name: str

    def path(self, suffix: str) -> Path:
        key = hashlib.sha256(Path(networks.__file__).read_bytes()).hexdigest()[:12]
        return folder() / f"pretrained-{key}" / f"{self.name}.{suffix}"

    @property
    def is_complete(self) -> bool:
        return self.path("npz").exists()

    def batches(self, purpose: str) -> list[Array]:
        """The "calibration" or "held_out" inputs, or the results "expected" for the latter, in batches of one."""
        with np.load(self.path("npz")) as arrays:
            return list(arrays[purpose][:, None])

    def cosines(self, model: Callable[[Array], Array]) -> list[float]:
        """Between its result and PyTorch's in float32, for each held-out input."""
        found = []
        for x, expected in zip(self.batches("held_out"), self.batches("expected"), strict=True):
            a, b = (np.asarray(each, np.float64).ravel() for each in (model(x), expected))
            found.append(float(a @ b / np.sqrt((a @ a) * (b @ b))))
        return found

    def make(self) -> bool:
        import torch

        network = networks.PRETRAINED[self.name]
        model, (calibration, held_out) = network.build(), network.inputs()
        self.path("onnx").parent.mkdir(parents=True, exist_ok=True)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            example = (torch.from_numpy(held_out[:1]),)
            names = {"input_names": ["x"], "output_names": ["y"]}
            torch.onnx.export(model, example, self.path("onnx"), external_data=False, verbose=False, **names)
            expected = model(torch.from_numpy(held_out)).numpy()
        np.savez(self.path("npz"), calibration=calibration, held_out=held_out, expected=expected)
        return True
