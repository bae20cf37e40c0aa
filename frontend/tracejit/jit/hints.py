"""MegEngine's settings for speed and memory. `trace` accepts them, and they change nothing."""

from dataclasses import dataclass


@dataclass
class GraphOptimizationConfig:
    jit_fuse_dimshuffle: bool | None = None
    jit_fuse_reduce: bool | None = None


@dataclass
class SublinearMemoryConfig:
    thresh_nr_try: int = 10
    genetic_nr_iter: int = 0
    genetic_pool_size: int = 20
    lb_memory_mb: int = 0
    num_worker: int | None = None


@dataclass
class DTRConfig:
    eviction_threshold: int = 0
    evictee_minimum_size: int = 1 << 20
    recomp_memory_factor: float = 1
    recomp_time_factor: float = 1
