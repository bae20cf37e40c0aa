"""Programs of about `count` ops that each strain one part of the compiler, and what their first call costs."""

import ctypes
import time
from collections.abc import Callable

import numpy as np

import tracejit as tj
import tracejit.functional as F
from benchmarks.probes import resident_bytes
from benchmarks.workloads import Array, Results

_WEIGHTS: list[tj.Tensor] = []


def chain(count: int, x: Array) -> Results:
    for _ in range(count // 2):
        x = x * 0.5 + x[::-1]
    return x


def many_results(count: int, x: Array) -> Results:
    return [x * (n + 2) for n in range(count)]


def many_arguments(count: int, x: Array, *more: Array) -> Results:
    return sum(more, x)


def many_weights(count: int, x: Array) -> Results:
    for weight in _WEIGHTS:
        x = F.relu(x @ weight)
    return x


def joined(count: int, x: Array) -> Results:
    return np.concatenate([x[n % 16] + n for n in range(count // 2)])


def written_rows(count: int, x: Array) -> None:
    for n in range(count // 4):
        x[n % 16] += x[(n + 1) % 16] * 0.5


def checked_indices(count: int, x: Array) -> None:
    for n in range(count // 6):
        x[n % 16] = x[(x[:, 0] > 0).sum() % 16]


def branches(count: int, x: Array) -> Results:
    x = tj.Tensor(x)
    for _ in range(count // 8):
        x = F.cond(x[0, 0] > 0, lambda x: x - 1, lambda x: x + 1, x)
    return x


def sizes_from_data(count: int, x: Array) -> Results:
    return sum(x[x > n / count].sum() for n in range(count // 6))


def gradient(count: int, x: Array) -> Results:
    def loss(x: Array) -> Array:
        for _ in range(count // 12):
            x = np.sin(x @ x[:, :64].T @ x)
        return x.sum()

    return tj.grad(loss)(x * 0.01)


STRUCTURES: dict[str, Callable[..., Results]] = {
    each.__name__: each
    for each in (
        *(chain, many_results, many_arguments, many_weights, joined, written_rows, checked_indices, branches),
        *(sizes_from_data, gradient),
    )
}


def measure_first_call(name: str, count: int) -> tuple[float, float]:
    """Needs a new process. Its seconds, and the bytes that it adds to the peak of memory."""

    def prepare(count: int) -> Callable[[], Results]:
        _WEIGHTS[:] = [F.eye(64) for _ in range(count // 2 if name == "many_weights" else 0)]
        x = np.random.default_rng(0).uniform(-1, 1, (16, 64)).astype(np.float32)
        arguments = [x.copy() for _ in range(count if name == "many_arguments" else 1)]
        traced = tj.trace(lambda *arguments: STRUCTURES[name](count, *arguments), symbolic=True)
        return lambda: traced(*arguments)

    prepare(24)()  # The pages of the compiler's own code should not count.
    call = prepare(count)
    ctypes.CDLL(None).malloc_trim(0)  # Nor should what that call freed serve this one.
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    call()
    return time.perf_counter() - start, resident_bytes("VmHWM") - before
