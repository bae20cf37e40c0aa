"""Products with weights of 16, 8 and 4 bits, and with 8-bit data. NumPy sums the same numbers in 64 bits.

Scales are powers of two and sums are small, or else are integers, so most results are exact."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tracejit as tj
import tracejit.functional as F

IS_ON_CPU = os.environ.get("TRACEJIT_TARGET") != "cuda"
SHAPES = [(1, 64, 200), (2, 96, 16), (37, 160, 75), (7, 3232, 18), (70, 32, 530), (50, 864, 70)]


def extremes(dtype, *shape):
    """Half of them are at the ends of the range, where a 16-bit sum of two products would saturate."""
    rng, limits = np.random.default_rng(shape), np.iinfo(dtype)
    ends = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 0.5, ends, rng.integers(limits.min, limits.max, shape)).astype(dtype)


def small(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def powers(*shape):
    return np.float32(2) ** np.random.default_rng(shape).integers(-2, 2, shape).astype(np.float32)


def check(function, arguments, expected, operands, *, kernels=1, rtol=0, **options):
    """`operands` is what the packed product must read, or None if it must stay in floats."""
    traced = tj.trace(function, **options)
    result = traced(*(tj.Tensor(each, dtype=each.dtype) for each in arguments)).numpy()
    np.testing.assert_allclose(result, expected, rtol=rtol, atol=rtol * np.abs(expected).max(initial=0))
    if IS_ON_CPU:
        (found,) = set(re.findall(r"plan.contract.* packed.* : (\w+)\[\], (\w+)\[\] ->", traced.ir("plan")))
        assert found == (operands or ("f32", "f32"))
        assert kernels is None or traced.stats.kernels == kernels
    else:
        assert (".s32.u8.s8.s32" in traced.ir("ptx")) == (operands == ("u8", "i8"))
        if operands == ("f32", "i8") and len(result) <= 8:
            assert re.search(r"tj.weight derived.* : i8\[", traced.ir())
            assert "plan.contract" not in traced.ir("plan")
    return traced


@pytest.mark.parametrize(("m", "k", "n"), [*SHAPES, (5, 67, 33), (13, 3, 5), (3, 6147, 20)])
def test_integers(m, k, n):
    a, w = extremes(np.uint8, m, k), tj.Tensor(extremes(np.int8, k, n))
    expected = a.astype(np.int64) @ w.numpy()
    check(lambda a: a.astype("int32") @ w.astype("int32"), [a], expected, ("u8", "i8"))


@pytest.mark.parametrize(("m", "k", "n"), [*SHAPES, (5, 67, 33)])
@pytest.mark.parametrize("bound", [64, 65])
def test_clipped_weights_sum_in_pairs_only_where_those_cannot_saturate(m, k, n, bound):
    a, w = extremes(np.uint8, m, k), tj.Tensor(extremes(np.int8, k, n))
    expected = a.astype(np.int64) @ w.numpy().clip(-bound, bound)
    traced = check(lambda a: a.astype("int32") @ F.clip(w, -bound, bound).astype("int32"), [a], expected, ("u8", "i8"))
    assert (" small " in traced.ir("plan")) == (IS_ON_CPU and bound == 64)
    if os.environ.get("TRACEJIT_TARGET") in ("avx2", "avx512"):
        assert ("vpmaddubsw" in traced.ir("asm")) == (bound == 64)


def test_any_number_of_rows_in_any_layout():
    w = tj.Tensor(extremes(np.int8, 40, 68))
    for rows in (11, 1, 0):
        a = extremes(np.uint8, 68, rows)
        function = check(
            lambda a: a.T.astype("int32") @ w.T.astype("int32"),
            [a],
            a.T.astype(np.int64) @ w.numpy().T,
            ("u8", "i8"),
            dynamic_axes={"a": {1: "rows"}},
        )
    assert function(tj.Tensor(extremes(np.uint8, 68, 9))).shape == (9, 40)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("zero", [0, 7, np.float32(2.5), extremes(np.uint8, 1), extremes(np.int8, 9, 1)], ids=str)
@pytest.mark.parametrize("scale", [powers(1), powers(9, 1)], ids=["one", "rows"])
def test_zero_points_and_scales(dtype, zero, scale):
    a, w, columns = extremes(dtype, 9, 52), tj.Tensor(extremes(np.int8, 21, 52)), tj.Tensor(powers(21, 1))

    def layer(a, given, scale):
        data = (a.astype("float32") - (zero if isinstance(zero, int) else given.astype("float32"))) * scale
        return F.relu(F.linear(data, w.astype("float32") * columns) + 1)

    expected = np.maximum((a.astype(np.float64) - zero) * scale @ (w.numpy() * columns.numpy()).T + 1, 0)
    check(
        layer, [a, np.atleast_1d(zero), scale], expected, ("u8", "i8"), kernels=1 if dtype == np.uint8 else 2, rtol=1e-6
    )


def test_a_far_zero_point_does_not_wrap_a_deep_sum():
    w = tj.Tensor(np.full((40_000, 16), 127, np.int8))
    far = tj.trace(lambda a: (a.astype("float32") - -255) @ w.astype("float32"), capture_as_const=True)
    np.testing.assert_allclose(far(tj.Tensor(np.full((2, 40_000), 255, np.uint8))).numpy(), 510 * 127 * 4e4, rtol=1e-4)


def convolved(images, kernels, stride, padding):
    padded = np.pad(images.astype(np.float64), [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernels.shape[-2:], (2, 3))[:, :, ::stride, ::stride]
    grouped = windows.reshape(len(images), len(kernels), -1, *windows.shape[2:])
    return np.einsum("ngchwij,gocij->ngohw", grouped, kernels).reshape(len(images), -1, *windows.shape[2:4])


@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 9), (np.int8, 0), (np.int8, -128)])
@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "size", "stride", "padding"),
    [(1, 3, 20, 7, 2, 3), (1, 64, 48, 3, 1, 1), (1, 40, 70, 1, 2, 0), (2, 5, 6, 3, 1, 2), (1, 352, 8, 3, 1, 1)],
)
def test_convolutions(dtype, zero, groups, inputs, outputs, size, stride, padding):
    images = extremes(dtype, 2, groups * inputs, 9, 6)
    w, scales = (
        tj.Tensor(extremes(np.int8, groups, outputs, inputs, size, size)),
        tj.Tensor(powers(groups, outputs, 1, 1, 1)),
    )

    def layer(x):
        kernels = w.astype("float32") * scales
        return F.conv2d(
            (x.astype("float32") - zero) * 0.5,
            kernels if groups > 1 else kernels[0],
            None,
            stride,
            padding,
            groups=groups,
        )

    expected = convolved((images.astype(np.float64) - zero) / 2, w.numpy() * scales.numpy(), stride, padding)
    check(layer, [images], expected, ("u8", "i8"), kernels=None, rtol=1e-6)


@pytest.mark.parametrize("zero", [0.5, 300, -1])
def test_a_margin_that_no_byte_holds_keeps_the_floats(zero):
    images, w = extremes(np.uint8, 1, 4, 5, 5), tj.Tensor(extremes(np.int8, 6, 4, 3, 3))
    expected = convolved(images.astype(np.float64) - zero, w.numpy()[None], 1, 1)
    check(
        lambda x: F.conv2d(x.astype("float32") - zero, w.astype("float32"), padding=1),
        [images],
        expected,
        None,
        kernels=None,
    )


def test_a_scale_for_each_term_keeps_the_data_in_floats():
    a, w, scale = extremes(np.int8, 5, 40), tj.Tensor(extremes(np.int8, 40, 20)), powers(40)
    check(
        lambda a, s: (a.astype("float32") * s) @ w.astype("float32"),
        [a, scale],
        a * scale @ w.numpy(),
        ("f32", "i8"),
        kernels=2,
    )


def test_batch_norm_becomes_one_multiplication():
    a, w = extremes(np.uint8, 5, 40), tj.Tensor(extremes(np.int8, 40, 20))
    scale, mean, gain = (tj.Tensor(each) for each in (powers(20), small(20), powers(1, 20)))
    expected = (a.astype(np.float64) @ (w.numpy() * scale.numpy()) - mean.numpy()) * gain.numpy() + mean.numpy()
    traced = check(
        lambda a: (a.astype("float32") @ (w.astype("float32") * scale) - mean) * gain + mean,
        [a],
        expected,
        ("u8", "i8"),
    )
    assert not IS_ON_CPU or re.findall(r"tj.(mul|add|sub|fma)\b", traced.ir().split("@main")[1]) == ["fma"]


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
@pytest.mark.parametrize(("bits", "group"), [(8, 0), (8, 32), (4, 0), (4, 32)])
def test_only_the_weights(m, k, n, bits, group):
    rows = group or k
    x, w, scales = small(m, k), tj.Tensor(extremes(np.int8, k, n) // 9), tj.Tensor(powers(k // rows, 1, n))
    limit = 2 ** (bits - 1)

    def layer(x):
        steps = F.clip(w, -8, 7) if bits == 4 else w
        return x @ (steps.astype("float32").reshape(-1, rows, n) * scales).reshape(k, n) + 1

    expected = x @ (w.numpy().clip(-limit, limit - 1).reshape(-1, rows, n) * scales.numpy()).reshape(k, n) + 1
    traced = check(layer, [x], expected, ("f32", "i8"))
    assert not IS_ON_CPU or ("nibbles" in traced.ir("plan")) == (bits == 4)


@pytest.mark.parametrize(("bits", "most"), [(8, 1.2), (4, 0.7)])
def test_a_file_holds_narrow_weights_once(bits, most, tmp_path):
    w, scales = tj.Tensor(extremes(np.int8, 480, 1024) // 16), tj.Tensor(powers(5, 1, 1024))

    @tj.trace(capture_as_const=True)
    def twice(x):
        def weight():
            return ((F.clip(w, -8, 7) if bits == 4 else w).astype("float32").reshape(5, 96, -1) * scales).reshape(
                480, -1
            )

        return x @ weight(), x[:1] @ weight()

    twice(tj.Tensor(x := small(3, 480)))
    assert twice.dump(tmp_path / "model.tj", targets="avx2").tot_bytes < most * w.size
    expected = x @ (w.numpy().reshape(5, 96, -1) * scales.numpy()).reshape(480, -1)
    np.testing.assert_array_equal(tj.load(tmp_path / "model.tj")(x)[0], expected)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 64, 200), (37, 802, 75), (50, 802, 75), (49, 33, 17), (9, 33, 17)])
@pytest.mark.parametrize(("dtype", "name"), [("float16", "f16"), ("bfloat16", "bf16")])
def test_sixteen_bits(m, k, n, dtype, name):
    x, w = small(m, k), tj.Tensor(small(k, n), dtype=dtype)
    check(lambda x: x @ w.astype("float32"), [x], x @ small(k, n), ("f32", name))
    rounded = (x @ small(k, n)).astype(w.dtype).astype(np.float32)
    check(lambda x: (x @ w).astype("float32"), [x.astype(w.dtype)], rounded, (name, name))
    check(lambda x: (x.T @ w).astype("float32"), [x.T.astype(w.dtype, order="C")], rounded, (name, name))


def test_a_convolution_in_bfloat16():
    images, w = small(2, 6, 7, 7), tj.Tensor(small(20, 6, 3, 3), dtype="bfloat16")
    expected = convolved(images, small(20, 6, 3, 3)[None], 1, 1).astype(w.dtype).astype(np.float32)
    check(
        lambda x: F.conv2d(x.astype("bfloat16"), w, padding=1).astype("float32"),
        [images],
        expected,
        ("bf16", "bf16"),
        kernels=None,
    )


@pytest.mark.parametrize(
    ("dtype", "target", "instruction"),
    [
        ("int8", "avx512-vnni", "vpdpbusd"),
        ("int8", "avx2-vnni", "{vex}\tvpdpbusd"),
        ("int8", "avx2", "vpmaddwd"),
        ("bfloat16", "avx512-bf16", "vdpbf16ps"),
    ],
)
def test_instructions_and_the_default_file(dtype, target, instruction, tmp_path):
    w, wide = tj.Tensor(small(64, 64), dtype=dtype), "int32" if dtype == "int8" else dtype
    function = tj.trace(lambda x: x.astype(wide) @ w.astype(wide), capture_as_const=True)
    function(tj.Tensor(small(6, 64), dtype=dtype))
    tools = Path(tj.__file__).parent / "bin"
    command = [tools / "tj-opt", "--emit=asm", f"--target={target}"]
    assert instruction in subprocess.check_output(command, input=function.ir("traced"), text=True)
    if "TRACEJIT_TARGET" not in os.environ:
        function.dump(tmp_path / "model.tj")
        assert f"  {target}  " in subprocess.check_output([tools / "tj-inspect", tmp_path / "model.tj"], text=True)


def test_sums_of_bytes_stay_in_registers_without_dot_products():
    w = tj.Tensor(extremes(np.int8, 768, 64))
    function = tj.trace(lambda a: a.astype("int32") @ w.astype("int32"), capture_as_const=True)
    function(tj.Tensor(extremes(np.uint8, 24, 768)))
    command = [Path(tj.__file__).parent / "bin/tj-opt", "--emit=asm", "--target=avx2"]
    assembly = subprocess.check_output(command, input=function.ir("traced"), text=True)
    loops = [body for _, body in re.findall(r"(\.LBB\w+):((?:\n\t.*)*?)\n\tj\w+\t\1\n", assembly) if "vpmaddwd" in body]
    assert loops
    assert not [line for body in loops for line in body.splitlines() if "%rsp" in line and "%ymm" in line]
