"""Threads, forks, and processes that share a cache of compiled code."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tracejit as tj

PREAMBLE = """
import os
import numpy as np
import tracejit as tj

def plain(x):
    return np.tanh(x * 2) + x.sum(axis=0)

def check(rows):
    x = np.linspace(-1, 2, rows * 16).reshape(rows, 16)
    np.testing.assert_allclose(tj.trace(plain)(x), plain(x), rtol=1e-9)
"""
COUNT_COMPILES = "check(8); print(tj.compiled_kernel_count())"


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + code],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_processes_race_to_fill_one_cache(tmp_path):
    def compiles(_=None):
        return int(python(COUNT_COMPILES, TRACEJIT_CACHE_DIR=tmp_path / "cache"))

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(compiles, range(8))) > 0
    assert compiles() == 0
    for entry in (tmp_path / "cache").iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    assert compiles() > 0
    assert compiles() == 0


def test_a_cache_that_cannot_be_written_only_costs_a_compile(tmp_path):
    (tmp_path / "file").touch()
    assert int(python(COUNT_COMPILES, TRACEJIT_CACHE_DIR=tmp_path / "file" / "cache")) > 0
    fill_the_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert int(python(fill_the_disk + COUNT_COMPILES, TRACEJIT_CACHE_DIR=tmp_path / "full")) > 0
    assert not list((tmp_path / "full").iterdir())


def test_a_child_of_fork_runs_and_compiles():
    code = """
check(1 << 16)
child = os.fork()
if child == 0:
    check(1 << 16)
    check(12345)
    os._exit(0)
check(1 << 16)
print(os.waitpid(child, 0)[1])
"""
    assert python(code, TRACEJIT_NUM_THREADS=4) == "0"


def test_a_child_of_fork_uses_what_another_thread_was_computing():
    code = """
import signal, threading
total, entered, forked = tj.Tensor([1.0]), threading.Event(), threading.Event()
@tj.custom_op(outputs=lambda x: x)
def wait(x):
    entered.set()
    forked.wait()
    return x
@tj.trace
def step():
    total[...] += wait(total)
thread = threading.Thread(target=step)
thread.start()
entered.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(int((total + 4).item()))
forked.set()
thread.join()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), total.item())
"""
    assert python(code) == "5 2.0"


def test_a_process_exits_while_daemon_threads_are_in_kernels():
    code = """
import threading
traced, x, calls = tj.trace(plain), np.ones((999, 16)), threading.Semaphore(0)
def spin():
    while True:
        traced(x)
        calls.release()
for _ in range(3):
    threading.Thread(target=spin, daemon=True).start()
for _ in range(30):
    calls.acquire()
"""
    python(code)


def test_a_signal_stops_a_loop_that_never_ends():
    code = """
import signal
count = tj.trace(lambda step: tj.functional.while_loop(lambda i: i < 9, lambda i: i + step, 0))
count(tj.Tensor(1))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    count(tj.Tensor(0))
except KeyboardInterrupt:
    print(count(tj.Tensor(5)).item())
"""
    assert python(code) == "10"


def test_a_signal_stops_a_long_compile():
    code = """
import signal
pieces = tj.trace(lambda x, count: [np.sort(x[: n + 2] * x[n]) for n in range(count)])
def stop_once_compiling(*_):
    if tj.compiled_kernel_count() > 0:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, stop_once_compiling)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
try:
    pieces(np.ones(999), 400)
except KeyboardInterrupt:
    print(tj.compiled_kernel_count(), pieces(np.arange(5), 2)[1].sum())
"""
    compiled, result = map(int, python(code, TRACEJIT_CACHE_DIR=os.devnull).split())
    assert compiled < 200
    assert result == 3


def test_the_number_of_threads_follows_the_environment_then_the_affinity():
    code = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(tj.get_num_threads())"
    assert python(code, TRACEJIT_NUM_THREADS=5) == "5"
    assert python(code, TRACEJIT_NUM_THREADS="many") == "1"


def test_threads_call_one_cold_function():
    traced = tj.trace(lambda x: (x * 3 - 1).max(axis=1))
    start = threading.Barrier(8)

    def call(seed):
        x = np.random.default_rng(seed).integers(0, 1 << 20, (300, 500))
        start.wait()
        return all(np.array_equal(traced(x), (x * 3 - 1).max(axis=1)) for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(8)))


@pytest.mark.parametrize(
    "function", [lambda x: x.sum(), lambda x: x.sum(axis=0), lambda x: np.exp(x).sum(axis=1), lambda x: x.T @ x]
)
def test_results_do_not_depend_on_the_number_of_threads(function):
    x = np.random.default_rng(0).standard_normal((3001, 131), dtype=np.float32)
    traced = tj.trace(function)
    before = tj.get_num_threads()
    results = set()
    try:
        for count in (1, 2, 3, 7):
            tj.set_num_threads(count)
            results.add(traced(x).tobytes())
    finally:
        tj.set_num_threads(before)
    assert len(results) == 1


def test_a_child_of_fork_traces_a_module_as_another_thread_was():
    code = """
import signal, threading
from tracejit.traced_module import trace_module
entered, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)
class Twice(tj.module.Module):
    def forward(self, x):
        entered.set()
        forking.wait()
        return x * 2
x = tj.Tensor([3.0])
thread = threading.Thread(target=trace_module, args=(Twice(), x))
thread.start()
entered.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(int(trace_module(Twice(), x)(x).item()))
thread.join()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert python(code) == "6"
