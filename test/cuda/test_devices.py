"""Tensors, traces, modules and files on a GPU."""

import copy
import ctypes
import io
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import gpu
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M

X = np.random.default_rng(0).standard_normal((6, 20), np.float32)


def on_gpu(array=X):
    return tj.Tensor(array, device="gpu0")


def assert_on_gpu(tensor, expected):
    assert tensor.device == "gpu0"
    assert_allclose(tensor.numpy(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["gpu0", "gpux", "cuda", "cuda:0"])
def test_a_tensor_moves_there_and_back(name):
    there = tj.Tensor(X).to(name)
    assert_on_gpu(there, X)
    assert there.to("cpu0").device == "cpu0"
    assert_array_equal(np.asarray(there), X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 + 1,
        lambda x: x + X,
        lambda x: x[1:, ::-3].T * 2,
        lambda x: x.sum(axis=0) / x.max(),
        lambda x: x @ x.T,
        lambda x: x[x > 0.5],
        lambda x: x[[4, 0, 4], 2:5],
        lambda x: F.softmax(x, axis=1),
        lambda x: F.concat([x, F.ones((2, 20))]),
        lambda x: F.sort(x)[0],
        lambda x: F.topk(x, 3)[1],
        lambda x: F.cumsum(x, 1),
        lambda x: F.zeros_like(x),
        lambda x: F.cond(x.sum() > 0, lambda: x + 1, lambda: x - 1),
    ],
)
@pytest.mark.parametrize("wrap", [lambda function: function, tj.trace], ids=["eager", "traced"])
def test_results_stay_there(function, wrap):
    expected, wrapped = function(tj.Tensor(X)).numpy(), wrap(function)
    for _ in range(3):
        assert_on_gpu(wrapped(on_gpu()), expected)


def test_creation():
    for tensor, expected in [
        (F.zeros((2, 3), device="gpu0"), np.zeros((2, 3))),
        (F.arange(5, device="gpu0"), np.arange(5)),
        (F.eye(3, device="gpu0"), np.eye(3)),
    ]:
        assert_on_gpu(tensor, expected)


def test_the_default_device():
    tj.set_default_device("gpu0")
    try:
        made = tj.Tensor(X), F.full((2,), 3.0), tj.random.uniform(size=(4,)), M.Linear(2, 2).weight
        stays = F.softmax(tj.Tensor(X, device="cpu0"), axis=1)
    finally:
        tj.set_default_device()
    assert [str(tensor.device) for tensor in made] == ["gpu0"] * 4
    assert stays.device == "cpu0"


def test_one_function_serves_both_devices():
    traced = tj.trace(lambda x, y: (x + 1, y * 2))
    for first, second in [("cpu0", "cpu0"), ("gpu0", "gpu0"), ("gpu0", "cpu0")] * 3:
        a, b = traced(tj.Tensor(X, device=first), tj.Tensor(X, device=second))
        assert (a.device, b.device) == (first, second)
        assert_array_equal([a.numpy(), b.numpy()], [X + 1, X * 2])


def test_writes_reach_the_argument_and_the_state():
    total = on_gpu(np.zeros(20, np.float32))

    @tj.trace
    def step(x):
        nonlocal total
        x[0] = 1
        total += x.sum(axis=0)

    expected = np.r_[np.ones((1, 20)), X[1:]]
    for _ in range(4):
        step(x := on_gpu())
        assert_on_gpu(x, expected)
    assert_on_gpu(total, 4 * expected.sum(axis=0))


def test_an_index_out_of_range_reaches_the_caller():
    take = tj.trace(lambda x, i: x[i] * 2)
    for _ in range(3):
        with pytest.raises(IndexError, match=r"test_devices\.py:\d+"):
            take(on_gpu(), on_gpu(np.int32([1, 6])))
        assert_on_gpu(take(on_gpu(), on_gpu(np.int32([1, -1]))), X[[1, -1]] * 2)


def test_a_loop_that_depends_on_data():
    @tj.trace(symbolic=True)
    def halve(x):
        return F.while_loop(lambda x: F.abs(x).max() > 0.1, lambda x: x / 2, x)

    assert_on_gpu(halve(on_gpu()), halve(tj.Tensor(X)).numpy())


def test_random_numbers_are_the_same_as_on_the_cpu():
    draws = [tj.random.RNG(seed=7, device=device).uniform(size=(50,)) for device in ("gpu0", "cpu0")]
    assert_on_gpu(draws[0], draws[1].numpy())


@pytest.mark.parametrize("capture_as_const", [False, True])
def test_a_module_moves(capture_as_const):
    net = M.Sequential(M.Linear(20, 8), M.ReLU(), M.Linear(8, 3))
    expected = net(tj.Tensor(X)).numpy()
    traced = tj.trace(net.to("gpu0"), capture_as_const=capture_as_const)
    for _ in range(3):
        assert_on_gpu(traced(on_gpu()), expected)
    net[2].bias += 1
    assert_on_gpu(traced(on_gpu()), expected + 1)


def test_copies_and_checkpoints_remember_the_device():
    for twin in copy.deepcopy(on_gpu()), pickle.loads(pickle.dumps(on_gpu())):
        assert_on_gpu(twin, X)
    tj.save({"x": on_gpu()}, file := io.BytesIO())
    assert_on_gpu(tj.load(io.BytesIO(file.getvalue()))["x"], X)
    assert tj.load(io.BytesIO(file.getvalue()), map_location="cpu0")["x"].device == "cpu0"


