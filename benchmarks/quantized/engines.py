"""Each engine quantizes a model in the ways that its users might, by name. These run inside a worker."""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models.engines import open_in_onnx_runtime
from benchmarks.probes import prepare_fastest
from benchmarks.quantized.files import PretrainedFiles
from benchmarks.quantized.networks import PRETRAINED
from benchmarks.workloads import Array, Results

Ways = dict[str, Callable[[Array], Array]]


def has_vnni() -> bool:
    if os.environ.get("TRACEJIT_TARGET") in ("x86-64", "avx2", "avx512"):
        return False
    return not {"avx512_vnni", "avx_vnni"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def _made_once(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        make(partial := path.with_name(f"partial.{path.name}"))
        partial.rename(path)
    return path


def _static(files: PretrainedFiles, activations: str, form: str, target: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        batches = iter(files.batches("calibration"))

        def get_next(self) -> dict[str, Array] | None:
            return next(({"x": x} for x in self.batches), None)

    quantization.quantize_static(
        files.path("onnx"),
        target,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        op_types_to_quantize=["MatMul"] if PRETRAINED[files.name].is_transformer else None,
        per_channel=True,
    )


def _dynamic(files: PretrainedFiles, fuses: bool, per_channel: bool, target: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    source: Any = files.path("onnx")
    if fuses:  # Its offline optimizer fuses more than a session does.
        source = optimize_model(str(source), "bert", opt_level=0).model
        source.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(source, target, ["MatMul", "Attention"], per_channel, extra_options=options)


def onnx_runtime(files: PretrainedFiles) -> Ways:
    logging.disable(logging.WARNING)  # It has advice on every tensor.
    makers = {"static-uint8": functools.partial(_static, files, "QUInt8", "QDQ")}
    if PRETRAINED[files.name].is_transformer:
        makers["dynamic"] = functools.partial(_dynamic, files, False, True)
        makers["dynamic-fused"] = functools.partial(_dynamic, files, True, True)
        makers["dynamic-fused-per-tensor"] = functools.partial(_dynamic, files, True, False)
    else:
        makers["static-int8"] = functools.partial(_static, files, "QInt8", "QDQ")
        makers["static-operators"] = functools.partial(_static, files, "QUInt8", "QOperator")
    return {way: open_in_onnx_runtime(_made_once(files.path(f"{way}.onnx"), make)) for way, make in makers.items()}


def tracejit_float32(files: PretrainedFiles) -> Ways:
    import tracejit as tj

    return {"default": tj.onnx.load(files.path("onnx"))}


def tracejit(files: PretrainedFiles) -> Ways:
    import tracejit as tj

    model, bits = tj.onnx.load(files.path("onnx")), 8 if has_vnni() else 7
    return {f"{bits}-bit weights": tj.quantization.quantize(model, files.batches("calibration"), bits=bits).model}


QUANTIZED_ENGINES = {"onnxruntime": onnx_runtime, "tracejit.float32": tracejit_float32, "tracejit": tracejit}


def prepare(engine: str, name: str) -> tuple[str, list[float]]:
    """Makes the engine's fastest way the one that is timed, whatever its accuracy. Gives its name and its cosines."""
    files = PretrainedFiles(name)
    ways, x, expected = QUANTIZED_ENGINES[engine](files), files.batches("held_out")[0], files.batches("expected")[0]

    def check(result: Results) -> None:
        if np.shape(result) != expected.shape or not np.isfinite(result).all():
            raise AssertionError(f"the result is not {expected.shape} finite numbers")

    fastest = list(ways)[prepare_fastest([functools.partial(model, x) for model in ways.values()], check)]
    return fastest, files.cosines(ways[fastest])
