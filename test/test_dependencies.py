"""Dependencies point one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INCLUDE = re.compile(r'^#include ["<](.+)[">]', re.MULTILINE)

LLVM = ["llvm", "mlir"]
PYTHON = ["Python.h", "numpy", "pybind11"]
RUNTIME_API = ["tracejit"]
# The folders and files that each part may include, besides its own.
MAY_USE = {
    "ops": [],
    "runtime": RUNTIME_API,
    "dialects": ["ops", *LLVM],
    "passes": ["ops", "dialects", "runtime/format/ProductPhase.h", *LLVM],
    "compiler": ["ops", "dialects", "passes", "runtime/format", *RUNTIME_API, *LLVM],
    "frontend/core": ["ops", "compiler/Compiler.h", "compiler/Interruptible.h", *RUNTIME_API],
    "frontend/guards": PYTHON,
    "frontend/python": ["ops", "frontend/core", "frontend/guards/Guards.h", *RUNTIME_API, *PYTHON],
    "tools/tj-opt": ["compiler/Compiler.h"],
    "tools/tj-run": ["tools/Text.h", *RUNTIME_API],
    "tools/tj-inspect": ["tools/Text.h", "runtime", *RUNTIME_API],
}
RESTRICTED = [*(part.partition("/")[0] for part in MAY_USE), "test", *RUNTIME_API, *LLVM, *PYTHON]


def includes_in(part):
    files = [path for path in (ROOT / part).rglob("*") if path.suffix in (".h", ".hpp", ".cpp")]
    assert files
    return [(path.relative_to(ROOT), Path(name)) for path in files for name in INCLUDE.findall(path.read_text())]


def is_in(path, places):
    return any(map(path.is_relative_to, places))


def assert_no_cycle(edges):
    sorter = graphlib.TopologicalSorter()
    for user, used in edges:
        if user != used:
            sorter.add(str(user), str(used))
    sorter.prepare()


@pytest.mark.parametrize("part", MAY_USE)
def test_a_part_includes_only_what_it_may_use(part):
    allowed = [part, *MAY_USE[part]]
    assert not [pair for pair in includes_in(part) if is_in(pair[1], RESTRICTED) and not is_in(pair[1], allowed)]


@pytest.mark.parametrize("part", ["dialects", "passes", "runtime", "frontend"])
def test_folders_form_no_cycle(part):
    assert_no_cycle((file.parent, header.parent) for file, header in includes_in(part))


def imports_in(node):
    """Those that run, at once or in a function. Names that only annotations need do not count."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports_in(child)


def test_python_modules_form_no_cycle():
    files = {
        ".".join(path.relative_to(ROOT / "frontend").with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "frontend/tracejit").rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    edges = [
        (user, name if name in files else name.rpartition(".")[0])
        for user, path in files.items()
        for name in imports_in(ast.parse(path.read_text()))
        if path.suffix == ".py" and name.startswith("tracejit.")
    ]
    assert edges
    assert_no_cycle(edges)
