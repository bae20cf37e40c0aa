"""Random numbers. Each call draws afresh, also where it is traced or in a loaded file, and one seed repeats them."""

from tracejit.random.rng import (
    RNG,
    beta,
    exponential,
    gamma,
    get_state,
    multinomial,
    normal,
    permutation,
    poisson,
    seed,
    shuffle,
    uniform,
)

__all__ = [
    "RNG",
    "beta",
    "exponential",
    "gamma",
    "get_state",
    "multinomial",
    "normal",
    "permutation",
    "poisson",
    "seed",
    "shuffle",
    "uniform",
]
