"""Streams, memory and matmul tactics of GPUs. docs/cuda.md describes them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tracejit import _core
from tracejit._ops import check_option
from tracejit.device import HOST, CompNode, Device

__all__ = [
    "MemoryStats",
    "clear_timing_cache",
    "empty_cache",
    "get_auxiliary_streams",
    "get_tactic_sources",
    "load_timing_cache",
    "memory_stats",
    "save_timing_cache",
    "set_auxiliary_streams",
    "set_tactic_sources",
    "stream",
    "synchronize",
]

_SOURCES = {"generated": 1, "cublaslt": 2, "cudnn": 4}


def _gpu(device: Device) -> int:
    if (number := CompNode(device).number) == HOST:
        raise ValueError(f"{_core.current_line()}: {CompNode(device)} is no GPU")
    return number


def synchronize(device: Device = "gpu0") -> None:
    """Waits for the work in this thread's stream."""
    _core.synchronize(_gpu(device))


@contextlib.contextmanager
def stream(handle: Any, device: Device = "gpu0") -> Iterator[None]:
    """Puts this thread's work into a stream: a `CUstream` as an int, or an object with `__cuda_stream__`. That stream
    first waits for the one that was in use, which afterwards waits for it."""
    number = _gpu(device)
    outer = _core.switch_stream(number, handle if isinstance(handle, int) else handle.__cuda_stream__()[1])
    try:
        yield
    finally:
        _core.switch_stream(number, outer)


def get_auxiliary_streams() -> int:
    """What `set_auxiliary_streams` set."""
    return _core.get_auxiliary_streams()


def set_auxiliary_streams(count: int) -> None:
    """How many independent branches of a call may run beside its first: from 0 to 15."""
    _core.set_auxiliary_streams(count)


class MemoryStats(NamedTuple):
    """The state of a GPU's pool."""

    live_bytes: int
    retained_bytes: int
    """Freed, and kept for reuse."""
    system_allocations: int
    """How often the pool has asked the driver for memory."""


def memory_stats(device: Device = "gpu0") -> MemoryStats:
    """The bytes in use and kept by a GPU's pool, and how often it has asked the driver for more."""
    return MemoryStats(*_core.pool_stats(_gpu(device)))


def empty_cache() -> None:
    """Gives all retained memory back, so that other libraries can have it."""
    _core.trim_pools()


def get_tactic_sources() -> list[str]:
    """The names of the sources that a product may use."""
    return [name for name, bit in _SOURCES.items() if _core.get_tactic_sources() & bit]


def set_tactic_sources(sources: str | Iterable[str]) -> None:
    """Limits who may compute a matmul or a convolution to some of "generated", "cublaslt" and "cudnn"."""
    names = {sources} if isinstance(sources, str) else set(sources)
    for name in names:
        check_option("a tactic source", name, tuple(_SOURCES))
    _core.set_tactic_sources(sum(_SOURCES[name] for name in names))


def save_timing_cache(path: str | os.PathLike[str]) -> None:
    """Writes the times of tactics that this process knows, for `load_timing_cache`."""
    _core.save_timings(os.fsencode(path))


def load_timing_cache(path: str | os.PathLike[str]) -> None:
    """Merges the file's times with those that are known."""
    _core.load_timings(os.fsencode(path))


def clear_timing_cache() -> None:
    """Forgets the times of tactics."""
    _core.clear_timings()
