"""MegEngine's rule for evicting values to save memory. `trace` accepts it, and it changes nothing."""

from dataclasses import dataclass


@dataclass
class DTRConfig:
    eviction_threshold: int = 0
    evictee_minimum_size: int = 1 << 20
    recomp_memory_factor: float = 1
    recomp_time_factor: float = 1
