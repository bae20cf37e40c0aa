"""A process of its own for an engine, which is stopped whenever it is not being asked for something."""

import ctypes
import faulthandler
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Self, TypeVar
from unittest import mock

T = TypeVar("T")

FRUGAL_MALLOC = {"MALLOC_MMAP_MAX_": "65536", "MALLOC_TRIM_THRESHOLD_": "131072"}
"""For measuring memory: glibc gives back what is freed, which it otherwise keeps here."""


def set_up_environment(threads: int) -> None:
    """Gives every process that starts from now on the same cores and threads, and a fair allocator."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    for engine in ("TRACEJIT", "OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{engine}_NUM_THREADS"] = str(threads)
    os.environ["TRACEJIT_RACE_NUMPY"] = "0"  # A figure for a kernel must be the compiled code's, even where that loses.
    # Some hosts set these for the sake of an old OpenBLAS. They hold a current one to slow kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # Otherwise glibc maps each large temporary afresh, and engines with no pool of their own time page faults.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 32))
    os.environ["TORCH_LOGS"] = "-onnx"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The engines share a GPU.


def _start_worker() -> None:
    faulthandler.enable()  # Or nothing would tell which engine has crashed.
    # Without this, a stopped worker would outlive a parent that is killed.
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


class Worker:
    """Starts with an empty tracejit cache. While it is stopped, its spinning threads cannot slow another engine."""

    def __init__(self, **environment: str) -> None:
        self._cache = tempfile.TemporaryDirectory(prefix="tracejit-bench-")
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        with mock.patch.dict(os.environ, environment, TRACEJIT_CACHE_DIR=self._cache.name):
            self._pid = self._pool.submit(os.getpid).result()

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        self._signal(signal.SIGCONT)
        try:
            return self._pool.submit(function, *arguments).result()
        finally:
            self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        if any(child.pid == self._pid for child in multiprocessing.active_children()):
            os.kill(self._pid, number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._signal(signal.SIGCONT)
        self._pool.shutdown()
        self._cache.cleanup()
