"""How costs grow: that of compiling with random programs whose values are shared among later ops, and that of a call
with its data."""

import functools
import random
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import workloads
from benchmarks.probes import resident_bytes
from benchmarks.workloads import Array, Formula

# All keep values within [-1, 1], and none magnifies an error, so a long program can still be checked.
_STEPS: list[tuple[int, Callable[[Array, Array], Array]]] = [
    (2, lambda a, b: (a + b) * 0.5),
    (2, lambda a, b: (a - b) * 0.5),
    (3, lambda a, b: a * b * 0.5 + 0.25),
    (1, lambda a, b: np.maximum(a, b)),
    (1, lambda a, b: np.minimum(a, b)),
    (3, lambda a, b: np.tanh(np.minimum(a, -b))),
]
_STEPS_ACROSS_ELEMENTS: list[tuple[int, Callable[[Array, Array], Array]]] = [
    (2, lambda a, b: np.minimum(a, b.max(axis=1, keepdims=True))),
    (3, lambda a, b: (a - b.mean(axis=0)) * 0.5),
    (1, lambda a, b: np.maximum(a, b[::-1])),
]


@dataclass(frozen=True)
class Graph:
    reach: int | None
    """How far back an operand may lie."""
    crosses_elements: bool = False


GRAPHS = {"recent": Graph(8), "any": Graph(None), "recent, with reductions": Graph(30, crosses_elements=True)}


def make_inputs(name: str) -> list[Array]:
    return list(np.random.default_rng(len(name)).uniform(-1, 1, (4, 16, 64)))


def random_program(name: str, count: int) -> Callable[..., Array]:
    """Values that nothing else uses are summed into the result, so that no op is dead."""
    graph = GRAPHS[name]

    def program(*inputs: Array) -> Array:
        chooser, values, ops = random.Random(0), list(inputs), 0
        unused: set[int] = set()
        while ops + len(unused) < count:
            cost, step = chooser.choice(_STEPS + _STEPS_ACROSS_ELEMENTS * graph.crosses_elements)
            first, second = chooser.sample(range(len(values))[-(graph.reach or len(values)) :], 2)
            unused -= {first, second}
            unused.add(len(values))
            values.append(step(values[first], values[second]))
            ops += cost
        return sum((values[place] for place in sorted(unused)), inputs[0])

    return program


def measure_compile(name: str, count: int) -> tuple[float, float]:
    """Needs a new process. The seconds that a first call takes, and the bytes that it adds to the peak of memory."""
    import tracejit as tj

    program, inputs = random_program(name, count), make_inputs(name)
    tj.trace(random_program(name, 20))(*inputs)  # Pages of the compiler's own code should not count.
    peak, start = resident_bytes("VmHWM"), time.perf_counter()
    result = tj.trace(program, symbolic=True)(*inputs)
    seconds, growth = time.perf_counter() - start, resident_bytes("VmHWM") - peak
    np.testing.assert_allclose(result, program(*inputs), rtol=1e-9, atol=1e-9)
    return seconds, growth


TABLES: dict[str, Formula] = {
    "bias_gelu": lambda xp, x: workloads.bias_gelu(xp, x, x[0]),
    "add_layernorm": lambda xp, x: workloads.add_layernorm(xp, x, x[::-1], x[0], x[1]),
    "stencil": workloads.stencil,
    "standardize": workloads.standardize,
    "covariance": lambda xp, x: x.T @ x,
    "running_sums": lambda xp, x: xp.cumsum(x, axis=0),
    "sorted_rows": lambda xp, x: xp.sort(x),
}
"""Functions of a table with 256 columns."""


def measure_call(name: str, megabytes: int) -> tuple[float, float]:
    """Needs a new process. The seconds of a warm call, and the peak of memory that its data and its calls add."""
    import tracejit as tj

    function, sample = TABLES[name], workloads.normal(1024, 256)
    np.testing.assert_allclose(tj.trace(function)(np, sample), function(np, sample), rtol=1e-3, atol=1e-3)
    peak, call = resident_bytes("VmHWM"), functools.partial(tj.trace(function), np, np.tile(sample, (megabytes, 1)))
    return min(timeit.repeat(call, number=1, repeat=10)), resident_bytes("VmHWM") - peak
