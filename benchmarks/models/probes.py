"""The measurements of whole models, each of which runs inside a worker."""

import ctypes
import functools
import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import probes
from benchmarks.models.engines import open_in_onnx_runtime, start_inductor
from benchmarks.models.files import DYNAMIC, LENGTHS, Files
from benchmarks.workloads import Array

_IMPORTS = {"onnxruntime": "onnxruntime", "tracejit": "tracejit.onnx", "tracejit.file": "tracejit"}


def dump(name: str, path: Path) -> bool:
    import tracejit.onnx

    model = tracejit.onnx.load(Files(name).path("onnx"))
    model(*Files(name).inputs())
    model.dump(path)
    return True


def _opener(engine: str, name: str, dumped: Path) -> Callable[[], Callable[[Array], Any]]:
    library, source = importlib.import_module(_IMPORTS[engine]), Files(name).path("onnx")
    if engine == "onnxruntime":
        return functools.partial(open_in_onnx_runtime, source)
    return functools.partial(library.load, source if engine == "tracejit" else dumped)


def time_start(engine: str, name: str, dumped: Path) -> tuple[float, float]:
    """Needs a new process. The seconds until the model is loaded, and until its first result. Imports do not count."""
    files = Files(name)
    if engine == "torch.compile":
        importlib.import_module("torch._inductor.compile_fx")
        call = start_inductor(name)
        start = loaded = time.perf_counter()
    else:
        open_model, inputs = _opener(engine, name, dumped), files.inputs()
        start = time.perf_counter()
        call = functools.partial(open_model(), *inputs)
        loaded = time.perf_counter()
    result = call()
    end = time.perf_counter()
    files.check(result)
    return loaded - start, end - start


def time_opening_in_c(dumped: Path) -> float:
    """Needs a new process. The seconds to load a file and make a context through the C API."""
    package = Path(importlib.import_module("tracejit").__path__[0])
    runtime = ctypes.CDLL(str(package / "lib/libtracejit_runtime.so"))
    graph, context = ctypes.c_void_p(), ctypes.c_void_p()
    start = time.perf_counter()
    if runtime.tj_graph_load(bytes(dumped), ctypes.byref(graph)) or runtime.tj_context_create(ctypes.byref(context)):
        raise RuntimeError(f"cannot open {dumped}")
    return time.perf_counter() - start


def measure_peak_memory(engine: str, name: str, dumped: Path) -> int:
    """Needs a new process. The most bytes that all of it had resident, mapped files too, by the end of three calls."""
    files = Files(name)
    model = _opener(engine, name, dumped)()
    for _ in range(3):
        result = model(*files.inputs())
    peak = probes.resident_bytes("VmHWM")
    files.check(result)
    return peak


@functools.cache
def _dynamic_model() -> Any:
    import tracejit.onnx

    return tracejit.onnx.load(Files(DYNAMIC).path("onnx"))


def prepare_length(is_dynamic: bool, length: int) -> int:
    """As `probes.prepare`, for one model of any length or a new one of just this. Gives the model's compiles so far."""
    import tracejit.onnx

    files, place = Files(DYNAMIC), LENGTHS.index(length)
    model = _dynamic_model() if is_dynamic else tracejit.onnx.load(files.path("onnx"), sizes={"length": length})
    probes.prepare_fastest([functools.partial(model, files.inputs()[place])], lambda y: files.check(y, place))
    return int(model.stats.compiles)
