"""Convolution and pooling in each form that has a path of its own, and the passes that arrange them.

Where elements are small integers, every order of summation gives exactly NumPy's result.
"""

import itertools
import re

import gpu
import numpy as np
import pytest
from oracle import integers, normal

import tracejit as tj
import tracejit.functional as F
from tracejit._ops import as_tensor, composite
from tracejit.functional.windows import Window, convolve, convolve_transposed, pool

SAME = Window(3, before=1, after=1)


def taps_of(x, windows, fill=0):
    """Yields the place of each tap in the kernel, and what it sees of the last axes."""
    widths = [(0, 0)] * (x.ndim - len(windows)) + [(w.before, w.after) for w in windows]
    padded = np.pad(x, widths, constant_values=fill)
    for tap in itertools.product(*(range(w.size) for w in windows)):
        extents = padded.shape[-len(windows) :]
        seen = [
            slice(t * w.dilation, n - w.reach + t * w.dilation, w.stride)
            for t, w, n in zip(tap, windows, extents, strict=True)
        ]
        yield tap, padded[(..., *seen)]


def plain_convolution(x, kernels, windows):
    grouped = x.astype(np.float64).reshape(len(x), len(kernels), -1, *x.shape[2:])
    total = sum(
        np.einsum("ngi...,goi->ngo...", seen, kernels[(..., *tap)].astype(np.float64), optimize=True)
        for tap, seen in taps_of(grouped, windows)
    )
    return total.reshape(len(x), -1, *total.shape[3:])


def small(*shape, dtype=np.float32):
    return integers(*shape, low=-2, high=3, dtype=dtype)


@composite
def convolution(x, kernels, windows):
    return convolve(as_tensor(x), as_tensor(kernels), windows)


@composite
def transposed(x, kernels, windows):
    return convolve_transposed(as_tensor(x), as_tensor(kernels), windows)


@composite
def pooling(x, reduction, windows):
    return pool(as_tensor(x), reduction, windows)


def tensor(array):
    return tj.Tensor(array, dtype=array.dtype)


CASES = {  # The batch and the space; groups, outputs and inputs; the windows.
    "3x3": ((2, 7, 9), (1, 20, 40), (SAME, SAME)),
    "deep": ((1, 4, 5), (1, 9, 100), (SAME, SAME)),
    "deep in whole vectors": ((1, 5, 5), (1, 16, 96), (SAME._replace(stride=2),) * 2),
    "stem": ((1, 18, 21), (1, 16, 3), (Window(7, 2, 1, 3, 3),) * 2),
    "patches": ((1, 32, 32), (1, 8, 3), (Window(16, 16),) * 2),
    "1x1": ((2, 5, 3), (1, 33, 17), (Window(1),) * 2),
    "strided 1x1": ((2, 6, 7), (1, 16, 32), (Window(1, 2),) * 2),
    "dilated and uneven": ((1, 9, 11), (1, 5, 6), (Window(2, 1, 3, 4, 0), Window(3, 2, 2, 0, 5))),
    "grouped": ((2, 6, 5), (3, 5, 4), (SAME, SAME)),
    "depthwise": ((2, 7, 6), (37, 1, 1), (SAME, SAME._replace(stride=2))),
    "wide depthwise with a multiplier": ((1, 8, 8), (6, 2, 1), (Window(5, 1, 1, 2, 2),) * 2),
    "one output": ((1, 6, 6), (1, 1, 7), (SAME, SAME)),
    "1-d": ((2, 50), (1, 12, 10), (Window(5, 2, 1, 2, 1),)),
    "3-d": ((1, 4, 5, 6), (2, 8, 3), (SAME, Window(2), SAME)),
    "one place": ((1, 3, 3), (1, 4, 2), (Window(3), Window(3))),
}


DIRECT = {"capture_as_const": True, "strict_math": True}
"""Packed kernels, but not by Winograd's method, so that sums of small integers are exact."""


def operands(case, dtype=np.float32):
    (batch, *space), (groups, outputs, inputs), windows = CASES[case]
    kernels = small(groups, outputs, inputs, *(w.size for w in windows), dtype=dtype)
    return small(batch, groups * inputs, *space, dtype=dtype), kernels, windows


