"""The console entry points, which hand over to the programs inside the package."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _run(name: str) -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def tj_import() -> NoReturn:
    try:
        from tracejit.onnx.command import main
    except ModuleNotFoundError as error:
        sys.exit(f"tj-import: error: it needs the package {error.name}: pip install 'tracejit[onnx]'")
    sys.exit(main())


def tj_inspect() -> NoReturn:
    _run("tj-inspect")


def tj_opt() -> NoReturn:
    _run("tj-opt")


def tj_run() -> NoReturn:
    _run("tj-run")
