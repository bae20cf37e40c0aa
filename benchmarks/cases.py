"""Every case that engines are compared on, by suite and name, and the check of a result."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.applications import APPLICATIONS
from benchmarks.variants import VARIANTS, doubles
from benchmarks.workloads import KERNELS, Array, Formula, MakeArrays, Namespace, Results, normal, uniform


@dataclass(frozen=True)
class Case:
    function: Formula
    """Takes a NumPy-like namespace, then the inputs, then the weights."""
    inputs: MakeArrays
    weights: MakeArrays = list
    """Arrays that an engine may treat as constants."""
    reference: Formula | None = None
    """Gives the same results, where NumPy could not hold the temporaries of `function`."""

    @functools.lru_cache(maxsize=1)  # noqa: B019  # Cases live as long as the process.
    def _expected(self) -> list[tuple[np.dtype[Any], Array]]:
        arrays, function = self.inputs() + self.weights(), self.reference or self.function
        # NumPy has no fast float16 product.
        dtypes = None if arrays[0].dtype == np.float16 else [each.dtype for each in as_tuple(function(np, *arrays))]
        exact = as_tuple(function(np, *doubles(*arrays)))
        return list(zip(dtypes or [arrays[0].dtype] * len(exact), exact, strict=True))

    def check(self, results: Results) -> None:
        """Raises unless the results have NumPy's shapes and dtypes, and the values that it gives in float64."""
        for result, (dtype, expected) in zip(as_tuple(results), self._expected(), strict=True):
            actual = np.asarray(result)
            if (actual.shape, actual.dtype) != (expected.shape, dtype):
                raise AssertionError(f"got {actual.dtype}{actual.shape}, not {dtype}{expected.shape}")
            tolerance = {2: 2e-3, 4: 1e-4, 8: 1e-10}[dtype.itemsize]
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean())


def as_tuple(results: Results) -> tuple[Array, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _product(xp: Namespace, a: Array, b: Array) -> Array:
    return a @ b


def _constant_matmul(m: int, k: int, n: int) -> Case:
    return Case(_product, lambda: [normal(m, k)], lambda: [uniform(k, n, low=-1.0)])


def _live_matmuls(m: int, k: int, n: int) -> dict[str, Case]:
    name = f"{m}x{k}x{n}"
    return {
        name: Case(_product, lambda: [normal(m, k), uniform(k, n, low=-1.0)]),
        f"{name}_a.T": Case(lambda xp, a, b: a.T @ b, lambda: [normal(k, m), uniform(k, n, low=-1.0)]),
        f"{name}_b.T": Case(lambda xp, a, b: a @ b.T, lambda: [normal(m, k), uniform(n, k, low=-1.0)]),
        f"{name}_f64": Case(_product, lambda: doubles(normal(m, k), uniform(k, n, low=-1.0))),
    }


def _batched_matmul(batch: int, m: int, k: int, n: int) -> Case:
    return Case(_product, lambda: [normal(batch, m, k), uniform(batch, k, n, low=-1.0)])


def _joined(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


_MATMUL_SIZES = [(1, 784, 256), (16, 384, 1536), (128, 768, 3072), (1024, 1024, 1024)]
_BATCHED_SIZES = [(8, 1, 784, 256), (4, 16, 384, 1536), (12, 128, 64, 128), (2, 128, 768, 3072)]

CASES = {
    "kernels": {name: Case(*kernel) for name, kernel in KERNELS.items()},
    "variants": {name: Case(*kernel) for name, kernel in VARIANTS.items()},
    "applications": {name: Case(*kernel) for name, kernel in APPLICATIONS.items()},
    "matmul-constant": {_joined(sizes): _constant_matmul(*sizes) for sizes in _MATMUL_SIZES},
    "matmul-live": {name: case for sizes in _MATMUL_SIZES for name, case in _live_matmuls(*sizes).items()}
    | {"257x515x129": _live_matmuls(257, 515, 129)["257x515x129"]}
    | {f"batch_{_joined(sizes)}": _batched_matmul(*sizes) for sizes in _BATCHED_SIZES},
    "eager": {
        "add": Case(lambda xp, x, y: x + y, lambda: [normal(16), uniform(16)]),
        "scale": Case(lambda xp, x: x * 2.0, lambda: [normal(16)]),
        "tanh": Case(lambda xp, x: xp.tanh(x), lambda: [normal(16)]),
        "sum": Case(lambda xp, x: x.sum(), lambda: [uniform(16)]),
    },
}
