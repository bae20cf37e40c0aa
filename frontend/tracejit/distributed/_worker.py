"""What each of the launcher's processes runs, and how objects get there and back."""

from __future__ import annotations

import marshal
import os
import pickle
import sys
import traceback
from pathlib import Path
from types import CodeType
from typing import Any

from tracejit._groups import get_rank
from tracejit.distributed.group import init_process_group
from tracejit.jit import trace

try:
    import cloudpickle
except ImportError as error:
    raise ImportError("launcher needs cloudpickle: pip install 'tracejit[distributed]'") from error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle may drop the file's name, which errors need.
            return marshal.loads, (marshal.dumps(value),)
        # The other side has another `__main__`, so a traced function cannot go there by its name.
        if isinstance(value, trace) and value.__module__ == "__main__":
            return value._by_value()
        return super().reducer_override(value)


def write_pickle(path: Path, value: object) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        _Pickler(file).dump(value)
    partial.replace(path)


def main(folder: str) -> None:
    rank = os.environ["OMPI_COMM_WORLD_RANK"]
    try:
        get_rank()  # Once a rank has joined, mpirun takes its early exit for a failure.
        setup, function, args, kwargs = pickle.loads(Path(folder, "task").read_bytes())
        init_process_group(**setup)
        write_pickle(Path(folder, f"result-{rank}"), function(*args, **kwargs))
    except BaseException:
        Path(folder, f"error-{rank}").write_text(traceback.format_exc(), "utf-8", "backslashreplace")
        sys.stdout.flush()
        os._exit(1)  # Other threads could delay an ordinary exit for ever.
