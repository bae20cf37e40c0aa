"""The suites of whole NumPy programs: their inputs, and how each engine runs one."""

import functools
import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.cases import as_tuple
from benchmarks.engines import Call, import_jax
from benchmarks.science import irregular, plain, scalar
from benchmarks.workloads import Array, Formula, Results


@dataclass(frozen=True)
class Program:
    function: Formula
    make_arguments: Callable[[int], list[Any]]
    size: int
    is_one_graph: bool = True

    def resized(self, size: int) -> "Program":
        return replace(self, size=size)

    def call_of(self, function: Formula) -> Call:
        """Each call gets fresh copies of the arrays, as it may change them."""
        arguments = self.make_arguments(self.size)
        return lambda: function(*[each.copy() if isinstance(each, np.ndarray) else each for each in arguments])

    def check(self, results: Results) -> None:
        for result, expected in zip(as_tuple(results), as_tuple(self.call_of(self.function)()), strict=True):
            np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-9, atol=1e-9, strict=True)


def _fields(count: int, *shape: int) -> list[Array]:
    return list(np.random.default_rng(count).random((count, *shape)))


def _systems(n: int) -> list[Array]:
    lower, middle, upper, right = _fields(4, n // 8, n)
    return [lower, middle + 2, upper, right]


def _matrix(n: int) -> list[Array]:
    """Symmetric and positive definite."""
    (root,) = _fields(1, n, n)
    return [root @ root.T + n * np.eye(n)]


_SCIENCE = [
    Program(plain.jacobi, lambda n: [*_fields(1, n, n), 50], 500),
    Program(plain.heat_3d, lambda n: [*_fields(1, n, n, n), 20], 64),
    Program(plain.maxwell, lambda n: [*_fields(3, n, n), np.sin(np.arange(40) / 4)], 400),
    Program(plain.burgers, lambda n: [*_fields(2, n, n), 30], 300),
    Program(plain.gray_scott, lambda n: [*(field / 2 for field in _fields(2, n, n)), 30], 300),
    Program(plain.n_body, lambda n: [*_fields(2, n, 3), *_fields(1, n), 5], 700),
    Program(plain.covariance, lambda n: _fields(1, 200 * n, n), 100),
    Program(plain.mandelbrot, lambda n: [np.linspace(-2.1, 0.7, n), np.linspace(-1.2, 1.2, n), 40], 400),
    Program(plain.tridiagonal, _systems, 1600),
]
_IRREGULAR = [
    Program(function, lambda n: _fields(1, n, n), 700)
    for function in (
        irregular.sorted_rows,
        irregular.ranks,
        irregular.running_sums,
        irregular.best_in_rows,
        irregular.outliers,
        irregular.binned,
    )
]
_SCALAR = [
    scalar.lu,
    scalar.elimination,
    scalar.cholesky,
    scalar.gauss_seidel,
    scalar.alignment,
    scalar.power_iteration,
]

PROGRAMS = {
    "science": {program.function.__name__: program for program in _SCIENCE},
    "irregular": {program.function.__name__: program for program in _IRREGULAR},
    "fall-back": {function.__name__: Program(function, _matrix, 80, is_one_graph=False) for function in _SCALAR},
}


def _version_in(module: str, program: Program) -> Any:
    return getattr(importlib.import_module(f"benchmarks.science.{module}"), program.function.__name__)


def _jax_jit(program: Program) -> Call:
    jax = import_jax()
    arguments = program.make_arguments(program.size)
    counts = [place for place, each in enumerate(arguments) if isinstance(each, int)]
    arguments = [each if place in counts else jax.device_put(each) for place, each in enumerate(arguments)]
    call = functools.partial(jax.jit(_version_in("with_jax", program), static_argnums=counts), *arguments)
    return lambda: jax.block_until_ready(call())


def _tracejit(program: Program) -> Call:
    import tracejit as tj

    call = program.call_of(tj.trace(program.function, symbolic=program.is_one_graph))
    with warnings.catch_warnings(action="error" if program.is_one_graph else "ignore"):
        call()
    return call


PROGRAM_ENGINES: dict[str, Callable[[Program], Call]] = {
    "numpy": lambda program: program.call_of(program.function),
    "numba": lambda program: program.call_of(_version_in("with_numba", program)),
    "jax.jit": _jax_jit,
    "tracejit": _tracejit,
}
