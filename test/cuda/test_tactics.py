"""Who computes a matmul, a convolution or an attention: the generated kernel or a library."""

import re

import gpu
import numpy as np
import pytest
from ml_dtypes import bfloat16

import tracejit as tj
import tracejit.functional as F


@pytest.fixture(autouse=True)
def _fresh_tactics():
    tj.cuda.clear_timing_cache()
    yield
    tj.cuda.set_tactic_sources(["generated", "cublaslt", "cudnn"])


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def run(function, *arrays):
    """Checks two calls of it against NumPy. Gives a third to make."""
    traced, tensors = tj.trace(function), [tj.Tensor(array, dtype=array.dtype, device="gpu0") for array in arrays]
    expected = function(*(array.astype(np.float64) for array in arrays)).astype(arrays[0].dtype)
    for _ in range(2):
        np.testing.assert_array_equal(traced(*tensors).numpy(), expected, strict=True)
    return lambda: traced(*tensors)


def uses_library(call):
    return gpu.counts(call, "cublasLtMatmul") == [1]


def timings(path):
    tj.cuda.save_timing_cache(path)
    return [line.split("\t") for line in path.read_text().splitlines()[1:]]


PRODUCTS = {
    "plain": (lambda a, b: a @ b, (33, 40), (40, 24)),
    "left transposed": (lambda a, b: a.T @ b, (40, 33), (40, 24)),
    "right transposed": (lambda a, b: a @ b.T, (33, 40), (24, 40)),
    "unaligned": (lambda a, b: a[1:, 1:] @ b[:, 3:], (20, 22), (21, 19)),
    "batch": (lambda a, b: a @ b, (3, 17, 16), (3, 16, 9)),
    "bias": (lambda a, b, c: a @ b + c[8:], (33, 40), (40, 24), (32,)),
    "epilogue": (lambda a, b, c: abs(a @ b + c), (33, 40), (40, 24), (24,)),
}


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("source", ["generated", "cublaslt"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_every_tactic_is_right(name, source, dtype, tmp_path):
    function, *shapes = PRODUCTS[name]
    tj.cuda.set_tactic_sources(source)
    call = run(function, *(integers(*shape, dtype=dtype) for shape in shapes))
    has_matched = [int(library) > 0 for _, _, library in timings(tmp_path / "times")]
    assert has_matched == ([True] if source == "cublaslt" else [])
    assert gpu.IS_REAL or uses_library(call) == (source == "cublaslt")


def test_a_large_product_leaves_the_library_its_bias_and_no_more():
    tj.cuda.set_tactic_sources("cublaslt")
    x, w, biases = (
        integers(2, 256, 256, dtype=np.float16),
        integers(256, 256, dtype=np.float16),
        integers(2, 256, dtype=np.float16),
    )
    traced, on_gpu = tj.trace(lambda x, w, b: abs(x @ w + b)), [tj.Tensor(each, "f2", "gpu0") for each in (x, w)]
    for bias in biases:  # The two share a plan.
        np.testing.assert_array_equal(
            traced(*on_gpu, tj.Tensor(bias, "f2", "gpu0")).numpy(), abs(x.astype("f4") @ w + bias)
        )
    assert re.findall(r'plan.launch @\w+ "(.*?)"', traced.ir("plan")) == ["matmul, add", "abs"]
    bias = tj.Tensor(biases[0], "f2", "gpu0")
    assert gpu.IS_REAL or gpu.counts(lambda: traced(*on_gpu, bias), "cublasLtMatmul", "kernels") == [1, 1]


@pytest.mark.stand_in
@pytest.mark.parametrize(("behaviour", "rows"), [("wrong", 20), ("refuse", 21)])  # A refusal is kept for its shape.
def test_a_library_that_does_not_match_is_not_used(behaviour, rows, monkeypatch):
    monkeypatch.setenv("TJ_TEST_LIBRARY", behaviour)
    tj.cuda.set_tactic_sources("cublaslt")
    assert not uses_library(run(lambda a, b: a @ b, integers(rows, 30), integers(30, 10)))


CONVOLUTIONS = {  # The function, and the shapes of its input and its weight.
    "padded": (lambda x, w: F.conv2d(x, w, padding=1), (2, 8, 6, 5), (8, 8, 3, 3)),
    "with an epilogue": (
        lambda x, w: F.relu(F.conv2d(x, w, stride=2, dilation=(1, 2))).sum(1),
        (1, 8, 8, 9),
        (8, 8, 3, 2),
    ),
    "grouped": (lambda x, w: F.conv2d(x, w, padding=(0, 2), groups=2), (2, 16, 4, 5), (2, 8, 8, 2, 3)),
    "1-d": (lambda x, w: F.conv1d(x, w, stride=3, padding=1), (2, 8, 18), (16, 8, 4)),
    "3-d": (lambda x, w: F.conv3d(x, w, padding=1), (1, 8, 2, 3, 4), (8, 8, 2, 3, 1)),
}


def convolve(name, dtype=np.float32):
    """Checks two calls on the GPU against the CPU. Gives a third to make."""
    function, *shapes = CONVOLUTIONS[name]
    x, weight = (tj.Tensor(integers(*shape, dtype=dtype), dtype=dtype, device="cpu0") for shape in shapes)
    expected, x, weight = function(x, weight).numpy(), x.to("gpu0"), weight.to("gpu0")
    traced = tj.trace(lambda x: function(x, weight), capture_as_const=True)
    for _ in range(2):
        np.testing.assert_array_equal(traced(x).numpy(), expected, strict=True)
    return lambda: traced(x)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_cudnn_is_right(name, dtype, tmp_path):
    tj.cuda.set_tactic_sources("cudnn")
    call = convolve(name, dtype)
    ((key, _, library),) = timings(tmp_path / "times")
    assert "cuDNN" in key
    assert int(library) > 0
    assert gpu.IS_REAL or gpu.counts(call, "cudnn") == [1]


def attend(x, mask=None):
    """Queries, keys and values lie side by side, with the heads within each row."""
    q, k, v = (x[:, :, part].transpose(0, 2, 1, 3) for part in range(3))
    return F.scaled_dot_product_attention(q[:, :, :9], k, v[..., :8], mask, scale=0.125).transpose(0, 2, 1, 3) + 1


@pytest.mark.parametrize(
    ("dtype", "batch", "is_masked"), [("f2", 2, False), (bfloat16, 1, False), ("f4", 1, False), ("f2", 1, True)]
)
def test_cudnn_takes_plain_attention_in_16_bits(dtype, batch, is_masked, tmp_path):
    tj.cuda.set_tactic_sources("cudnn")
    x, mask = integers(batch, 20, 3, 2, 16, dtype=np.float64) / 2, np.arange(20) < 7 if is_masked else None
    traced, on_gpu = tj.trace(lambda x: attend(x, mask)), tj.Tensor(x, dtype, "gpu0")
    for _ in range(2):
        np.testing.assert_allclose(
            traced(on_gpu).numpy().astype("f8"), attend(tj.Tensor(x, "f8"), mask).numpy(), atol=2e-2
        )
    is_taken = dtype != "f4" and not is_masked
    assert [("attention" in key, int(library) > 0) for key, _, library in timings(tmp_path / "times")] == [
        (True, True)
    ] * is_taken
    assert gpu.IS_REAL or gpu.counts(lambda: traced(on_gpu), "cudnn") == [is_taken]


@pytest.mark.stand_in
def test_a_cudnn_that_does_not_match_is_not_used(monkeypatch):
    monkeypatch.setenv("TJ_TEST_LIBRARY", "wrong")
    tj.cuda.set_tactic_sources("cudnn")
    assert gpu.counts(convolve("padded"), "cudnn") == [0]


@pytest.mark.stand_in
def test_zeros_do_not_vouch_for_a_library(monkeypatch):
    monkeypatch.setenv("TJ_TEST_LIBRARY", "wrong")
    tj.cuda.set_tactic_sources("cublaslt")
    for scale in 0, 1:
        run(lambda a, b: a @ b, scale * integers(20, 30), integers(30, 10))


@pytest.mark.stand_in
def test_saved_times_decide_and_spare_the_trial(tmp_path):
    arrays, path = (integers(128, 256, dtype=np.float16), integers(256, 128, dtype=np.float16)), tmp_path / "times"
    call = run(lambda a, b: a @ b, *arrays)
    ((key, _, _),) = timings(path)
    assert "cuBLASLt 130000" in key
    for generated, library in (10, 20), (20, 10):
        path.write_text(f"tracejit timing cache 1\n{key}\t{generated}\t{library}\n")
        tj.cuda.clear_timing_cache()
        tj.cuda.load_timing_cache(path)
        assert gpu.counts(call, "kernels", "cublasLtMatmul") == ([0, 1] if library < generated else [1, 0])


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_loading_merges(tmp_path, start, newline):
    path = tmp_path / "times"
    for lines in ["a\t5\t9", "", "b\t1\t2"], ["a\t7\t3", "c\t4\t0"]:
        path.write_bytes((start + newline.join(["tracejit timing cache 1", *lines])).encode())
        tj.cuda.load_timing_cache(path)
    assert timings(path) == [["a", "5", "3"], ["b", "1", "2"], ["c", "4", "0"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "this is no timing cache"),
        ("tracejit timing cache 2\n", "its first line must be"),
        ("tracejit timing cache 1\na\t1\t2\nb\t1\n", "times:3: expected a key and two times"),
    ],
)
def test_a_bad_file_adds_nothing(tmp_path, text, message):
    (path := tmp_path / "times").write_text(text)
    with pytest.raises(ValueError, match=message):
        tj.cuda.load_timing_cache(path)
    assert timings(path) == []


def test_sources_are_checked():
    with pytest.raises(ValueError, match="a tactic source must be one of"):
        tj.cuda.set_tactic_sources(["cutlass"])
    with pytest.raises(Exception, match="at least one"):
        tj.cuda.set_tactic_sources([])
    assert tj.cuda.get_tactic_sources() == ["generated", "cublaslt", "cudnn"]


def test_an_eager_product_uses_the_library_too(tmp_path):
    tj.cuda.set_tactic_sources("cublaslt")
    a = integers(12, 12)
    np.testing.assert_array_equal(F.matmul(*[tj.Tensor(a, device="gpu0")] * 2).numpy(), a @ a)
    assert len(timings(tmp_path / "times")) == 1
