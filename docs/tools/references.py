"""Writes docs/reference from TableGen's records. MLIR's own generator would give each primitive a page of tables."""

import inspect
import json
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
Record = dict[str, Any]


def _llvm_folder() -> Path:
    """That of the build."""
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    return Path(re.findall(r"(?m)^MLIR_DIR:\w+=(.*)", cache)[0]).parents[2]


def _records(source: str, kind: str) -> list[Record]:
    """Those of this class, in the order of the source."""
    llvm = _llvm_folder()
    folders = [f"-I{folder}" for folder in (ROOT, ROOT / "build", llvm / "include")]
    records = json.loads(subprocess.check_output([llvm / "bin/llvm-tblgen", "--dump-json", *folders, ROOT / source]))

    def place(record: Record) -> tuple[str, int]:
        file, line = record["!locs"][0].split(":")
        return file, int(line)

    return sorted((records[name] for name in records["!instanceof"][kind]), key=place)


def _head(title: str, source: str, text: str) -> str:
    return f"# {title}\n\n`./dev docs` writes this page from [`{source}`](../../{source}).\n{text}\n"


def _table(columns: list[str], rows: Iterable[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _op(dialect: str, op: Record) -> str:
    parts = [f"### `{dialect}.{op['opName']}`", op["summary"].rstrip(".") + ".", inspect.cleandoc(op["description"])]
    kinds = {"arguments": "Operands and attributes", "results": "Results", "regions": "Regions"}
    names = {title: ", ".join(f"`{name}`" for _, name in op[kind]["args"]) for kind, title in kinds.items()}
    parts.append(" ".join(f"{title}: {listed}." for title, listed in names.items() if listed))
    return "\n\n".join(filter(None, parts)) + "\n"


def _dialect(name: str, source: str) -> str:
    (dialect,) = (each for each in _records(source, "Dialect") if each["name"] == name)
    introduction = f"{dialect['summary']}. [Architecture](../architecture.md) shows it in use."
    sections = [_head(f"The `{name}` dialect", source, introduction)]
    types = [each for each in _records(source, "AttrOrTypeDef") if each["dialect"]["def"] == dialect["!name"]]
    rows = ([f"`{name}.{each['mnemonic']}`", each["summary"]] for each in types)
    sections += ["## Types and attributes\n", _table(["Name", "Holds"], rows)]
    ops = _records(source, "Op")
    if primitives := [op for op in ops if "Tj_Primitive" in op["!superclasses"]]:
        rows = ([f"`{name}.{op['opName']}`", op["!superclasses"][-1][3:], op["summary"]] for op in primitives)
        note = "Each is a row of [`ops/Primitives.def`](../../ops/Primitives.def). Summaries name the fields of\n"
        note += "[`Attrs`](../../ops/Primitive.h) that an op reads. Elementwise operands have one shape and dtype.\n"
        sections += ["## Primitives\n", note, _table(["Op", "Kind", "Gives"], rows)]
    return "\n".join([*sections, "## Ops\n", *(_op(name, op) for op in ops if op not in primitives)])


def _pipeline(*flags: str) -> set[str]:
    command = [
        f"{ROOT}/build/python/tracejit/bin/tj-opt",
        os.devnull,
        "--emit=loops",
        "--mlir-print-ir-after-all",
        *flags,
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"IR Dump After ([\w-]+)", printed))


def _passes(source: str) -> str:
    devices = {"CPU": "--target=avx2", "GPU": "--target=cuda"}
    runs = {(level, name): _pipeline(f"-O{level}", flag) for level in range(3) for name, flag in devices.items()}
    strict = set().union(*(_pipeline("--strict-math", flag) for flag in devices.values()))
    rows = []
    for entry in _records(source, "PassEntry"):
        places = [place for place, flags in runs.items() if entry["flag"] in flags]
        only = [name for name in devices if {name} == {device for _, device in places}]
        only += [] if entry["flag"] in strict else ["not strict"]
        level = str(min(places)[0]) if places else "None"
        rows.append([f"`{entry['flag']}`", level, ", ".join(only), entry["summary"]])
    text = "It asks `tj-opt` when each pass runs; `strict_math` leaves out those that are not strict.\n"
    text += "[Passes and tj-opt](../passes.md) tells how to run them."
    return _head("Passes", source, text) + "\n" + _table(["Pass", "From level", "Only", "Does"], rows)


def files() -> dict[Path, str]:
    folder = ROOT / "docs/reference"
    return {
        folder / "tj.md": _dialect("tj", "dialects/tj/TjOps.td"),
        folder / "plan.md": _dialect("plan", "dialects/plan/PlanOps.td"),
        folder / "passes.md": _passes("passes/Passes.td"),
    }
