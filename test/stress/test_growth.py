"""Ten times the ops cost at most twelve times the processor time and memory of a first call."""

import ctypes
import time

import numpy as np
import pytest
from isolation import isolated

import tracejit as tj
import tracejit.functional as F
from benchmarks.growth import GRAPHS, random_program
from benchmarks.probes import resident_bytes


def chain(count, x):
    for _ in range(count // 2):
        x = x * 0.5 + x[::-1]
    return x


def many_results(count, x):
    return [x * (n + 2) for n in range(count)]


def many_arguments(count, x, *more):
    return sum(more, x)


def many_weights(count, x):
    for weight in WEIGHTS[: count // 2]:
        x = F.relu(x @ weight)
    return x


def joined(count, x):
    return np.concatenate([x[n % 16] + n for n in range(count // 2)])


def written_rows(count, x):
    for n in range(count // 4):
        x[n % 16] += x[(n + 1) % 16] * 0.5


def checked_indices(count, x):
    for n in range(count // 6):
        x[n % 16] = x[(x[:, 0] > 0).sum() % 16]


def branches(count, x):
    x = tj.Tensor(x)
    for _ in range(count // 8):
        x = F.cond(x[0, 0] > 0, lambda x: x - 1, lambda x: x + 1, x)
    return x


def sizes_from_data(count, x):
    return sum(x[x > n / count].sum() for n in range(count // 6))


def gradient(count, x):
    def loss(x):
        for _ in range(count // 12):
            x = np.sin(x @ x[:, :64].T @ x)
        return x.sum()

    return tj.grad(loss)(x * 0.01)


WEIGHTS = []
PROGRAMS = {
    each.__name__: each
    for each in [
        *[chain, many_results, many_arguments, many_weights, joined, written_rows, checked_indices, branches],
        *[sizes_from_data, gradient],
    ]
} | {name: lambda count, x, name=name: random_program(name, count)(x, x * 0.5, -x, abs(x)) for name in GRAPHS}


def first_call(name, count):
    """Its seconds, and what it adds to the peak of memory."""

    def prepare(count):
        WEIGHTS[:] = [F.eye(64) for _ in range(count // 2 if name == "many_weights" else 0)]
        x = np.random.default_rng(0).uniform(-1, 1, (16, 64)).astype(np.float32)
        arguments = [x.copy() for _ in range(count if name == "many_arguments" else 1)]
        traced = tj.trace(lambda *arguments: PROGRAMS[name](count, *arguments), symbolic=True)
        return lambda: traced(*arguments)

    prepare(24)()  # The pages of the compiler's own code should not count.
    call = prepare(count)
    ctypes.CDLL(None).malloc_trim(0)  # Nor should what that call freed serve this one.
    before, start = resident_bytes("VmRSS"), time.process_time()
    call()
    return time.process_time() - start, (resident_bytes("VmHWM") - before) / 2**20


@pytest.mark.parametrize("name", PROGRAMS)
def test_cost_is_linear(name):
    """Other work on the machine slows even processor time, so it takes the least of three runs."""
    small, large = (
        np.min([isolated(first_call, name, count, TRACEJIT_NUM_THREADS="1") for _ in range(3)], axis=0)
        for count in (1000, 10_000)
    )
    print(f"{small[0]:.2f} to {large[0]:.2f} s, {small[1]:.1f} to {large[1]:.1f} MB")
    assert large[0] <= 12 * small[0]
    assert large[1] <= 12 * small[1]