@pytest.mark.parametrize(("device", "targets"), [("gpu0", None), ("cpu0", "cuda")])
def test_a_file_for_a_gpu(device, targets):
    weight = tj.Tensor(X.T, device=device)
    traced = tj.trace(lambda x: F.relu(x @ weight), capture_as_const=True, dynamic_axes={"x": {0: "batch"}})
    traced(tj.Tensor(X, device=device))
    traced.dump(file := io.BytesIO(), targets=targets)
    assert b".entry" in file.getvalue()
    graph = tj.load(io.BytesIO(file.getvalue()))
    assert_on_gpu(graph(on_gpu(X[:3])), np.maximum(X[:3] @ X.T, 0))
    assert_allclose(graph(X[:5]), np.maximum(X[:5] @ X.T, 0), rtol=1e-5, atol=1e-6, strict=True)


def test_a_file_for_the_cpu_refuses_gpu_memory():
    traced = tj.trace(lambda x: x + 1, capture_as_const=True)
    traced(on_gpu())
    traced.dump(file := io.BytesIO(), targets="x86-64")
    graph = tj.load(io.BytesIO(file.getvalue()))
    assert_array_equal(graph(X), X + 1)
    with pytest.raises(TypeError, match="GPU 0, but the graph was compiled for the CPU"):
        graph(on_gpu())


def test_check_and_profile():
    traced = tj.trace(lambda x: F.softmax(x * 2, axis=1), check=True, profiling=True)
    assert_on_gpu(traced(on_gpu()), F.softmax(tj.Tensor(X * 2), axis=1).numpy())
    assert traced.get_profile()["profiler"]


def test_threads_with_streams_of_their_own():
    traced, results = tj.trace(lambda x: (x - x.mean(axis=0)).sum(axis=1)), {}

    def work(scale):
        with tj.cuda.stream(gpu.new_stream()):
            results[scale] = [traced(on_gpu(X * scale)) for _ in range(5)]

    threads = [threading.Thread(target=work, args=(scale,)) for scale in (1, 2, 4)]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    for scale in 1, 2, 4:
        for result in results[scale]:
            assert_allclose(result.numpy(), scale * (X - X.mean(axis=0)).sum(axis=1), atol=1e-4)


def test_memory_is_pooled_and_given_back():
    traced, x = tj.trace(lambda x: (x - x.mean(axis=0)).sum(axis=1)), on_gpu()
    for _ in range(4):
        traced(x)
    before = tj.cuda.memory_stats()
    for _ in range(20):
        traced(x)
    assert tj.cuda.memory_stats() == before
    tj.cuda.empty_cache()
    assert before.retained_bytes > tj.cuda.memory_stats().retained_bytes == 0
    with pytest.raises(MemoryError):
        F.zeros((1 << 20, 1 << 20), device="gpu0")
    assert_on_gpu(x + 1, X + 1)


@pytest.mark.stand_in
def test_two_gpus():
    other = on_gpu().to("gpu1")
    assert (other * 2).device == "gpu1"
    assert_array_equal((other * 2).numpy(), X * 2)
    with pytest.raises(ValueError, match="gpu0 and gpu1 meet"):
        on_gpu() + other
    with pytest.raises(RuntimeError, match="there is no GPU 2: this machine has 2"):
        other.to("gpu2")


def test_without_a_gpu_code_is_still_written_and_running_it_says_why_not(tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # The new process has no stand-in, but may find a real driver.
    program = """if True:
        import numpy as np, pytest, sys, tracejit as tj
        assert not tj.is_cuda_available() and tj.get_device_count("gpu") == 0
        traced = tj.trace(lambda x: np.exp(x).sum(), capture_as_const=True)
        traced(x := np.ones(100, np.float32))
        assert ".target sm_80" in traced.ir("ptx")
        traced.dump(sys.argv[1], targets="cuda")
        for use in lambda: tj.load(sys.argv[1])(x), lambda: tj.Tensor(x, device="cuda"):
            pytest.raises(RuntimeError, use).match("no CUDA driver was found|cannot start the CUDA driver")
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "sum.tj"], check=True)
    assert_allclose(tj.load(tmp_path / "sum.tj")(np.ones(100, np.float32)), 100 * np.e, rtol=1e-6)


def test_the_users_allocator_takes_the_pools_place():
    word, live, sizes = ctypes.c_void_p, set(), []

    @ctypes.CFUNCTYPE(word, word, ctypes.c_int32, ctypes.c_size_t, word)
    def allocate(user, device, size, stream):
        sizes.append(size)
        if size > 1 << 30:
            return None
        gpu.call("cuMemAlloc", ctypes.byref(address := word()), ctypes.c_size_t(size))
        live.add(address.value)
        return address.value

    @ctypes.CFUNCTYPE(None, word, ctypes.c_int32, word, word)
    def release(user, device, address, stream):
        gpu.call("cuStreamSynchronize", word(stream))
        gpu.call("cuMemFree", word(address))
        live.remove(address)

    runtime, pooled = ctypes.CDLL(Path(tj.__path__[0], "lib/libtracejit_runtime.so")), on_gpu()
    assert runtime.tj_set_gpu_allocator((word * 3)(ctypes.cast(allocate, word), ctypes.cast(release, word))) == 0
    try:
        result = pooled * 2
        del pooled
        with pytest.raises(MemoryError):
            F.zeros((1 << 15, 1 << 15), device="gpu0")
    finally:
        runtime.tj_set_gpu_allocator(None)
    assert_on_gpu(result, X * 2)
    assert X.nbytes in sizes
    assert len(live) == 1
    del result
    assert not live
