"""What `help()` and type checkers see of the package."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import tracejit
from tracejit import _core

PACKAGE = Path(tracejit.__file__).parent
# Those that no `__all__` leads to.
OTHER_MODULES = "logger module.init onnx summary utils.comp_graph_tools".split()


def public_things(module):
    """Each function, class, method and property that `__all__` names or leads to, with its path."""
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(value):
            yield path, value.__doc__
            yield from public_things(value)
        elif callable(value):
            yield path, value.__doc__
        if inspect.isclass(value):
            for base in (base for base in value.__mro__ if base.__module__.startswith("tracejit")):
                for key, member in vars(base).items():
                    if (
                        not key.startswith("_")
                        and hasattr(member, "__get__")
                        and not inspect.ismemberdescriptor(member)
                    ):
                        yield f"{path}.{key}", inspect.getdoc(getattr(value, key))  # An override inherits its text.


def test_everything_public_has_a_docstring():
    modules = [tracejit, *(importlib.import_module(f"tracejit.{name}") for name in OTHER_MODULES)]
    docstrings = dict(thing for module in modules for thing in public_things(module))
    assert {"tracejit.functional.loss.l1_loss", "tracejit.module.Linear.train", "tracejit.Tensor.ndim"} <= set(
        docstrings
    )
    assert [path for path, text in docstrings.items() if not text] == []


def declared(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            yield from ((target.id, node) for target in getattr(node, "targets", None) or [node.target])


def differences(stubs, real, path):
    """In names, and in the number of parameters where pybind11 tells it, which mypy's stubtest cannot read."""
    yield from (f"{path}.{name} has no stub" for name in vars(real) if name[0] != "_" and name not in stubs)
    for name, node in stubs.items():
        if re.match("_[A-Z]", name):  # A helper of the stub's own.
            continue
        if not hasattr(real, name):
            yield f"{path}.{name} does not exist"
        elif isinstance(node, ast.ClassDef):
            bases = [stubs[base.id] for base in node.bases if base.id in stubs]
            members = dict(member for each in [*bases, node] for member in declared(each.body))
            yield from differences(members, getattr(real, name), f"{path}.{name}")
        elif isinstance(node, ast.FunctionDef):
            found = re.match(rf"{name}\((.*)\) ->", getattr(real, name).__doc__ or "")
            if found and len(re.findall(r"(?<![\w*])\w+: ", found[1])) != len(node.args.posonlyargs + node.args.args):
                yield f"{path}.{name} takes ({found[1]})"


def test_the_extension_s_stub_ships_and_matches_it():
    assert (PACKAGE / "py.typed").exists()
    stubs = dict(declared(ast.parse((PACKAGE / "_core.pyi").read_text()).body))
    assert list(differences(stubs, _core, "_core")) == []
    stubs["slide"].args.args.pop()
    stubs["missing"] = stubs.pop("gather")
    assert [text.split()[0] for text in differences(stubs, _core, "")] == [".gather", ".slide", ".missing"]


TYPED_PROGRAM = """
from typing import assert_type
import tracejit as tj

@tj.trace
def bare(x: int) -> str: return ""

@tj.trace(symbolic=True)
def with_options(x: int) -> bytes: return b""

class Model:
    @tj.trace
    def method(self, x: int) -> float: return 0

assert_type((bare(1), with_options(x=1), Model().method(1)), tuple[str, bytes, float])
with_options("1")  # type: ignore[arg-type]
tj.trace(symbolik=True)  # type: ignore[call-overload]
"""


def test_a_traced_function_keeps_its_types(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "-c", TYPED_PROGRAM]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
