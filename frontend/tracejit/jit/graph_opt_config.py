"""MegEngine's choice of fusions. `trace` accepts it, and it changes nothing."""

from dataclasses import dataclass


@dataclass
class GraphOptimizationConfig:
    jit_fuse_dimshuffle: bool | None = None
    jit_fuse_reduce: bool | None = None
