"""Loads, runs, refits and saves graph files."""

from __future__ import annotations

import functools
import operator
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tracejit import _core
from tracejit._atomic import write_atomically
from tracejit._dlpack import is_foreign, view_of
from tracejit.jit.options import Dim, dim_of

File = str | os.PathLike[str] | BinaryIO

_MAGIC = b"\x89TJG\r\n\x1a\n"
_HEADER = struct.Struct("<8s8xQ")
_WHOLE_HEADER = struct.Struct("<16xQ32xQ")  # The size, and a checksum that covers those of all the other parts.
_LARGEST_READ = 1 << 26  # A damaged header may state any size.


class Port(NamedTuple):
    """An input or an output of a graph. A dynamic size is given as text."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Outputs(tuple[Any, ...]):
    """A graph's results, which also answer to their names, as keys or as attributes."""

    names: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"the outputs are {list(self.names)}, not {key!r}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        if name not in self.names:
            raise AttributeError(f"the outputs are {list(self.names)}, not {name!r}")
        return self[name]


@functools.lru_cache
def outputs_class(names: tuple[str, ...]) -> type[Outputs]:
    # An output called "index" or "count" must win over the tuple's method.
    shadowed = {name: property(operator.itemgetter(name)) for name in names if hasattr(tuple, name)}
    return type("Outputs", (Outputs,), {"names": names, **shadowed})


def _as_array(value: Any, dtype: np.dtype[Any]) -> Any:
    """Only numbers and lists take the dtype."""
    if isinstance(value, _core.TensorBase):
        return value
    if is_foreign(value):
        return view_of(value)
    if isinstance(value, list | tuple) or type(value) in (bool, int, float):
        return np.array(value, dtype)
    return np.require(value, requirements=["A", "E"])


class Graph:
    """A loaded graph file. Call it with its inputs, by position or by name."""

    def __init__(self, executable: _core.Executable) -> None:
        self._executable = executable
        self._written = [place for place, port in enumerate(executable.inputs) if port[3]]
        self.inputs = [Port(*port[:3]) for port in executable.inputs]
        self.outputs = [Port(*port[:3]) for port in executable.outputs]
        self._results = outputs_class(tuple(port.name for port in self.outputs))

    @property
    def target(self) -> str:
        """Which of the file's code runs."""
        return self._executable.target

    @property
    def profiles(self) -> list[dict[str, Dim]]:
        """A call takes the first whose ranges hold its sizes."""
        return [{axis[0]: dim_of(*axis) for axis in profile} for profile in self._executable.profiles]

    @property
    def weights(self) -> list[Port]:
        """Those that `refit` can replace."""
        return [Port(*port[:3]) for port in self._executable.weights if port[0]]

    @property
    def provenance(self) -> Any:
        """What `dump` was given as that."""
        return self._listed("provenance")

    def refit(self, weights: Mapping[str, Any], *, strict: bool = True) -> None:
        """Replaces weights by name with copies of these arrays: all of them, or on an error none. Nothing is compiled.
        Without `strict`, names that the graph lacks are left out."""
        if not isinstance(weights, Mapping):
            raise TypeError(f"refit takes a mapping from names to arrays, not {type(weights).__name__}")
        if not self._executable.is_refittable:
            raise ValueError("the graph keeps only folded and packed weights: dump it with refittable=True")
        dtypes, aliases = {port.name: port.dtype for port in self.weights}, self._listed("aliases") or {}
        arrays: dict[str, Any] = {}
        for given, value in weights.items():
            if (name := aliases.get(given, given)) in dtypes:
                array = _as_array(value, dtypes[name])
                if name in arrays and np.asarray(arrays[name]).tobytes() != np.asarray(array).tobytes():
                    raise ValueError(f"{given!r} is tied to another weight, which is given a different value")
                arrays[name] = array
            elif strict:
                raise ValueError(f"the graph has no weight named {given!r}: see its `weights`, or pass strict=False")
        if weights and not arrays:
            raise ValueError("the graph has none of these weights: see its `weights`")
        self._executable = self._executable.refit(list(arrays), tuple(arrays.values()))

    def save(self, file: File) -> None:
        """Writes the graph with its present weights, and the code of all its targets."""
        write(self._executable, file)

    def _listed(self, key: str) -> Any:
        import json

        return json.loads(self._executable.listing or "{}").get(key)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        names = [port.name for port in self.inputs]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise TypeError(f"the graph takes {names}, but got {len(args)} by position and {list(kwargs)} by name")
        return (*args, *(kwargs[name] for name in names[len(args) :]))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives one result or a tuple: Tensors if an input is one or is on a GPU, else ndarrays."""
        if kwargs or len(args) != len(self.inputs):
            args = self._bind(args, kwargs)
        for place in self._written:
            if not (isinstance(args[place], np.ndarray) and args[place].flags.writeable):
                raise TypeError(f"the graph changes {self.inputs[place].name!r}, which must be a writable ndarray")
        results = self._executable.run(args, self._to_array)
        return results[0] if len(results) == 1 else self._results(results)

    def run_test_cases(self) -> int:
        """Runs those that `dump(input_data=...)` kept, and gives their number. A wrong result is an AssertionError."""
        from tracejit.jit.cases import check_cases

        tests = self._listed("tests")
        if tests is None:
            raise ValueError("the graph file holds no test cases: dump it with input_data")
        return check_cases(self, tests)

    def _to_array(self, place: int, value: Any) -> Any:
        return _as_array(value, self.inputs[place].dtype)

    def __repr__(self) -> str:
        def show(ports: list[Port]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}[{', '.join(map(str, port.shape))}]" for port in ports)

        return f"Graph({show(self.inputs)}) -> ({show(self.outputs)})"


def _first_size(head: bytes) -> int:
    """The size that a graph file's header states, or -1 for other bytes."""
    return int(_HEADER.unpack(head)[1]) if len(head) == _HEADER.size and head.startswith(_MAGIC) else -1


def write(executable: _core.Executable, file: File, append: bool = False) -> tuple[int, int]:
    """Gives the graph's size, and a checksum of all of it."""
    if isinstance(file, str | os.PathLike) and not append:
        executable.save(os.fsencode(file))
        return _WHOLE_HEADER.unpack(executable.head(_WHOLE_HEADER.size))
    contents = executable.serialize()
    if isinstance(file, str | os.PathLike):
        write_atomically(file, (Path(file).read_bytes() if os.path.isfile(file) else b"") + contents)
    else:
        file.write(contents)
    return _WHOLE_HEADER.unpack_from(contents)


def read(file: File, target: str | None = None, verify: bool = False) -> _core.Executable:
    """Of several graphs that `dump(append=True)` wrote, a path gives the first, and an open file the next."""
    if isinstance(file, str | os.PathLike):
        return _core.Executable.open(os.fsencode(file), True, target, verify)
    contents = bytearray(file.read(_HEADER.size))
    size = _first_size(bytes(contents))
    while len(contents) < size and (part := file.read(min(size - len(contents), _LARGEST_READ))):
        contents += part
    return _core.Executable.open(bytes(contents), False, target, verify)


def load(file: File, *, target: str | None = None, verify: bool = False) -> Graph:
    """Loads what `dump` wrote. A graph file holds machine code: trust it as you would a shared library.

    `target` picks some of its code, in place of the best for this machine. `verify` checks the weights' checksums also
    in a file of more than 16 MB."""
    return Graph(read(file, target, verify))
