"""The suites of training: what each measures, and the bar that it is held to."""

import contextlib
import sys

import numpy as np

from benchmarks import report
from benchmarks.harness import Session
from benchmarks.training import probes
from benchmarks.training.networks import NETWORKS
from benchmarks.worker import FRUGAL_MALLOC, Worker

_LOSS_TOLERANCE = 1e-3  # A missing update changes the second loss by far more.


def _time_steps(session: Session, name: str) -> dict[str, float | None]:
    """An engine is timed only if its first losses are those of the first engine: PyTorch, unless that is left out."""
    engines = [engine for engine in probes.TRAINING_ENGINES if engine in session.engines]
    ready, expected = {}, None
    with contextlib.ExitStack() as stack:
        for engine in engines:
            worker = stack.enter_context(Worker())
            if not (losses := session.attempt(f"{engine} on {name}", worker, probes.prepare, engine, name)):
                continue
            expected = expected or losses[0]
            if np.allclose(losses, expected, rtol=_LOSS_TOLERANCE, atol=0):
                ready[engine] = worker
            else:
                session.failures += 1
                print(f"FAILED: {engine} on {name}: the losses are {losses}, not {expected}", file=sys.stderr)
        return dict.fromkeys(engines) | session.alternate(ready)


def train_speed(session: Session) -> None:
    times = {name: _time_steps(session, name) for name in session.select(NETWORKS)}
    report.print_comparison("A training step, float32", times, "tracejit", ["torch", "torch.compile"], each=1, mean=1.5)


def train_memory(session: Session) -> None:
    rows = []
    for name in session.select(NETWORKS):
        theirs, ours = (
            session.in_new_process(f"{engine} on {name}", probes.measure_step_memory, engine, name, **FRUGAL_MALLOC)
            if engine in session.engines
            else None
            for engine in ("torch", "tracejit")
        )
        rows.append([name, *(f"{size / 2**20:.1f} MB" if size else "-" for size in (theirs, ours))])
        rows[-1] += report.share(ours, theirs, 1)
    header = ["case", "torch", "tracejit", "of torch", "bar: under 1x"]
    report.print_table("Peak memory that a training step adds", header, rows)


TRAINING_SUITES = {"train-speed": train_speed, "train-memory": train_memory}
