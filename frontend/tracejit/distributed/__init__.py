"""Training on several processes and machines. The collectives are in `F.distributed`. See docs/distributed.md."""

from tracejit._groups import WORLD, Group, get_local_rank, get_rank, get_world_size, is_distributed, new_group
from tracejit.distributed.group import group_barrier, init_process_group, synchronized
from tracejit.distributed.helper import bcast_list_, make_allreduce_cb
from tracejit.distributed.launcher import WorkerError, launcher
from tracejit.distributed.placement import BROADCAST, PARTIAL, Mesh, Split, parallel_cast
from tracejit.functional import distributed as functional

__all__ = [
    "BROADCAST",
    "PARTIAL",
    "WORLD",
    "Group",
    "Mesh",
    "Split",
    "WorkerError",
    "bcast_list_",
    "functional",
    "get_local_rank",
    "get_rank",
    "get_world_size",
    "group_barrier",
    "init_process_group",
    "is_distributed",
    "launcher",
    "make_allreduce_cb",
    "new_group",
    "parallel_cast",
    "synchronized",
]
