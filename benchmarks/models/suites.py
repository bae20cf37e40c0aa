"""The suites of whole models: what each measures, and the bar that it is held to."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.harness import Session
from benchmarks.models import probes
from benchmarks.models.engines import MODEL_ENGINES
from benchmarks.models.files import DYNAMIC, LENGTHS, Files
from benchmarks.models.networks import NETWORKS
from benchmarks.models.peak import measure_peak
from benchmarks.worker import FRUGAL_MALLOC, Worker

PEERS = ["onnxruntime", "openvino", "torch", "torch.compile"]


def exported(session: Session, names: Iterable[str], files: Callable[[str], Any] = Files) -> list[str]:
    """The chosen models, once their files are there."""
    names = session.select(names)
    if missing := [name for name in names if not files(name).is_complete]:
        print(f"Exporting {', '.join(missing)}", file=sys.stderr)
        with Worker() as worker:
            for name in missing:
                session.attempt(f"exporting {name}", worker, files(name).make)
    return [name for name in names if files(name).is_complete]


@contextlib.contextmanager
def _dumped(session: Session, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.tj")
        if "tracejit" in session.engines:
            session.in_new_process(f"dumping {name}", probes.dump, name, path)
        yield path


def model_speed(session: Session) -> None:
    if not (names := exported(session, NETWORKS)):
        return
    peak = measure_peak()
    times = session.time_warm_calls("models", list(MODEL_ENGINES), names)
    peak = max(peak, measure_peak())
    report.print_comparison("Models, float32, batch 1", times, "tracejit", PEERS, each=1.05, mean=1.4)
    flops = {name: Files(name).flops for name in names}
    rows = [
        [
            name,
            f"{flops[name] / 1e9:.3g}",
            *(f"{flops[name] / time / peak:.0%}" if time else "-" for time in row.values()),
        ]
        for name, row in times.items()
    ]
    report.print_table(f"Share of the peak of {peak / 1e9:.0f} GFLOP/s", ["case", "GFLOP", *times[names[0]]], rows)


def _time_start(session: Session, engine: str, name: str, dumped: Path) -> tuple[float, float] | tuple[None, None]:
    if engine.removesuffix(".file") not in session.engines:
        return None, None
    samples = []
    for _ in range(1 if engine == "torch.compile" else min(session.rounds, 3)):  # It takes most of a minute.
        with tempfile.TemporaryDirectory() as empty:
            probe = probes.time_start, engine, name, dumped
            if not (sample := session.in_new_process(f"{engine} on {name}", *probe, TORCHINDUCTOR_CACHE_DIR=empty)):
                return None, None
        samples.append(sample)
    return min(load for load, _ in samples), min(total for _, total in samples)


def _time_opening(session: Session, name: str, dumped: Path) -> float | None:
    rounds = range(min(session.rounds, 3) if "tracejit" in session.engines else 0)
    samples = [session.in_new_process(f"opening {name}", probes.time_opening_in_c, dumped) for _ in rounds]
    return min(filter(None, samples), default=None)


def model_start(session: Session) -> None:
    from_onnx, from_file, opening = [], [], []
    for name in exported(session, ["resnet50", "bert_128"]):
        with _dumped(session, name) as dumped:
            engines = ("torch.compile", "onnxruntime", "tracejit", "tracejit.file")
            (_, inductor), (load, first), (_, ours), (_, loaded) = (
                _time_start(session, engine, name, dumped) for engine in engines
            )
            opened = _time_opening(session, name, dumped)
        times = map(report.duration, (inductor, load, ours))
        from_onnx.append([name, *times, *report.share(ours, inductor, 0.2), *report.share(ours, load, 5)])
        from_file.append([name, report.duration(first), report.duration(loaded), *report.share(loaded, first, 1)])
        ratio = [f"{load / opened:.0f}x", report.verdict(load / opened >= 20)] if load and opened else ["-", "-"]
        opening.append([name, report.duration(load), report.duration(opened), *ratio])
    header = ["case", "torch.compile", "onnxruntime's load", "tracejit"]
    header += ["of torch.compile", "bar: under 0.2x", "of the load", "bar: under 5x"]
    report.print_table("From an ONNX file to the first result, with an empty cache", header, from_onnx)
    header = ["case", "onnxruntime", "tracejit", "of onnxruntime", "bar: under 1x"]
    report.print_table("From a dumped file to the first result", header, from_file)
    header = ["case", "onnxruntime's session", "tracejit", "sooner", "bar: 20x"]
    report.print_table("Opening a dumped file and making a context, in C", header, opening)


def model_lengths(session: Session) -> None:
    if "tracejit" not in session.engines or not exported(session, [DYNAMIC]):
        return
    rows = []
    with Worker() as static, Worker() as dynamic:
        for length in LENGTHS:
            is_ready = session.attempt(f"static length {length}", static, probes.prepare_length, False, length)
            compiles = session.attempt(f"dynamic length {length}", dynamic, probes.prepare_length, True, length)
            if is_ready and compiles:
                fixed, free = session.alternate({"static": static, "dynamic": dynamic}).values()
                cells = [report.duration(fixed), report.duration(free), f"{free / fixed:.2f}x", str(compiles)]
                rows.append([str(length), *cells, report.verdict(compiles == 1 and free <= 1.1 * fixed)])
    header = ["length", "static", "dynamic", "of static", "compiles", "bar: 1.1x, one compile"]
    report.print_table("BERT-base with a dynamic length", header, rows)


def model_memory(session: Session) -> None:
    rows = []
    for name in exported(session, NETWORKS):
        with _dumped(session, name) as dumped:
            theirs, ours = (
                session.in_new_process(
                    f"{engine} on {name}", probes.measure_peak_memory, engine, name, dumped, **FRUGAL_MALLOC
                )
                if engine.removesuffix(".file") in session.engines
                else None
                for engine in ("onnxruntime", "tracejit.file")
            )
        sizes = [f"{size / 2**20:.0f} MB" if size else "-" for size in (theirs, ours)]
        rows.append([name, *sizes, *report.share(ours, theirs, 1)])
    header = ["case", "onnxruntime", "tracejit", "of onnxruntime", "bar: under 1x"]
    report.print_table("Peak memory of a process that runs a model from its file", header, rows)


MODEL_SUITES = {
    suite.__name__.replace("_", "-"): suite for suite in (model_speed, model_start, model_lengths, model_memory)
}
