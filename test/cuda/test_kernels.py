"""How the kernels work, as the stand-in counts it, and that it would notice if they were wrong."""

import ctypes
import re

import gpu
import numpy as np
import pytest
from capsules import NAME, open_capsule
from ml_dtypes import bfloat16

import tracejit as tj
import tracejit.functional as F

pytestmark = pytest.mark.stand_in


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def warm(function, *arrays, **options):
    traced = tj.trace(function, symbolic=True, **options)
    tensors = [tj.Tensor(array, dtype=array.dtype, device="gpu0") for array in arrays]
    expected = function(*(tj.Tensor(array, dtype=array.dtype) for array in arrays)).numpy()
    for _ in range(3):
        np.testing.assert_allclose(traced(*tensors).numpy(), expected, rtol=2e-3, atol=1e-5)
    return lambda: traced(*tensors)


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_a_map_moves_128_bits_at_a_time(dtype, symbolic_shape):
    x, bias = normal(24, 128, dtype=dtype), normal(128, dtype=dtype)
    call = warm(lambda x, bias: F.relu(x + bias), x, bias, symbolic_shape=symbolic_shape)
    assert gpu.counts(call, "kernels", "global accesses", "128-bit global accesses") == [1, *[3 * x.nbytes // 16] * 2]


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes"), [((96, 160), (1, 0)), ((3, 40, 72), (0, 2, 1)), ((2, 256, 3), (0, 2, 1)), ((3, 256), (1, 0))]
)
def test_a_transpose_wastes_no_sector(shape, axes, symbolic_shape):
    x = normal(*shape)
    call = warm(lambda x: x.transpose(axes) + 1, x, symbolic_shape=symbolic_shape)
    kernels, sectors = gpu.counts(call, "kernels", "sectors")
    assert kernels == 1
    assert sectors <= 2 * x.nbytes // 32 * (1 if min(shape[-2:]) >= 8 else 2)


@pytest.mark.parametrize("length", [32, 768, 4096])
def test_softmax_reads_its_row_once(length):
    x = normal(16, length)
    kernels, accesses, shuffles = gpu.counts(
        warm(lambda x: F.softmax(x, 1), x), "kernels", "global accesses", "shuffles"
    )
    assert (kernels, accesses) == (1, 2 * x.nbytes // 16)
    assert shuffles > 0


@pytest.mark.parametrize("axis", [None, 0])
def test_sums_coalesce_and_do_not_depend_on_the_order_of_warps(axis, monkeypatch):
    x = normal(8192, 128)
    call, results = warm(lambda x: (x * x).sum(axis=axis), x), []
    wide, sectors = gpu.counts(call, "128-bit global accesses", "sectors")
    assert axis == 0 or wide >= x.nbytes // 16
    assert sectors < 1.5 * x.nbytes / 32
    for order in "forward", "reverse":
        monkeypatch.setenv("TJ_TEST_DRIVER_ORDER", order)
        results.append(call().numpy().tobytes())
    assert results[0] == results[1]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_products_use_tensor_cores_and_fuse_their_epilogue(dtype):
    a, b, bias = (np.sign(normal(*shape, dtype=dtype)) for shape in [(64, 32), (32, 64), (64,)])
    call = warm(lambda a, b, bias: F.relu(a @ b + bias), a, b, bias)
    assert gpu.counts(call, "kernels", "mma") == [1, 32 * (64 // 16) * (64 // 8) * (32 // 16)]


def test_quantized_products_use_tensor_cores_and_fuse_their_rescaling():
    w = tj.Tensor(np.sign(normal(64, 64)).astype(np.int8), device="gpu0")
    call = warm(lambda a: F.relu((a.astype("float32") - 3) @ (w.astype("float32") * 0.5)), np.ones((64, 64), np.uint8))
    assert gpu.counts(call, "kernels", "mma") == [1, 32 * (64 // 16) * (64 // 8) * (64 // 32)]


def test_a_warm_call_is_one_graph_launch_and_does_not_wait():
    call = warm(lambda x: (x - x.mean(axis=0)).max(axis=1), normal(300, 64))
    names = "cuGraphLaunch", "cuLaunchKernel", "cuMemAlloc", "cuModuleLoadDataEx", "cuStreamSynchronize", "kernels"
    *calls, kernels = gpu.counts(call, *names)
    assert calls == [1, 0, 0, 0, 1]  # The wait is that of `counts`.
    assert kernels > 1


@pytest.fixture
def _one_stream_afterwards():
    yield
    tj.cuda.set_auxiliary_streams(0)


@pytest.mark.usefixtures("_one_stream_afterwards")
def test_independent_branches_use_as_many_streams_as_they_may():
    def joined(*arrays):
        return sum((x @ x.T) @ x[:, :8] for x in arrays)

    arrays = [np.sign(normal(8, 8 + 4 * number)) for number in range(3)]
    for count in 0, 1, 15:
        tj.cuda.set_auxiliary_streams(count)
        call = warm(joined, *arrays, opt_level=1)
        assert gpu.counts(call, "branches") == [min(count + 1, 3)]
    with pytest.raises(Exception, match="must be from 0 to 15, not 16"):
        tj.cuda.set_auxiliary_streams(16)
    assert tj.cuda.get_auxiliary_streams() == 15


@pytest.mark.usefixtures("_one_stream_afterwards")
@pytest.mark.parametrize("seed", range(8))
def test_branches_wait_for_the_memory_that_they_share(seed):
    """The stand-in runs later launches first wherever it may. Temporaries reuse the arena."""

    def program(*values):
        rng, values = np.random.default_rng(seed), list(values)
        for _ in range(40):
            a, b = (values[place] for place in rng.integers(len(values), size=2))
            steps = [lambda: F.sign(a @ b), lambda: F.sign(F.cumsum(a - b, 0)), lambda: F.sort(a.T)[0]]  # noqa: B023
            values[rng.integers(len(values))] = steps[rng.integers(3)]()
        return F.concat(values)

    tj.cuda.set_auxiliary_streams(3)
    warm(program, *np.sign(normal(6, 8, 8)), symbolic_shape=seed % 2 == 1)


def row_sums(ptx, x):
    """Launches a kernel of two buffers as the runtime would, with a block for each row."""
    source, sums = tj.Tensor(x, device="gpu0"), F.zeros(len(x), device="gpu0")
    capsules = [tensor.__dlpack__(max_version=(1, 0)) for tensor in (source, sums)]
    words = [ctypes.c_uint64(word) for word in (0, 0, *(open_capsule(each, NAME).contents.data for each in capsules))]
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    with gpu.context():
        gpu.call("cuModuleLoadDataEx", ctypes.byref(module), ptx.encode(), 0, None, None)
        gpu.call("cuModuleGetFunction", ctypes.byref(kernel), module, re.search(r"\.entry (\w+)", ptx)[1].encode())
        parameters = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
        threads = int(re.search(r"\.maxntid (\d+)", ptx)[1])
        gpu.call("cuLaunchKernel", kernel, len(x), 1, 1, threads, 1, 1, 0, None, parameters, None)
    return sums.numpy()


def test_a_kernel_without_its_barrier_is_caught(monkeypatch):
    x = np.sign(normal(2, 2048))
    traced = tj.trace(lambda x: x.sum(axis=1))
    traced(x)
    ptx, outcomes = traced.ir("ptx"), []
    for order in "forward", "reverse":
        monkeypatch.setenv("TJ_TEST_DRIVER_ORDER", order)
        np.testing.assert_array_equal(row_sums(ptx, x), x.sum(axis=1))
        outcomes.append(np.array_equal(row_sums(re.sub(r"bar(rier)?\.sync.*;", "", ptx), x), x.sum(axis=1)))
    assert not all(outcomes)
