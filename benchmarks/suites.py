"""The CPU's suites: what each measures, and the bar that it is held to."""

from collections.abc import Callable, Iterable
from typing import cast

from benchmarks import growth, probes, report
from benchmarks.cases import CASES
from benchmarks.harness import Session
from benchmarks.programs import PROGRAMS
from benchmarks.worker import Worker

PEERS = ["numpy", "torch", "torch.compile", "jax.jit", "onnxruntime"]


def kernels(session: Session) -> None:
    times = session.time_warm_calls("kernels", [*PEERS, "tracejit"])
    report.print_comparison("Kernels", times, "tracejit", PEERS, each=1.1, mean=2.5)


def variants(session: Session) -> None:
    times = session.time_warm_calls("variants", [*PEERS, "tracejit"])
    report.print_comparison("Other formulas and odd sizes", times, "tracejit", PEERS, each=1.1, mean=2.5)


def applications(session: Session) -> None:
    times = session.time_warm_calls("applications", [*PEERS, "tracejit"])
    report.print_comparison("Kernels from applications", times, "tracejit", PEERS, each=1.1, mean=2.5)


def tiny(session: Session) -> None:
    times = session.time_warm_calls("kernels", ["numpy", "tracejit"], ["tiny"])
    report.print_comparison("A warm call on 16 floats", times, "tracejit", ["numpy"], each=3)


def tiny_in_c(session: Session) -> None:
    if session.select(["tiny"]) and "tracejit" in session.engines:
        seconds = session.in_new_process(
            "tiny through C", probes.time_through_c, "tiny", session.rounds * session.seconds
        )
        row = ["tiny", f"{seconds * 1e9:.0f} ns", report.verdict(seconds < 250e-9)] if seconds else ["tiny", "-", "-"]
        report.print_table("A call through C, and freeing its result", ["case", "median", "bar: 250 ns"], [row])


def matmul_constant(session: Session) -> None:
    times = session.time_warm_calls("matmul-constant", [*PEERS, "tracejit"])
    report.print_comparison("Matmul with a constant weight, M x K x N", times, "tracejit", ["onnxruntime"], each=0.95)


def matmul_live(session: Session) -> None:
    times = session.time_warm_calls("matmul-live", [*PEERS, "tracejit"])
    report.print_comparison("Matmul with both operands live, M x K x N", times, "tracejit", PEERS, each=0.9)


def eager(session: Session) -> None:
    times = session.time_warm_calls("eager", ["numpy", "torch", "tracejit.eager"])
    report.print_comparison("An eager op on 16 floats", times, "tracejit.eager", ["torch"], each=1)


def science(session: Session) -> None:
    times = session.time_warm_calls("science", ["numpy", "numba", "jax.jit", "tracejit"], list(PROGRAMS["science"]))
    report.print_comparison("Scientific NumPy programs, as one graph each", times, "tracejit", ["numpy"], mean=3)


def irregular(session: Session) -> None:
    times = session.time_warm_calls("irregular", ["numpy", "tracejit"], list(PROGRAMS["irregular"]))
    report.print_comparison("Sorting, scanning, selecting and scattering", times, "tracejit", ["numpy"], each=1)


def fall_back(session: Session) -> None:
    times = session.time_warm_calls("fall-back", ["numpy", "tracejit"], list(PROGRAMS["fall-back"]))
    report.print_comparison("Programs that must fall back to NumPy", times, "tracejit", ["numpy"], each=0.8)


def _compare_growth(
    session: Session,
    title: str,
    names: Iterable[str],
    measure: Callable[[str, int], tuple[float, float]],
    least: int,
    unit: str,
) -> None:
    rows = []
    for name in session.select(names):
        samples = [
            session.in_new_process(f"{count} {unit}, {name}", measure, name, count)
            for count in (least, 10 * least) * min(session.rounds, 3)
        ]
        if None not in samples:
            small, large = (min(cast("list[tuple[float, float]]", samples[start::2])) for start in (0, 1))
            time, memory = large[0] / small[0], large[1] / small[1]
            cells = [report.duration(small[0]), report.duration(large[0]), f"{time:.1f}x"]
            cells += [f"{small[1] / 2**20:.0f} MB", f"{large[1] / 2**20:.0f} MB", f"{memory:.1f}x"]
            rows.append([name, *cells, report.verdict(max(time, memory) <= 12)])
    sizes = [f"{count:,} {unit}" for count in (least, 10 * least)]
    report.print_table(title, ["case", *sizes, "time", *sizes, "memory", "bar: 12x"], rows)


def scaling(session: Session) -> None:
    from benchmarks.structures import (  # It imports tracejit, which peers' workers do not.
        STRUCTURES,
        measure_first_call,
    )

    _compare_growth(session, "Compiling random graphs", growth.GRAPHS, growth.measure_compile, 1000, "ops")
    _compare_growth(session, "Compiling graphs of one structure", STRUCTURES, measure_first_call, 1000, "ops")
    _compare_growth(session, "Calls on ten times the data", growth.TABLES, growth.measure_call, 100, "MB")


def cold(session: Session) -> None:
    times = session.time_cold_calls("kernels", ["jax.jit", "tracejit"], CASES["kernels"], min(session.rounds, 3))
    report.print_comparison("The first two calls, with an empty cache", times, "tracejit", ["jax.jit"], mean=3)


def record(session: Session) -> None:
    rows = []
    for kind in session.select(["ndarray", "Tensor"]):
        if seconds := session.in_new_process(kind, probes.time_recording, kind, session.seconds * session.rounds):
            rows.append([kind, report.duration(seconds), report.verdict(seconds < 2e-6)])
    report.print_table("Recording an op", ["operands", "time", "bar: under 2 µs"], rows)


def eager_kernels(session: Session) -> None:
    count = session.in_new_process("x[i] * c", probes.count_eager_kernels)
    rows = [] if count is None else [["x[i] * c", str(count), report.verdict(count <= 3)]]
    report.print_table("Kernels compiled over 1,000 values of i and c", ["case", "kernels", "bar: at most 3"], rows)


def memory(session: Session) -> None:
    rows = []
    with Worker(LD_PRELOAD=probes.MALLOC_TRACER) as worker:
        for name in session.select(CASES["kernels"]):
            if used := session.attempt(name, worker, probes.measure_memory, name):
                sizes = [report.size(used[column]) for column in ("inputs", "results", "arena", "allocated")]
                met = used["allocations"] <= used["result count"]
                rows.append([name, *sizes, f"{used['allocations']:.1f}", report.verdict(met)])
    header = ["case", "inputs", "results", "arena", "allocated", "allocations", "bar: one per result"]
    report.print_table("Memory of a warm call", header, rows)


SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        *(kernels, variants, applications, science, fall_back, irregular, tiny, tiny_in_c, cold, scaling, record),
        *(eager, eager_kernels, matmul_constant, matmul_live, memory),
    )
}
