"""One run of the benchmarks: its engines take turns, each in a process of its own."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import TypeVar, cast

from benchmarks import probes, report
from benchmarks.cases import CASES
from benchmarks.worker import Worker

T = TypeVar("T")


@dataclass
class Session:
    case_patterns: list[str]
    engines: list[str]
    rounds: int
    seconds: float
    failures: int = 0

    def select(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if any(fnmatch(name, pattern) for pattern in self.case_patterns)]

    def attempt(self, label: str, worker: Worker, function: Callable[..., T], *arguments: object) -> T | None:
        """A failure, such as a wrong result, is reported and leaves a gap in the table."""
        try:
            return worker.run(function, *arguments)
        except Exception as error:
            self.failures += 1
            print(f"FAILED: {label}: {type(error).__name__}: {error}", file=sys.stderr)
            return None

    def time_warm_calls(self, suite: str, engines: Sequence[str], names: Sequence[str] | None = None) -> report.Times:
        """The time of a call, by case and engine: the least over alternating rounds of each round's median."""
        names = self.select(names or CASES[suite])
        engines = [engine for engine in engines if engine in self.engines and names]
        with contextlib.ExitStack() as stack:
            workers = {engine: stack.enter_context(Worker()) for engine in engines}
            return {name: self._time_case(workers, suite, name) for name in names}

    def _time_case(self, workers: Mapping[str, Worker], suite: str, name: str) -> dict[str, float | None]:
        ready = {
            engine: worker
            for engine, worker in workers.items()
            if self.attempt(f"{engine} on {name}", worker, probes.prepare, engine, suite, name)
        }
        return dict.fromkeys(workers) | self.alternate(ready)

    def alternate(self, workers: Mapping[str, Worker]) -> dict[str, float]:
        rounds = [
            {engine: worker.run(probes.time_prepared, self.seconds) for engine, worker in workers.items()}
            for _ in range(self.rounds)
        ]
        return {engine: min(times[engine] for times in rounds) for engine in workers}

    def time_cold_calls(self, suite: str, engines: Sequence[str], names: Iterable[str], rounds: int) -> report.Times:
        """The time of the first two calls in a new process, by case and engine: the least over alternating rounds."""
        engines = [engine for engine in engines if engine in self.engines]
        times: report.Times = {}
        for name in self.select(names):
            samples: dict[str, list[float | None]] = {engine: [] for engine in engines}
            for engine in engines * rounds:
                with tempfile.TemporaryDirectory() as empty:
                    probe = probes.time_first_two_calls, engine, suite, name
                    caches = {"TORCHINDUCTOR_CACHE_DIR": empty, "TRITON_CACHE_DIR": empty, "CUDA_CACHE_PATH": empty}
                    samples[engine].append(self.in_new_process(f"{engine} on {name}", *probe, **caches))
            times[name] = {
                engine: None if None in each else min(cast("list[float]", each)) for engine, each in samples.items()
            }
        return times

    def in_new_process(
        self, label: str, function: Callable[..., T], /, *arguments: object, **environment: str
    ) -> T | None:
        with Worker(**environment) as worker:
            return self.attempt(label, worker, function, *arguments)
