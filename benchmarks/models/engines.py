"""Each engine turns a model into calls with no arguments: one for each way that its users might set it up."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.engines import Call, check_inductor, import_torch
from benchmarks.models.files import Files
from benchmarks.models.networks import NETWORKS, Module
from benchmarks.workloads import Array


def open_in_onnx_runtime(path: Path) -> Callable[[Array], Array]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(["y"], {"x": x})[0]


def onnx_runtime(files: Files) -> list[Call]:
    paths = [files.path("onnx")]
    if NETWORKS[files.name].is_transformer:  # Its offline optimizer fuses more than a session does.
        paths.append(files.path("fused.onnx"))
        if not paths[1].exists():
            from onnxruntime.transformers.optimizer import optimize_model

            optimize_model(str(paths[0]), "bert", opt_level=0).save_model_to_file(str(files.path("partial.onnx")))
            files.path("partial.onnx").rename(paths[1])
    return [functools.partial(open_in_onnx_runtime(path), *files.inputs()) for path in paths]


def openvino(files: Files) -> list[Call]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or the import would report itself.
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # By default it takes bfloat16 where the CPU has it.
        "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(files.path("onnx"), "CPU", settings).create_infer_request()
    inputs = files.inputs()
    return [lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]]


def _tuned(name: str) -> tuple[Module, Any]:
    """With PyTorch's fused attention, or with channels last."""
    torch, _ = import_torch()
    model, x = NETWORKS[name].build(), torch.from_numpy(NETWORKS[name].input())
    if NETWORKS[name].is_transformer:
        model.bert.set_attn_implementation("sdpa")
    if x.ndim == 4:
        return model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    return model, x


def _as_built(name: str) -> tuple[Module, Any]:
    return NETWORKS[name].build(), import_torch()[0].from_numpy(NETWORKS[name].input())


def torch_eager(files: Files) -> list[Call]:
    return [functools.partial(model, x) for model, x in (_as_built(files.name), _tuned(files.name))]


def start_inductor(name: str) -> Call:
    """Its first call compiles."""
    torch, _ = import_torch()
    torch.compiler.reset()
    torch._inductor.config.freezing = True  # It packs the weights, and folds batch norm into them.
    model, x = _tuned(name)
    return functools.partial(torch.compile(model, dynamic=False, fullgraph=True), x)


def torch_compile(files: Files) -> list[Call]:
    check_inductor()
    return [start_inductor(files.name)]


def tracejit(files: Files) -> list[Call]:
    import tracejit.onnx

    return [functools.partial(tracejit.onnx.load(files.path("onnx")), *files.inputs())]


def tracejit_torch(files: Files) -> list[Call]:
    torch, _ = import_torch()
    import tracejit.torch

    torch.compiler.reset()
    model, x = _as_built(files.name)
    return [functools.partial(torch.compile(model, backend=tracejit.torch.backend, dynamic=False, fullgraph=True), x)]


MODEL_ENGINES: dict[str, Callable[[Files], list[Call]]] = {
    "onnxruntime": onnx_runtime,
    "openvino": openvino,
    "torch": torch_eager,
    "torch.compile": torch_compile,
    "tracejit.torch": tracejit_torch,
    "tracejit": tracejit,
}
