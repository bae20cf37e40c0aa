"""Memory levels off over many calls, shapes, functions and errors; and forks are safe beside busy threads."""

import contextlib
import io
import itertools
import os
import signal
import threading
import warnings

import numpy as np
import pytest
from isolation import isolated, resident_megabytes

import tracejit as tj
import tracejit.functional as F
from tracejit.autodiff import GradManager

ONES = np.ones(16, np.float32)


def warm_calls():
    traced = tj.trace(lambda x: {"sum": x.sum(), "scaled": x * 2})
    return lambda _: traced(ONES)["sum"] == 16


def calls_with_a_changing_number():
    traced = tj.trace(lambda x, n: x[0] * n)
    return lambda n: traced(ONES, n) == n


def calls_that_run_the_body():
    traced, x = tj.trace(lambda x: x + 1 if x.sum() > 0 else x), tj.Tensor(ONES)
    return lambda _: traced(x).shape == (16,)


def eager_ops():
    x = tj.Tensor(ONES)
    return lambda n: (x * n)[n % 16].item() == n


def calls_of_a_file():
    traced = tj.trace(lambda x: x * 2, capture_as_const=True)
    traced(ONES)
    traced.dump(file := io.BytesIO())
    loaded = tj.load(io.BytesIO(file.getvalue()))
    return lambda _: loaded(ONES)[0] == 2


def failing_calls():
    traced, outside = tj.trace(lambda x, i: x[i]), np.array([16])

    def step(_):
        with contextlib.suppress(IndexError):
            traced(ONES, outside)
            return False
        return True

    return step


def recordings_of_gradients():
    weight = tj.Parameter(ONES)
    manager = GradManager().attach(weight)

    def step(_):
        weight.grad = None
        with manager:
            manager.backward(weight * weight)
        return weight.grad[0].item() == 2

    return step


def shapes(**options):
    traced = tj.trace(lambda x: (x - x.mean(axis=0) + 1).sum(), **options)
    return lambda n: traced(np.ones((n % 100 + 1, n // 100 + 1))) == (n % 100 + 1) * (n // 100 + 1)


def shapes_with_a_graph_each():
    traced = tj.trace(lambda x: x + 1, symbolic_shape=False)
    return lambda n: traced(np.ones(n + 1))[-1] == 2


def eager_shapes():
    return lambda n: (F.ones((n + 1, 3)) * 2).sum().item() == 6 * (n + 1)


def closures():
    def step(n):
        weight = tj.Tensor(np.full(1000, n))
        traced = tj.trace(lambda x: x + weight)
        return all(traced(tj.Tensor(1))[0].item() == n + 1 for _ in range(3))

    return step


def threads():
    traced, results = tj.trace(lambda x: np.sort(x * 2)[-1]), []

    def step(_):
        thread = threading.Thread(target=lambda: results.append(traced(np.ones(9999))))
        thread.start()
        thread.join()
        return results.pop() == 2

    return step


def growth_in_second_half(scenario, count):
    step = scenario()
    assert all(map(step, range(count // 2)))
    before = resident_megabytes()
    assert all(map(step, range(count // 2, count)))
    return resident_megabytes() - before


@pytest.mark.parametrize(
    ("scenario", "count", "megabytes"),
    [
        (warm_calls, 1_000_000, 1),
        (calls_with_a_changing_number, 1_000_000, 1),
        (calls_of_a_file, 1_000_000, 1),
        (eager_ops, 1_000_000, 1),
        (calls_that_run_the_body, 200_000, 1),
        (failing_calls, 200_000, 1),
        (recordings_of_gradients, 100_000, 1),
        (shapes, 5000, 1),
        (eager_shapes, 5000, 1),
        (closures, 5000, 1),
        (threads, 5000, 1),
        (shapes_with_a_graph_each, 5000, 16),  # The cache of compiled code may hold that much.
    ],
)
def test_memory_levels_off(scenario, count, megabytes):
    growth = isolated(growth_in_second_half, scenario, count)
    print(f"{growth:.2f} MB more")
    assert growth < megabytes


def fork_beside_threads(count):
    """The statuses of children that run and compile, while the parent's threads do too."""
    data, shared, stop = np.ones(1 << 18, np.float32), tj.Tensor(np.zeros(1 << 18, np.float32)), threading.Event()
    warm = tj.trace(lambda x: np.sqrt(x * 4))

    @tj.trace(without_host=False)
    def count_up():
        shared[...] += 1

    def compile_something(n):
        assert tj.trace(lambda x: (x[: n + 1] * 2).sum() + x[:3], symbolic_shape=False)(data)[0] == 2 * n + 3

    def repeat(work):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            work(n)

    works = [lambda _: warm(data), lambda _: count_up(), compile_something, lambda n: compile_something(n + 9999)]
    busy = [threading.Thread(target=repeat, args=[work]) for work in works]
    for thread in busy:
        thread.start()
    statuses = []
    for n in range(count):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            status = 1
            try:
                signal.alarm(120)
                compile_something(n + 99999)
                status = int(warm(data)[-1] != 2 or shared.numpy().min() < 0)
            finally:
                os._exit(status)
        statuses.append(os.waitpid(child, 0)[1])
        if statuses[-1]:
            break
    stop.set()
    for thread in busy:
        thread.join()
    return statuses


@pytest.mark.parametrize("count", [3, 3, 3, 100])  # In the first few, the threads still set the compiler up.
def test_forks_beside_busy_threads(count):
    assert isolated(fork_beside_threads, count, TRACEJIT_NUM_THREADS="3") == [0] * count
