"""The measurements of training, each of which runs inside a worker."""

import ctypes
import gc
import pkgutil
from pathlib import Path

from benchmarks import probes
from benchmarks.training.networks import NETWORKS, Step

TRAINING_ENGINES = {
    "torch": "with_torch:steps",
    "torch.compile": "with_torch:compiled_steps",
    "jax.jit": "with_jax:steps",
    "tracejit": "with_tracejit:steps",
}
_CHECKED_STEPS = 3


def _steps(engine: str, name: str) -> list[Step]:
    steps: list[Step] = pkgutil.resolve_name(f"benchmarks.training.{TRAINING_ENGINES[engine]}")(NETWORKS[name])
    return steps


def prepare(engine: str, name: str) -> list[list[float]]:
    """Makes the engine's fastest way to take a step the one that is timed. Gives the first losses of each way."""
    steps = _steps(engine, name)
    losses = [[float(step()) for _ in range(_CHECKED_STEPS)] for step in steps]
    probes.prepare_fastest(steps, lambda loss: None)
    return losses


def measure_step_memory(engine: str, name: str) -> int:
    """Needs a new process. The most bytes that a warm step adds to those of the libraries, the weights, the optimizer's
    state and the batches; the least of the engine's ways."""
    return min(_growth_in(engine, step) for step in _steps(engine, name))


def _growth_in(engine: str, step: Step) -> int:
    for _ in range(_CHECKED_STEPS):
        step()
    gc.collect()
    if engine == "tracejit":  # Or the step would find its temporaries in the pool, and seem to need none.
        pkgutil.resolve_name("tracejit._core:trim_pools")()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
    before = probes.resident_bytes("VmRSS")
    step()
    return probes.resident_bytes("VmHWM") - before
