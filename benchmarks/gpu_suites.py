"""The GPU's suites: what each measures, and the bar that it is held to."""

from collections.abc import Sequence

from benchmarks import report
from benchmarks.generation.suites import gpu_bert
from benchmarks.gpu import GPU_CASES, QUEUED_CALLS, traffic
from benchmarks.harness import Session

COMPILERS = ["torch.compile", "jax.jit"]
MEMORY_BOUND = {"tiny", "bias_gelu", "add_layernorm", "masked_softmax", "adam"}
"""One pass over their data suffices, with little arithmetic."""


def _time_one_call(session: Session, suite: str, engines: Sequence[str]) -> report.Times:
    times = session.time_warm_calls(suite, engines, list(GPU_CASES[suite]))
    return {
        name: {engine: time and time / QUEUED_CALLS[suite] for engine, time in row.items()}
        for name, row in times.items()
    }


def gpu_kernels(session: Session) -> None:
    times = _time_one_call(session, "gpu-kernels", [*COMPILERS, "tracejit"])
    report.print_comparison("Kernels on a GPU, end to end", times, "tracejit", COMPILERS, mean=2)


def gpu_large(session: Session) -> None:
    times = _time_one_call(session, "gpu-large", [*COMPILERS, "tracejit"])
    report.print_comparison("Kernels on a GPU, with 256 MB or more", times, "tracejit", COMPILERS, mean=1.1)

    copying = Session(["*"], ["torch"], session.rounds, session.seconds)
    copy_time = _time_one_call(copying, "gpu-copy", ["torch"])["copy"]["torch"]
    session.failures += copying.failures
    rows = []
    for name, row in times.items():
        if copy_time and (time := row.get("tracejit")):
            speed = traffic("gpu-large", name) / time
            share = speed / (traffic("gpu-copy", "copy") / copy_time)
            verdict = report.verdict(share >= 0.85) if name in MEMORY_BOUND else ""
            rows.append([name, f"{speed / 1e9:.0f} GB/s", f"{share:.0%}", verdict])
    report.print_table("Their bandwidth", ["case", "tracejit", "of a copy's", "bar: 85% if memory-bound"], rows)


def gpu_cold(session: Session) -> None:
    times = session.time_cold_calls("gpu-kernels", ["torch.compile", "tracejit"], GPU_CASES["gpu-kernels"], 1)
    report.print_comparison("The first two calls on a GPU", times, "tracejit", ["torch.compile"], mean=10)


def gpu_matmul(session: Session) -> None:
    times = _time_one_call(session, "gpu-matmul", ["torch", "tracejit"])
    report.print_comparison("Matmul on a GPU", times, "tracejit", ["torch"], each=0.95)


GPU_SUITES = {
    suite.__name__.replace("_", "-"): suite for suite in (gpu_kernels, gpu_large, gpu_cold, gpu_matmul, gpu_bert)
}