@pytest.mark.parametrize("case", CASES)
def test_live_and_constant_kernels(case):
    x, kernels, windows = operands(case)
    expected = plain_convolution(x, kernels, windows)
    np.testing.assert_array_equal(convolution(x, kernels, windows).numpy(), expected)
    frozen = tj.trace(lambda x: convolution(x, kernels, windows), **DIRECT)
    np.testing.assert_array_equal(frozen(x).numpy(), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
@pytest.mark.parametrize("case", ["stem", "grouped", "depthwise"])
def test_dtypes(case, dtype):
    x, kernels, windows = operands(case, dtype)
    expected = plain_convolution(x, kernels, windows).astype(dtype)
    np.testing.assert_array_equal(convolution(tensor(x), tensor(kernels), windows).numpy(), expected, strict=True)


@pytest.mark.parametrize("case", ["3x3", "stem", "depthwise"])
def test_one_compile_serves_every_image(case):
    x, kernels, windows = operands(case)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    traced = tj.trace(lambda x: convolution(x, kernels, windows), dynamic_axes=axes, **DIRECT)
    for batch, height, width in [(2, 9, 8), (3, 2, 13), (2, 5, 2)]:
        x = small(batch, x.shape[1], height, width)
        np.testing.assert_array_equal(traced(x).numpy(), plain_convolution(x, kernels, windows))
    assert traced.stats.compiles == 1


@pytest.mark.parametrize(
    "windows",
    [
        (Window(4, 2, 1, 1, 1), Window(3, 3)),
        (Window(3, 2, 1, 1, 0), Window(2, 3, 2, 0, -2)),
        (Window(3, 1, 1, 3, 0), Window(2)),
    ],
)
def test_transposed_is_the_adjoint(windows):
    x, kernels = small(2, 6, 4, 5), small(2, 3, 4, *(w.size for w in windows))
    actual = transposed(x, kernels, windows).numpy()
    whole = np.zeros((2, 2, 4, *(5 + (n - 1) * w.stride + w.reach for n, w in zip(x.shape[2:], windows, strict=True))))
    for tap in itertools.product(*(range(w.size) for w in windows)):
        places = [slice(t * w.dilation, None, w.stride) for t, w in zip(tap, windows, strict=True)]
        whole[(..., *places)][..., :4, :5] += np.einsum(
            "ngihw,gio->ngohw", x.reshape(2, 2, 3, 4, 5), kernels[..., *tap]
        )
    kept = [slice(w.before, n - 4 - w.after) for n, w in zip(whole.shape[3:], windows, strict=True)]
    np.testing.assert_array_equal(actual, whole.reshape(2, 8, *whole.shape[3:])[..., *kept])


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    "windows", [(Window(3, 2, 1, 1, 1),) * 2, (Window(5, 1, 2, 0, 3), Window(4, 3, 1, 3, 0)), (Window(17, 2, 1, 2, 2),)]
)
def test_pooling(windows, dtype):
    x = integers(2, 3, 11, 19, low=-2, high=0, dtype=dtype)
    for reduction, fill in [("max", -100), ("sum", 0)]:
        expected = getattr(np, reduction)([seen for _, seen in taps_of(x, windows, fill)], axis=0)
        np.testing.assert_array_equal(pooling(tensor(x), reduction, windows).numpy(), expected)


def test_a_length_that_depends_on_data_does_not_split_the_graph():
    traced = tj.trace(lambda x, n: F.conv1d(x[:, :, :n], F.ones((1, 1, 3))), symbolic=True)
    assert traced(F.ones((1, 1, 9)), tj.Tensor(5)).numpy().tolist() == [[[3, 3, 3]]]
    with pytest.raises(RuntimeError, match=r"test_convolution\.py"):
        traced(F.ones((1, 1, 9)), tj.Tensor(2)).numpy()


def test_margins_do_not_hide_or_spread_nan():
    x = np.zeros((1, 3, 4, 4), np.float32)
    x[0, 0, 1, 3] = np.nan  # In memory, the start of the next row follows it.
    kernels = np.ones((1, 2, 3, 3, 3), np.float32)
    expected = plain_convolution(x, kernels, (SAME, SAME))
    np.testing.assert_array_equal(convolution(x, kernels, (SAME, SAME)).numpy(), expected)
    np.testing.assert_array_equal(np.isnan(F.max_pool2d(x, 3, 1, 1).numpy()[:, 0]), np.isnan(expected[:, 0]))


@pytest.mark.parametrize(
    ("shape", "outputs", "windows", "side"),
    [
        ((1, 32, 23, 26), 48, (SAME, SAME), 4),
        ((2, 16, 20, 14), 64, (Window(3), Window(3, before=2)), 4),
        ((1, 24, 23, 26), 24, (SAME, SAME), 4),
        ((1, 37, 21, 30), 101, (SAME, SAME), 4),
        ((1, 128, 7, 7), 128, (SAME, SAME), 2),
    ],
)
def test_winograd_is_nearly_as_accurate(shape, outputs, windows, side):
    x, kernels, shift = normal(*shape), normal(1, outputs, shape[1], 3, 3), normal(outputs, 1, 1)
    expected = np.maximum(plain_convolution(x, kernels, windows) + shift, 0)
    for strict_math in (False, True):
        options = {"capture_as_const": True, "strict_math": strict_math}
        traced = tj.trace(lambda x: F.relu(convolution(x, kernels, windows) + shift), **options)
        assert np.abs(traced(x).numpy() - expected).max() < 4e-6 * expected.max()
        assert (f"winograd {side}" in traced.ir("plan")) == (not strict_math and not gpu.IS_TARGET)


