"""Prints results as Markdown tables."""

import os
import platform
import statistics
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

Times = dict[str, dict[str, float | None]]  # Seconds by case, then engine. A failure is None.


def print_machine() -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    vectors = next((name for name in ("avx512f", "avx2") if name in facts.get("flags", "").split()), "sse2")
    print(f"{facts.get('model name', platform.machine())} ({vectors}), {len(os.sched_getaffinity(0))} threads")
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    names = ("numpy", "torch", "jax", "onnxruntime", "openvino", "numba")
    peers = [f"{name} {installed[name]}" for name in names if name in installed]
    print(", ".join([f"Python {platform.python_version()}", *peers]))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def size(count: float) -> str:
    return f"{count:.0f} B" if count < 10_000 else f"{count / 1024:.0f} KB"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def share(ours: float | None, theirs: float | None, bar: float) -> list[str]:
    """Two cells: the ratio, and whether it is under the bar."""
    return [f"{ours / theirs:.2f}x", verdict(ours / theirs < bar)] if ours and theirs else ["-", "-"]


def ahead(ours: float | None, theirs: float | None, bar: float | None) -> list[str]:
    """Two cells: how many times faster ours is, and whether that reaches the bar, if there is one."""
    if not ours or not theirs:
        return ["-", "-"]
    return [f"{theirs / ours:.2f}x", verdict(theirs / ours >= bar) if bar else ""]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is aligned left, and the others right."""
    if not rows:
        return
    widths = [max(len(row[column]) for row in [header, *rows]) for column in range(len(header))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print(f"\n### {title}\n")
    for first, *others in [header, rule, *rows]:
        cells = [first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_comparison(
    title: str, times: Times, ours: str, rivals: Sequence[str], each: float | None = None, mean: float | None = None
) -> None:
    """`times` is by case, then engine. `each` and `mean` are bars for the speed-up over the fastest rival."""
    engines = list(next(iter(times.values()), ()))
    speedups, rows = [], []
    for name, row in times.items():
        best = min((time for engine in rivals if (time := row.get(engine))), default=None)
        rows.append([name, *(duration(row[engine]) for engine in engines), *ahead(row.get(ours), best, each)])
        if best and (our_time := row.get(ours)):
            speedups.append(best / our_time)
    if mean and len(speedups) == len(times) > 1:
        overall = statistics.geometric_mean(speedups)
        rows.append(["geometric mean", *[""] * len(engines), f"{overall:.2f}x", verdict(overall >= mean)])
    bars = [f"{bar}x {where}" for bar, where in ((each, "each"), (mean, "mean")) if bar]
    against = rivals[0] if len(rivals) == 1 else "best peer"
    print_table(title, ["case", *engines, f"vs {against}", f"bar: {', '.join(bars)}"], rows)
