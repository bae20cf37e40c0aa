"""Asks `trace` to compute values again in the backward pass, rather than keep them."""

from dataclasses import dataclass


@dataclass
class SublinearMemoryConfig:
    """The fields steer a search in MegEngine, and are hints that change nothing here."""

    thresh_nr_try: int = 10
    genetic_nr_iter: int = 0
    genetic_pool_size: int = 20
    lb_memory_mb: int = 0
    num_worker: int | None = None
