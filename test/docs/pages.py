"""Runs the code blocks of a page of the manual. docs/contributing.md says what each kind of block means."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import tracejit

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGE = Path(tracejit.__file__).parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    text: str

    @property
    def file_name(self):
        """What a first line such as `# model.py` or `/* main.c */` names."""
        match = re.match(r"(?:#|//|/\*) ([\w/-]+\.\w+)(?: \*/)?\n", self.text)
        return match and match[1]


def blocks_of(page):
    """Those before the first that imports PyTorch, and the rest, which need its environment."""
    text = page.read_text()
    blocks = [
        Block(page, text.count("\n", 0, match.start(3)) + 1, match[2], re.sub(f"(?m)^{match[1]}", "", match[3]))
        for match in FENCE.finditer(text)
    ]
    assert text.count("```") == 2 * len(blocks), f"{page.name} has a fence that is not understood"
    first = next((i for i, block in enumerate(blocks) if "import torch\n" in block.text), len(blocks))
    return blocks[:first], blocks[first:]


def shell(script):
    """With the tools as pip installs them. The build tree lacks those that are written in Python."""
    lines = []
    for name, entry in PROJECT["scripts"].items():
        if not (PACKAGE / "bin" / name).exists():
            module, function = entry.split(":")
            lines.append(f"{name}() {{ python -c 'import sys, {module} as m; sys.exit(m.{function}())' \"$@\"; }}")
    path = os.pathsep.join([str(PACKAGE / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", "\n".join([*lines, script])]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout.decode()
    return done.stdout.decode()


def _is_set_up(line):
    """A test cannot install, build or start the tests. Of such a line, it checks the names."""
    if match := re.match(r"\./dev (\w+)", line):
        assert f"\n  {match[1]} " in (ROOT / "dev").read_text(), f"./dev has no command {match[1]}"
    for extras in re.findall(r"pip install \S*\[(.*?)\]", line):
        assert set(extras.split(",")) <= set(PROJECT["optional-dependencies"]), f"no extra is named {extras}"
    return re.match(r"\./dev |\S*pip |python3 -m venv |cmake (--preset|--build|-S runtime) |ctest ", line)


def _assert_holds(whole, excerpt):
    pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in excerpt.split("..."))
    assert re.search(pattern, " ".join(whole.split())), f"this does not hold what the page shows:\n{whole}"


def _run_block(block, names, output):
    """Gives the latest output."""
    name = block.file_name
    if name and "/" in name:
        _assert_holds((ROOT / name).read_text(), block.text.partition("\n")[2])
        return output
    if name:
        Path(name).write_text(block.text)
    if block.language == "python":
        code = compile(block.text if name else "\n" * (block.line - 1) + block.text, name or block.page, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()
    if block.language == "sh":
        return shell("\n".join(line for line in block.text.splitlines() if not _is_set_up(line)))
    if name:
        assert block.page.read_text().count(name) > 1, f"nothing uses {name}"
    elif block.language in ("text", "mlir"):
        _assert_holds(output, block.text)
    elif block.language == "c":
        command = ["cc", "-fsyntax-only", "-Werror", "-xc", f"-include{PACKAGE}/include/tracejit/runtime.h", "-"]
        subprocess.run(command, input=block.text, text=True, check=True)
    else:
        assert not block.language, f"a block of {block.language} cannot be run"
    return output


def run(blocks, names):
    """In the current folder. The Python blocks share their globals, which begin as `names`."""
    names, output = names | {"__name__": "__main__"}, ""
    for block in blocks:
        try:
            output = _run_block(block, names, output)
        except Exception as error:
            error.add_note(f"in the block at {block.page}:{block.line}")
            raise
