"""The command line of `./dev bench`."""

import argparse
import os
import sys

from benchmarks import report
from benchmarks.engines import ENGINES
from benchmarks.generation.suites import GENERATION_ENGINES, GENERATION_SUITES
from benchmarks.gpu_suites import GPU_SUITES
from benchmarks.harness import Session
from benchmarks.models.engines import MODEL_ENGINES
from benchmarks.models.suites import MODEL_SUITES
from benchmarks.programs import PROGRAM_ENGINES
from benchmarks.quantized.suites import QUANTIZED_SUITES
from benchmarks.suites import SUITES
from benchmarks.training.suites import TRAINING_SUITES
from benchmarks.worker import set_up_environment


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    engines, suites = (
        list(dict.fromkeys([*ENGINES, *PROGRAM_ENGINES, *MODEL_ENGINES, *GENERATION_ENGINES])),
        SUITES | MODEL_SUITES | QUANTIZED_SUITES | TRAINING_SUITES | GENERATION_SUITES | GPU_SUITES,
    )
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times tracejit against its peers.",
        epilog="Example: ./dev bench kernels --case '*softmax*' --quick",
    )
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(suites)}, models (model-*), training (train-*) or generation (generate-*, encode-*); "
        "default: all but gpu-*",
    )
    parser.add_argument("--case", nargs="+", default=["*"], metavar="PATTERN", help="only cases such as '*softmax*'")
    parser.add_argument("--engine", nargs="+", default=engines, choices=engines, help="only these engines")
    parser.add_argument("--threads", type=int, default=cores, help=f"for every engine (default: {cores})")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    options = parser.parse_args()
    families = {"models": MODEL_SUITES, "training": TRAINING_SUITES, "generation": GENERATION_SUITES}
    chosen = [each for name in options.suites for each in families.get(name, [name])]
    if unknown := set(chosen) - set(suites):
        parser.error(f"no suite is named {min(unknown)}")
    if not 1 <= options.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}")

    set_up_environment(options.threads)
    rounds, seconds = (2, 0.03) if options.quick else (5, 0.1)
    session = Session(options.case, options.engine, rounds, seconds)
    report.print_machine()
    for name in chosen or SUITES | MODEL_SUITES | QUANTIZED_SUITES | TRAINING_SUITES | GENERATION_SUITES:
        suites[name](session)
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
