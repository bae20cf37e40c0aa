"""The console entry points, which hand over to the programs inside the package."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _run(name: str) -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def tj_inspect() -> NoReturn:
    _run("tj-inspect")


def tj_opt() -> NoReturn:
    _run("tj-opt")


def tj_run() -> NoReturn:
    _run("tj-run")
