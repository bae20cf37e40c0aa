"""The command line of `./dev bench`."""

import argparse
import os
import sys

from benchmarks import report
from benchmarks.engines import ENGINES
from benchmarks.gpu_suites import GPU_SUITES
from benchmarks.harness import Session
from benchmarks.programs import PROGRAM_ENGINES
from benchmarks.suites import SUITES
from benchmarks.worker import set_up_environment


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    engines, suites = list(ENGINES | PROGRAM_ENGINES), SUITES | GPU_SUITES
    parser = argparse.ArgumentParser(prog="./dev bench", description="Times tracejit against its peers.")
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)} (default: all but gpu-*)"
    )
    parser.add_argument("--case", nargs="+", default=["*"], metavar="PATTERN", help="only cases such as '*softmax*'")
    parser.add_argument("--engine", nargs="+", default=engines, choices=engines, help="only these engines")
    parser.add_argument("--threads", type=int, default=cores, help=f"for every engine (default: {cores})")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is named {min(unknown)}")
    if not 1 <= options.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}")

    set_up_environment(options.threads)
    rounds, seconds = (2, 0.03) if options.quick else (5, 0.1)
    session = Session(options.case, options.engine, rounds, seconds)
    report.print_machine()
    for name in options.suites or SUITES:
        suites[name](session)
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
