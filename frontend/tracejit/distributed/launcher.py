"""Starts a job on this machine, through `mpirun`. The function and the results travel as files in a private folder."""

from __future__ import annotations

import functools
import operator
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracejit._core import get_num_threads
from tracejit._groups import get_world_size, is_distributed
from tracejit.device import get_device_count
from tracejit.distributed.group import check_setup, init_process_group

# The ranks share a machine, so they need no network and no ssh. The environment overrides each of these.
_MPI_SETTINGS = {
    "plm": "isolated",
    "oob_tcp_if_include": "lo",
    "pml": "ob1",
    "btl": "self,vader",
    "btl_vader_single_copy_mechanism": "none",  # Containers forbid reading another process's memory.
    "hwloc_base_binding_policy": "none",  # A rank has threads of its own.
    "rmaps_base_oversubscribe": "1",
    "odls_base_sigkill_timeout": "0",
}

# A worker that is killed cannot say so, but its shell can. mpirun ends the others together with their shells.
_NOTE_STATUS = '"$@"; status=$?; echo $status >"$0/status-$OMPI_COMM_WORLD_RANK"; exit $status'
# The worker must find tracejit and the function's modules where this process does.
_START_WORKER = (
    "import pickle, sys; folder = sys.argv[1]; sys.path[:], sys.argv[:] = pickle.load(open(folder + '/paths', 'rb')); "
    "from tracejit.distributed._worker import main; main(folder)"
)
_TIMEOUT_STATUS = 124  # Watchdog.cpp exits with it.


class WorkerError(RuntimeError, AssertionError):
    """A worker failed, which ended the job. `rank` is the first that did, or None if the job did not start."""

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank


def _describe_exit(status: int) -> str:
    if status == _TIMEOUT_STATUS:
        return "waited too long for another rank in a collective"
    if status - 128 in set(signal.Signals):
        return f"was killed by {signal.Signals(status - 128).name}"
    return f"exited with status {status}"


def _find_failure(folder: Path, size: int, job_status: int) -> WorkerError:
    failures = []
    for rank in range(size):
        error, status = folder / f"error-{rank}", folder / f"status-{rank}"
        if error.exists():
            failures.append((error.stat().st_mtime_ns, rank, f"raised:\n{error.read_text('utf-8').rstrip()}"))
            continue
        code = status.read_text().strip() if status.exists() else ""
        if code and (code != "0" or not (folder / f"result-{rank}").exists()):
            failures.append((status.stat().st_mtime_ns, rank, _describe_exit(int(code))))
    if not failures:
        return WorkerError(f"mpirun {_describe_exit(job_status)}; it has written why to standard error")
    _, rank, what = min(failures)
    return WorkerError(f"rank {rank} of {size} {what}", rank)


def _run_job(task: object, size: int) -> list[Any]:
    from tracejit.distributed._worker import write_pickle  # It needs cloudpickle, which mpirun's jobs do not.

    if not (mpirun := shutil.which("mpirun.openmpi") or shutil.which("mpirun")):
        raise RuntimeError("launcher needs Open MPI's mpirun, which Debian has in openmpi-bin")
    environment = {
        **{f"OMPI_MCA_{name}": value for name, value in _MPI_SETTINGS.items()},
        "TRACEJIT_NUM_THREADS": str(max(get_num_threads() // size, 1)),
        **os.environ,
    }
    with tempfile.TemporaryDirectory(prefix="tracejit-job-") as name:
        folder = Path(name)
        write_pickle(folder / "paths", (sys.path, sys.argv))
        write_pickle(folder / "task", task)
        worker = ["/bin/sh", "-c", _NOTE_STATUS, name, sys.executable, "-c", _START_WORKER, name]
        # The workers are the caller's own code, with the caller's own rights.
        command = [mpirun, "--allow-run-as-root", "-n", str(size), *worker]
        with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as job:
            try:
                job.wait()
            finally:
                job.terminate()
        results = [folder / f"result-{rank}" for rank in range(size)]
        if job.returncode != 0 or not all(result.exists() for result in results):
            raise _find_failure(folder, size, job.returncode)
        return [pickle.loads(result.read_bytes()) for result in results]


class launcher:
    """Decorates a function, so that a call runs it in `n_gpus` new processes and gives their results in a list.

    In a job that `mpirun` has started, each rank runs it itself, and the list has only that rank's result. That is the
    way to several machines: `master_ip` and `port` are hints."""

    def __new__(cls, func: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
        return functools.partial(cls, *args, **options) if func is None else super().__new__(cls)

    def __init__(
        self,
        func: Callable[..., Any] | None = None,
        n_gpus: int | None = None,
        world_size: int | None = None,
        rank_start: int = 0,
        master_ip: str = "localhost",
        port: int = 0,
        device_type: str = "xpu",
        backend: str = "auto",
    ) -> None:
        if not callable(func):
            raise TypeError(f"launcher takes a function, not {func!r}")
        check_setup(backend, device_type)
        functools.update_wrapper(self, func, updated=())
        self._function = func
        self._sizes = n_gpus, world_size, rank_start
        self._setup: dict[str, Any] = {"backend": backend, "device_type": device_type}

    def __call__(self, *args: Any, **kwargs: Any) -> list[Any]:
        count, world_size, rank_start = self._sizes
        if is_distributed():
            init_process_group(world_size=world_size or get_world_size(), **self._setup)
            return [self._function(*args, **kwargs)]
        if count is None:
            count = get_device_count(self._setup["device_type"]) if world_size is None else world_size
        if operator.index(count) < 1:
            raise ValueError(f"launcher needs at least one worker, not {count}")
        if world_size not in (None, count) or rank_start != 0:
            raise ValueError("launcher starts all ranks on this machine; for several, start the program with mpirun")
        return _run_job((self._setup, self._function, args, kwargs), count)

    def __reduce__(self) -> Any:
        return functools.partial(launcher, **self._setup), (self._function, *self._sizes)
