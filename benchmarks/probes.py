"""The measurements, each of which runs inside a worker."""

import ctypes
import functools
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.cases import CASES, as_tuple
from benchmarks.engines import ENGINES, Call
from benchmarks.gpu import GPU_CASES, on_gpu
from benchmarks.models.engines import MODEL_ENGINES
from benchmarks.models.files import Files
from benchmarks.programs import PROGRAM_ENGINES, PROGRAMS
from benchmarks.workloads import Array, Results, normal

_WARM_UP_CALLS = 5
_SHORTEST_SAMPLE = 1e-3  # Seconds. Short calls are timed in batches, so that reading the clock does not count.

_current: dict[str, Call] = {}


def _set_up(engine: str, suite: str, name: str) -> tuple[Call, Callable[[Results], None]]:
    """A call, and the check of its results."""
    if suite in PROGRAMS:
        return PROGRAM_ENGINES[engine](PROGRAMS[suite][name]), PROGRAMS[suite][name].check
    if suite in GPU_CASES:
        return on_gpu(engine, suite, name)
    return ENGINES[engine](CASES[suite][name]), CASES[suite][name].check


def prepare(engine: str, suite: str, name: str) -> bool:
    """Makes a case the one that `time_prepared` times, and checks its first and its warm result."""
    _current.clear()
    if suite == "models":
        prepare_fastest(MODEL_ENGINES[engine](Files(name)), Files(name).check)
    else:
        call, check = _set_up(engine, suite, name)
        prepare_fastest([call], check)
    return True


def prepare_fastest(calls: Sequence[Call], check: Callable[[Results], None]) -> int:
    """Of several ways to compute the same. Gives its place."""
    for call in calls:
        check(call())
        check(_warm_up(call))
    # Two rounds, so that one slow moment of the machine does not decide.
    _current["call"] = calls[0] if len(calls) == 1 else min([*calls, *calls], key=lambda call: _median_time(call, 0.2))
    return calls.index(_current["call"])


def time_prepared(seconds: float) -> float:
    return _median_time(_current["call"], seconds)


def _warm_up(call: Call) -> Results:
    for _ in range(_WARM_UP_CALLS):
        results = call()
    return results


def _median_time(call: Call, seconds: float) -> float:
    timer = timeit.Timer(call)
    batch = 1
    while timer.timeit(batch) < _SHORTEST_SAMPLE:
        batch *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < end:
        samples.append(timer.timeit(batch) / batch)
    return statistics.median(samples)


def _cached_files() -> set[Path]:
    return {path for path in Path(os.environ["TRACEJIT_CACHE_DIR"]).rglob("*") if path.is_file()}


def time_first_two_calls(engine: str, suite: str, name: str) -> float:
    """Needs a new process. It raises if tracejit compiles at import, or after those calls."""
    call, check = _set_up(engine, suite, name)
    if _cached_files():
        raise AssertionError("something was compiled before the first call")
    start = time.perf_counter()
    call()
    results = call()
    seconds = time.perf_counter() - start
    check(results)
    compiled = _cached_files()
    _warm_up(call)
    if _cached_files() != compiled:
        raise AssertionError("something was compiled after the second call")
    return seconds


def time_recording(kind: str, seconds: float) -> float:
    """The time that one more op adds to a call whose body always runs."""
    import tracejit as tj

    def chain(x: Array, y: Array, pairs: int) -> Array:
        for _ in range(pairs):
            x = x * 0.5 + y
        return x

    x = normal(16)
    argument = tj.Tensor(x) if kind == "Tensor" else x

    def time_chain(pairs: int) -> float:
        traced = tj.trace(lambda x, y: chain(x, y, pairs), without_host=False)
        np.testing.assert_allclose(_warm_up(lambda: traced(argument, argument)), chain(x, x, pairs), rtol=1e-5)
        if traced.stats.kernels == 0:
            raise AssertionError("the chain was not recorded")
        return _median_time(lambda: traced(argument, argument), seconds)

    few, many = 8, 72
    return (time_chain(many) - time_chain(few)) / (2 * (many - few))


def count_eager_kernels() -> int:
    """Needs a new process. How many kernels `x[i] * c` compiles over 1,000 values of each."""
    import tracejit as tj

    data = normal(1000, 16)
    x = tj.Tensor(data)
    for i in range(1000):
        c = 0.5 + i / 7
        np.testing.assert_array_equal((x[i] * c).numpy(), data[i] * np.float32(c))
    return tj.compiled_kernel_count()


def resident_bytes(field: str) -> int:
    """The process's "VmRSS", or its peak, "VmHWM". `getrusage` would count the parent's peak too."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024


MALLOC_TRACER = "libc_malloc_debug.so.0"


def _tracer_function(name: str) -> Callable[[], None]:
    # The library exports only versioned names, which ctypes cannot look up by itself.
    dlvsym = ctypes.CDLL(None).dlvsym
    dlvsym.restype, dlvsym.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    return ctypes.CFUNCTYPE(None)(dlvsym(ctypes.CDLL(MALLOC_TRACER)._handle, name.encode(), b"GLIBC_2.2.5"))


def measure_memory(name: str) -> dict[str, float]:
    """Needs MALLOC_TRACER preloaded. The bytes of inputs, results and arena, and a warm call's allocations."""
    case = CASES["kernels"][name]
    call = ENGINES["tracejit"](case)
    case.check(call())
    results = as_tuple(_warm_up(call))
    sizes = {
        "inputs": sum(array.nbytes for array in case.inputs()),
        "results": sum(result.nbytes for result in results),
        "result count": len(results),
        "arena": call.func.stats.arena_bytes,  # type: ignore[attr-defined]  # This engine's call is a partial.
    }
    del results
    log = Path(os.environ["TRACEJIT_CACHE_DIR"], "malloc.log")
    os.environ["MALLOC_TRACE"] = str(log)
    start, stop = _tracer_function("mtrace"), _tracer_function("muntrace")
    calls = 20
    start()
    for _ in range(calls):
        call()
    stop()
    records = [line.split() for line in log.read_text().splitlines() if line.startswith("@")]
    allocated = [int(record[-1], 16) for record in records if record[-3] in ("+", ">")]
    return sizes | {"allocations": len(allocated) / calls, "allocated": sum(allocated) / calls}


def time_through_c(name: str, seconds: float) -> float:
    """The median seconds of a kernel's dumped file in tj-run, which also checks its result."""
    import tracejit as tj

    case = CASES["kernels"][name]
    function = tj.trace(functools.partial(case.function, np), capture_as_const=True)
    function(*case.inputs())
    with tempfile.TemporaryDirectory() as folder:
        function.dump(Path(folder, "model.tj"))
        np.savez(Path(folder, "inputs"), *case.inputs())
        np.save(Path(folder, "result"), case.function(np, *case.inputs()))
        arguments = ["model.tj", "--input=inputs.npz", "--expect=result.npy", "--bench", f"--seconds={seconds}"]
        printed = subprocess.check_output([Path(tj.__path__[0], "bin/tj-run"), *arguments], cwd=folder, text=True)
    return float(printed.partition("median ")[2].split()[0]) / 1e6
