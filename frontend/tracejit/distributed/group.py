"""Setting a rank up, and waiting for the others."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from tracejit._exchange import exchange
from tracejit._groups import BACKEND_VARIABLE, WORLD, Group, get_local_rank, get_rank, get_world_size, new_group
from tracejit._ops import check_option, composite
from tracejit.device import set_default_device

__all__ = ["WORLD", "Group", "get_rank", "get_world_size", "group_barrier", "init_process_group", "new_group"]


def check_setup(backend: str, device_type: str) -> None:
    check_option("backend", backend, ("auto", "nccl", "mpi"))
    check_option("device_type", device_type, ("xpu", "cpu", "gpu", "cuda"))


def init_process_group(
    master_ip: str | None = None,
    port: int | None = None,
    world_size: int | None = None,
    rank: int | None = None,
    device: int | None = None,
    backend: str = "auto",
    device_type: str = "xpu",
) -> None:
    """Joins the job that `mpirun` started, and with `device_type="gpu"` makes a GPU the default: number `device`, or
    else the local rank. `backend` moves the data of GPUs. MPI finds the ranks itself, so `master_ip` and `port` are
    hints, and `world_size` and `rank` are only checked."""
    check_setup(backend, device_type)
    for name, given, actual in (("world_size", world_size, get_world_size()), ("rank", rank, get_rank())):
        if given is not None and given != actual:
            raise ValueError(f"{name} is {actual}, not {given}: only mpirun and launcher can make a job")
    if backend != "auto":
        os.environ[BACKEND_VARIABLE] = backend
    if device_type in ("gpu", "cuda"):
        set_default_device(f"gpu{get_local_rank() if device is None else device}")


@composite
def group_barrier(group: Group = WORLD) -> None:
    """Waits for all ranks of the group. In a trace it is an op, and does not hold back the Python body."""
    exchange("barrier", group, None, None)


def synchronized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Puts a barrier after each call."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        group_barrier()
        return result

    return wrapper
