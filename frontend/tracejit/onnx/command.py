"""`tj-import`: compiles an ONNX model to a graph file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tracejit.jit import Dim, load
from tracejit.onnx.model import Model
from tracejit.onnx.refitting import refit

_BAR = {"disable": None, "leave": False}  # Only on a terminal.


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _size(text: str) -> tuple[str, int | Dim]:
    name, value = _pair(text)
    try:
        if ":" not in value:
            return name, int(value)
        least, usual, greatest = (int(part) if part else None for part in value.split(":"))
        return name, Dim(name, least or 0, usual, greatest)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=N or NAME=MIN:OPT:MAX in rising order, not {text!r}") from None


def _profile(text: str) -> dict[str, Dim]:
    sizes = map(_size, text.split(","))
    return {name: size if isinstance(size, Dim) else Dim(name, size, size, size) for name, size in sizes}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tj-import",
        description="Compiles an ONNX model to a file for tj-run and tj.load.",
        epilog="Examples:\n  tj-import model.onnx -o model.tj --size batch=1 --size length=1:128:512\n"
        "  tj-import retrained.onnx --refit model.tj",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", type=Path, help="the ONNX file")
    add("-o", "--output", type=Path, help="the graph file; by default the model's path, ending in .tj")
    add(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="AXIS=N|MIN:OPT:MAX",
        help="fix a dynamic axis, or bound it and tune for OPT; each of the three may be left empty",
    )
    add(
        "--input",
        type=_pair,
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="an example of an input, where zeros will not do",
    )
    add(
        "--profile",
        type=_profile,
        action="append",
        metavar="AXIS=MIN:OPT:MAX,...",
        help="code for these ranges; a call takes the first profile that fits",
    )
    add("--target", action="append", help="such as avx2, avx512-vnni, neon, cuda or native; by default as for dump")
    add("--refittable", action="store_true", help="let --refit replace the weights later")
    add("--refit", type=Path, metavar="FILE.tj", help="compile nothing, and give this file's code the model's weights")
    add("--opt-level", type=int, choices=(0, 1, 2), default=2, help="as for tj.trace")
    add("--strict-math", action="store_true", help="no rewrite that changes rounding")
    options = parser.parse_args(arguments)
    compiling = ("size", "input", "profile", "target", "opt_level", "strict_math")
    if options.refit and (given := [key for key in compiling if getattr(options, key) != parser.get_default(key)]):
        parser.error(f"--refit keeps the file's code, so it takes no --{given[0].replace('_', '-')}")
    options.output = options.output or options.model.with_suffix(".tj")
    return options


def _compile(model: Model, examples: dict[str, Any], is_made_up: bool) -> None:
    try:
        model(**examples)
    except Exception as error:
        if is_made_up:
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in examples.items())
            error.add_note(f"It ran on {shapes}; --size and --input choose other inputs.")
        raise


def _refit(options: argparse.Namespace) -> str:
    graph = load(options.refit)
    refit(graph, options.model)
    graph.save(options.output)
    return f"{options.output}: {len(graph.weights)} new weights, {graph!r}"


def _convert(options: argparse.Namespace) -> str:
    with tqdm(desc="reading weights", unit="B", unit_scale=True, **_BAR) as bar:
        model = Model(
            options.model,
            sizes=dict(options.size),
            refittable=options.refittable,
            progress=bar.update,
            opt_level=options.opt_level,
            strict_math=options.strict_math,
        )
    examples = model.example_inputs({name: np.load(path) for name, path in options.input})
    steps: dict[str, Any] = {
        "compiling": lambda: _compile(model, examples, is_made_up=len(options.input) < len(model.inputs)),
        "writing": lambda: model.dump(options.output, targets=options.target, profiles=options.profile),
    }
    # Compiling reports no progress, so this thread keeps the bar's clock going.
    with tqdm(total=len(steps), bar_format="{l_bar}{bar}| {elapsed}", **_BAR) as bar, ThreadPoolExecutor(1) as worker:
        for name, step in steps.items():
            bar.set_description(name)
            result = worker.submit(step)
            while wait([result], timeout=0.5).not_done:
                bar.refresh()
            dumped = result.result()
            bar.update()
    return f"{options.output}: {tqdm.format_sizeof(dumped.tot_bytes, 'B')}, {model!r}"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        print(_refit(options) if options.refit else _convert(options))
    except (OSError, ValueError, TypeError, IndexError, NotImplementedError, RuntimeError, AssertionError) as error:
        print(f"tj-import: {error}", *getattr(error, "__notes__", ()), sep="\n  ", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
