"""The suite of INT8 models, and the bars that it is held to."""

import contextlib
import statistics

from benchmarks import report
from benchmarks.harness import Session
from benchmarks.models.suites import exported
from benchmarks.quantized.engines import QUANTIZED_ENGINES, has_vnni, prepare
from benchmarks.quantized.files import PretrainedFiles
from benchmarks.quantized.networks import PRETRAINED
from benchmarks.worker import Worker

_LEAST_COSINE = 0.99


def int8(session: Session) -> None:
    engines = [engine for engine in QUANTIZED_ENGINES if engine.removesuffix(".float32") in session.engines]
    times: report.Times = {}
    accuracy = []
    for name in exported(session, PRETRAINED, PretrainedFiles):
        with contextlib.ExitStack() as stack:
            ready = {}
            for engine in engines:
                worker = stack.enter_context(Worker())
                if prepared := session.attempt(f"{engine} on {name}", worker, prepare, engine, name):
                    ready[engine], (way, cosines) = worker, prepared
                    figures = [f"{figure:.4f}" for figure in (statistics.mean(cosines), min(cosines))]
                    accuracy.append([name, engine, way, *figures, report.verdict(min(cosines) > _LEAST_COSINE)])
            times[name] = dict.fromkeys(engines) | session.alternate(ready)
    vnni = has_vnni()
    for title, rival, bar in [
        (
            f"INT8 against float32, batch 1, {'with' if vnni else 'without'} VNNI",
            "tracejit.float32",
            2 if vnni else 1.2,
        ),
        ("INT8 against ONNX Runtime's INT8, batch 1", "onnxruntime", 1.1),
    ]:
        pairs = {name: {engine: row.get(engine) for engine in (rival, "tracejit")} for name, row in times.items()}
        report.print_comparison(title, pairs, "tracejit", [rival], each=bar)
    header = ["case", "engine", "way", "mean", "least", f"bar: {_LEAST_COSINE}"]
    report.print_table(
        "Cosine to PyTorch's float32 results, on real inputs that calibration did not see", header, accuracy
    )


QUANTIZED_SUITES = {"int8": int8}
