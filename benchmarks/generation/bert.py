"""The measurements of BERT-base with random weights, each of which runs inside a worker."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import probes
from benchmarks.engines import Call, import_torch
from benchmarks.workloads import Array

LENGTH = 128
_TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
"""For the error's norm, relative to the result's."""


class Run(NamedTuple):
    engine: str = "tracejit"
    batch: int = 1
    dtype: str = "float32"
    is_half_padding: bool = False
    remove_padding: bool = False
    on_gpu: bool = False


def _inputs(run: Run) -> tuple[Array, Array]:
    """Where half is padding, the lengths are spread evenly from the whole to almost none."""
    ids = np.random.default_rng(0).integers(1000, 30000, (run.batch, LENGTH), np.int32)
    lengths = np.linspace(LENGTH - 1, 1, run.batch).round() if run.is_half_padding else np.full(run.batch, LENGTH)
    return ids, (np.arange(LENGTH) < lengths[:, None]).astype(np.int32)


def _in_torch(folder: Path, run: Run) -> Any:
    import transformers

    torch, _ = import_torch()
    transformers.logging.disable_progress_bar()
    model = transformers.BertModel.from_pretrained(folder, add_pooling_layer=False).eval()
    return model.to("cuda" if run.on_gpu else "cpu", getattr(torch, run.dtype))


def write(folder: Path) -> bool:
    import transformers

    import_torch()[0].manual_seed(0)
    transformers.logging.disable_progress_bar()
    transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False).save_pretrained(folder)
    return True


def expected(folder: Path, run: Run) -> Array:
    """PyTorch's hidden states in float32, for the first and the last row."""
    torch, _ = import_torch()
    inputs = (torch.from_numpy(each[[0, -1]]) for each in _inputs(run))
    return _in_torch(folder, Run())(*inputs).last_hidden_state.numpy()


def _tracejit(folder: Path, run: Run) -> Call:
    import tracejit as tj

    device = "gpu0" if run.on_gpu else None
    model = tj.models.load(folder, run.dtype, device)
    ids, mask = (tj.Tensor(each, device=device) for each in _inputs(run))
    function = tj.trace(lambda *inputs: model(*inputs, remove_padding=run.remove_padding).last_hidden_state)

    def call() -> Any:
        states = function(ids, mask)
        if run.on_gpu:
            tj.cuda.synchronize()
        return states

    return call


def _torch_with_cuda_graphs(folder: Path, run: Run) -> Call:
    torch, _ = import_torch()
    torch.compiler.reset()
    function = torch.compile(_in_torch(folder, run), mode="reduce-overhead", dynamic=False)
    ids, mask = (torch.from_numpy(each).cuda() for each in _inputs(run))

    def call() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        states = function(ids, mask).last_hidden_state
        torch.cuda.synchronize()
        return states

    return call


def prepare(folder: Path, run: Run, wanted: Array) -> bool:
    """As `probes.prepare`."""
    is_real = _inputs(run)[1][[0, -1]] != 0

    def check(states: Any) -> None:
        got = (states if run.engine == "tracejit" else states.cpu()).numpy()[[0, -1]].astype(np.float32)
        error = np.linalg.norm((got - wanted)[is_real]) / np.linalg.norm(wanted[is_real])
        if not error < _TOLERANCES[run.dtype]:
            raise AssertionError(f"the hidden states are off by {error:.1e}")

    probes.prepare_fastest([(_tracejit if run.engine == "tracejit" else _torch_with_cuda_graphs)(folder, run)], check)
    return True
