"""MegEngine's plan for recomputing values to save memory. `trace` accepts it, and it changes nothing."""

from dataclasses import dataclass


@dataclass
class SublinearMemoryConfig:
    thresh_nr_try: int = 10
    genetic_nr_iter: int = 0
    genetic_pool_size: int = 20
    lb_memory_mb: int = 0
    num_worker: int | None = None
