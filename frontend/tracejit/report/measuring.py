"""Times a graph's kernels, and finds what this machine can do at best."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tracejit import _core
from tracejit._tensor import Tensor
from tracejit.device import numbered

Tracer = Callable[..., _core.Function]
"""`trace`, which itself uses this package."""

_ENOUGH_SECONDS = 5e-3
_LARGEST_SIDE = 8192


class Peaks(NamedTuple):
    operations: float
    """For each second, in a large float32 matmul."""
    bytes: float
    """Read and written for each second, by a pass over more than the caches hold."""


@dataclass
class Kernel:
    number: int
    code: int
    """Launches of the same code share it."""
    ops: str
    lines: list[str]
    operations: float
    bytes: float
    """These two are of one round, and `seconds` is of all."""
    rounds: int = 0
    seconds: float = 0


@dataclass
class Measured:
    facts: dict[str, Any]
    """As `compiler::inspect` gives them."""
    kernels: list[Kernel]
    peaks: Peaks | None
    """None if the kernels were not timed."""
    method: str


def _best_rate(
    trace: Tracer, device: int, work: Callable[[int], float], make: Callable[[Tensor], Callable[[Tensor], Any]]
) -> float:
    """On ever larger squares, until one takes long enough."""
    side = 32
    while True:
        square = Tensor(np.ones((side, side), np.float32), device=numbered(device))
        function = trace(make(square), capture_as_const=True)
        function(square + 0)
        (program,) = _core.programs(function)
        seconds = sum(seconds for _, seconds in program.time())
        if seconds >= _ENOUGH_SECONDS or side == _LARGEST_SIDE:
            return work(side) / seconds
        side *= 2


@functools.cache
def _peaks(trace: Tracer, device: int, threads: int) -> Peaks:
    return Peaks(
        _best_rate(trace, device, lambda side: 2 * side**3, lambda weight: lambda x: x @ weight),
        _best_rate(trace, device, lambda side: 8 * side**2, lambda _: lambda x: x + 1),
    )


def measure(program: _core.Program, trace: Tracer) -> Measured:
    facts = json.loads(program.inspect())
    kernels = [
        Kernel(number, launch["kernel"], launch["ops"], **cost)
        for number, (launch, cost) in enumerate(zip(facts["launches"], facts["costs"], strict=True))
    ]
    data = (
        "the arguments of report()"
        if program.has_contents
        else "zeros, in the shapes of the first call and with its small arrays"
    )
    try:
        if program.has_effects:
            return Measured(facts, kernels, None, "Not timed, as it would repeat the effects of a custom op.")
        for kernel, (rounds, seconds) in zip(kernels, program.time(), strict=True):
            kernel.rounds, kernel.seconds = rounds, seconds
    except Exception as error:
        if program.has_contents:
            raise
        return Measured(facts, kernels, None, f"Not timed, as it fails on zeros: {error}. Give report() arguments.")
    finally:
        program.drop_contents()
    peaks = _peaks(trace, program.device, _core.get_num_threads())
    return Measured(facts, kernels, peaks, f"Median times on {data}.")