def test_winograd_with_symbolic_sizes():
    kernels = normal(1, 32, 32, 3, 3)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    traced = tj.trace(lambda x: convolution(x, kernels, (SAME, SAME)), capture_as_const=True, dynamic_axes=axes)
    for shape in [(2, 32, 17, 22), (3, 32, 2, 3)]:
        expected = plain_convolution(normal(*shape), kernels, (SAME, SAME))
        assert np.abs(traced(normal(*shape)).numpy() - expected).max() < 4e-6 * expected.max()
    assert traced.stats.compiles == 1
    assert ("winograd 4" in traced.ir("plan")) != gpu.IS_TARGET


def main_of(traced):
    return traced.ir().split("@main")[1]


def test_a_residual_block_is_one_kernel_for_each_convolution():
    first, second, depthwise = normal(8, 8, 3, 3), normal(8, 8, 1, 1), normal(8, 1, 1, 3, 3)
    mean, variance, scale, bias = normal(1, 8, 1, 1), normal(1, 8, 1, 1, seed=1) ** 2, *normal(2, 1, 8, 1, 1)

    def block(x):
        y = F.max_pool2d(F.relu(F.batch_norm(F.conv2d(x, first, padding=1), mean, variance, scale, bias)), 3, 2, 1)
        z = F.relu6(F.batch_norm(F.conv2d(y, depthwise, padding=1, groups=8), mean, variance, scale, bias))
        return F.relu(F.conv2d(z, second, bias) + y).mean(axis=(2, 3))

    x = normal(2, 8, 10, 12)
    traced = tj.trace(block, capture_as_const=True)
    np.testing.assert_allclose(traced(x).numpy(), tj.trace(block, opt_level=0)(x).numpy(), rtol=1e-5, atol=1e-5)
    main = main_of(traced)
    assert main.count("tj.fusion") == 6  # With the input's transpose, the pooling and the mean.
    assert not any(op in main for op in ("tj.mul", "tj.fma", "tj.sub", "tj.sqrt"))


def test_folding_leaves_a_shared_weight_alone():
    weight, (three, zero, one) = (
        np.full((2, 1, 1, 1), 2, np.float32),
        (np.full((1, 2, 1, 1), v, "f") for v in (3, 0, 1)),
    )

    def both(x, y):
        return F.batch_norm(F.conv2d(x, weight), zero, one, three, zero, eps=0), F.conv2d(y, weight)

    scaled, plain = tj.trace(both, capture_as_const=True)(*np.ones((2, 1, 1, 1, 1), np.float32))
    assert (scaled.numpy().ravel().tolist(), plain.numpy().ravel().tolist()) == ([6, 6], [2, 2])


@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (2, 2)])
def test_batch_norm_after_a_grouped_transposed_convolution(taps, stride):
    x, weight = normal(1, 4, 3, 3), normal(2, 2, 3, taps, taps)
    mean, root, scale, bias = normal(4, 1, 6, 1, 1)

    def layer(x):
        y = F.conv_transpose2d(x, weight, stride=stride, groups=2)
        return F.batch_norm(y, mean, root**2, scale, bias, eps=0.1)

    expected = (F.conv_transpose2d(x, weight, stride=stride, groups=2).numpy() - mean) / np.sqrt(root**2 + 0.1)
    actual = tj.trace(layer, capture_as_const=True)(x).numpy()
    np.testing.assert_allclose(actual, expected * scale + bias, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: F.concat([y[:, 1:4, ::2], y[:, :, 1::2] * 2], 1),
        lambda y: F.softmax(y, 1),
        lambda y: (y.sum(2), F.argmax(y, 1), y.max(axis=(0, 3)), F.argmax(y)),
        lambda y: F.pad(y, ((0, 0), (1, 0), (0, 2), (3, 1))) + 1,
        lambda y: y * F.sigmoid(y.mean(axis=(2, 3), keepdims=True)) + normal(6, 7),
    ],
)
def test_ops_after_a_convolution_see_the_users_layout(tail):
    x, weight = small(2, 3, 6, 7), small(5, 3, 3, 3)
    actual = tj.trace(lambda x: tail(F.conv2d(x, weight, padding=1)))(x)
    expected = tail(tj.Tensor(plain_convolution(x, weight[None], (SAME, SAME))))
    for got, wanted in zip(
        *([each] if isinstance(each, tj.Tensor) else each for each in (actual, expected)), strict=True
    ):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-5, atol=1e-6)


def test_channels_stay_last_through_a_transposed_convolution():
    up, down = normal(8, 8, 2, 2), normal(8, 16, 3, 3)

    def block(x, skip):
        return F.conv2d(F.concat([F.relu(F.conv_transpose2d(x, up, stride=2)), skip], 1), down)

    x, skip = normal(1, 8, 5, 6), normal(1, 8, 10, 12)
    traced = tj.trace(block, capture_as_const=True)
    np.testing.assert_allclose(traced(x, skip).numpy(), block(tj.Tensor(x), tj.Tensor(skip)).numpy(), atol=1e-4)
    assert re.findall(r"tj.empty : (.*?\])", main_of(traced)) == ["f32[1, 10, 12, 16]"]
