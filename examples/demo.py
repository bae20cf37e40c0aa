"""Traces a NumPy function, shows its IR before and after fusion and its speed, dumps it and runs the file."""

import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tracejit as tj

Array = NDArray[Any]


def add_layer_norm(x: Array, residual: Array, gain: Array, bias: Array) -> Array:
    h = x + residual
    d = h - h.mean(axis=-1, keepdims=True)
    y: Array = d / np.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias
    return y


def make_inputs(rows: int, width: int = 768) -> dict[str, Array]:
    random = np.random.default_rng(0)
    shapes = {"x": (rows, width), "residual": (rows, width), "gain": (width,), "bias": (width,)}
    return {name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}


def heading(text: str) -> None:
    print(f"\n=== {text}\n", flush=True)


def compare_with_numpy(result: Array, inputs: dict[str, Array]) -> None:
    expected = add_layer_norm(*inputs.values())
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
    print(f"The {result.shape} result is within {np.abs(result - expected).max():.1e} of NumPy's.")


def seconds_per_call(function: Callable[..., Array], inputs: dict[str, Array]) -> float:
    return min(timeit.repeat(lambda: function(*inputs.values()), number=10, repeat=10)) / 10


def run_with_tj_run(path: Path, inputs: dict[str, Array]) -> Array:
    command: list[str | Path] = [Path(tj.__file__).parent / "bin/tj-run", path.name, "--output", "y=y.npy"]
    for name, array in inputs.items():
        np.save(path.parent / f"{name}.npy", array)
        command += ["--input", f"{name}={name}.npy"]
    print("$ tj-run", *command[1:], flush=True)
    subprocess.run(command, cwd=path.parent, check=True)
    result: Array = np.load(path.parent / "y.npy")
    return result


def main() -> None:
    rows = {0: "rows"}
    traced = tj.trace(add_layer_norm, capture_as_const=True, dynamic_axes={"x": rows, "residual": rows})
    inputs = make_inputs(rows=1024)
    start = time.perf_counter()
    result = traced(*inputs.values())
    first_call = time.perf_counter() - start

    heading("As traced from plain NumPy code")
    print(traced.ir("traced"))
    heading("After fusion")
    print(traced.ir("optimized"))
    print(traced.explain())

    heading("Speed")
    compare_with_numpy(result, inputs)
    plain, compiled = seconds_per_call(add_layer_norm, inputs), seconds_per_call(traced, inputs)
    print(f"NumPy     {plain * 1e3:6.2f} ms")
    print(f"tracejit  {compiled * 1e3:6.2f} ms, {plain / compiled:.1f}x as fast")
    print(f"The first call, which compiles or reads the cache, took {first_call * 1e3:.0f} ms.")

    heading("Dumped, and run at another size with no Python and no LLVM")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "add_layer_norm.tj")
        traced.dump(path, arg_names=list(inputs), output_names=["y"])
        print(f"{path.name} has {path.stat().st_size} bytes.")
        inputs = make_inputs(rows=37)
        compare_with_numpy(run_with_tj_run(path, inputs), inputs)


if __name__ == "__main__":
    main()
