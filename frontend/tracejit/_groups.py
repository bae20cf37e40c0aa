"""This process's place in its job, and groups of ranks. Neither changes while the process lives."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Iterable
from typing import Any

from tracejit import _core

LIBRARY = "libtracejit_collectives.so"
_MAX_ERROR = 512  # TJ_MAX_ERROR
BACKEND_VARIABLE = "TRACEJIT_GPU_BACKEND"


def is_distributed() -> bool:
    """Whether `launcher` or `mpirun` started this process."""
    return "OMPI_COMM_WORLD_SIZE" in os.environ


@functools.cache
def _join() -> tuple[int, int]:
    if not is_distributed():
        return 0, 1
    import ctypes  # Few programs need it, and importing it takes time.

    rank, size, error = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(_MAX_ERROR)
    library = ctypes.CDLL(os.path.join(os.path.dirname(_core.__file__), "lib", LIBRARY))
    if library.tj_join_job(ctypes.byref(rank), ctypes.byref(size), error):
        raise RuntimeError(error.value.decode(errors="replace"))
    return rank.value, size.value


def get_rank() -> int:
    """0 outside a job."""
    return _join()[0]


def get_world_size() -> int:
    """1 outside a job."""
    return _join()[1]


def get_local_rank() -> int:
    """Among the ranks on this machine."""
    return int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", 0))


def checked_rank(rank: Any) -> int:
    if not 0 <= operator.index(rank) < get_world_size():
        raise ValueError(f"{_core.current_line()}: there is no rank {rank} in a job of {get_world_size()}")
    return operator.index(rank)


class Group:
    """Some of the job's ranks, in an order. The first is the root. Making one takes no communication."""

    __slots__ = ("_ranks",)
    _is_opaque = True

    def __init__(self, ranks: Iterable[int] | None) -> None:
        """None stands for all, which are looked up only when they are needed."""
        self._ranks = None if ranks is None else tuple(map(checked_rank, ranks))
        if self._ranks is not None and not 0 < len(self._ranks) == len(set(self._ranks)):
            raise ValueError(f"{_core.current_line()}: a group needs at least one rank and none twice: {self._ranks}")

    @property
    def ranks(self) -> tuple[int, ...]:
        """Its members' ranks in the job. The first is the root."""
        return self._ranks or tuple(range(get_world_size()))

    @property
    def size(self) -> int:
        """The number of members."""
        return len(self.ranks)

    @property
    def rank(self) -> int:
        """This process's place in the group."""
        if get_rank() not in self.ranks:
            raise ValueError(f"{_core.current_line()}: rank {get_rank()} is not in {self}")
        return self.ranks.index(get_rank())

    def __repr__(self) -> str:
        return "WORLD" if self._ranks is None else f"Group({list(self._ranks)})"

    def __reduce__(self) -> Any:
        return "WORLD" if self._ranks is None else (Group, (self._ranks,))


WORLD = Group(None)


@functools.cache
def group_of(ranks: tuple[int, ...]) -> Group:
    """One object for each, since a cached op knows its arguments by their identity."""
    return Group(ranks)


def new_group(ranks: Iterable[int]) -> Group:
    """The group of these ranks. Only members need to make it."""
    return group_of(tuple(map(operator.index, ranks)))
