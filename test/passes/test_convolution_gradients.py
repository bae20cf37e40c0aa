"""The gradients of a convolution, in each form that has a path of its own, against NumPy in float64."""

import itertools

import gpu
import numpy as np
import pytest
from oracle import normal

import tracejit as tj
import tracejit.functional as F


def plain_gradients(x, kernels, upstream, stride, margin):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    of_x, of_kernels, upstream = np.zeros_like(padded), np.zeros(kernels.shape), upstream.astype(np.float64)
    for tap in itertools.product(*map(range, kernels.shape[2:])):
        seen = (..., *(slice(t, t + stride * n, stride) for t, n in zip(tap, upstream.shape[2:], strict=True)))
        of_kernels[..., *tap] = np.einsum("nihw,nohw->oi", padded[seen], upstream, optimize=True)
        of_x[seen] += np.einsum("oi,nohw->nihw", kernels[..., *tap], upstream, optimize=True)
    return of_x[..., margin : margin + x.shape[2], margin : margin + x.shape[3]], of_kernels


def check(images, outputs, size, stride=1, margin=1, dtype=np.float32, batches=(), **options):
    def loss(x, kernels, upstream):
        return (F.conv2d(x, kernels, stride=stride, padding=margin) * upstream).sum()

    slopes, kernels = tj.grad(loss, (0, 1), **options), normal(outputs, images[1], size, size, dtype=dtype)
    places = [(extent + 2 * margin - size) // stride + 1 for extent in images[2:]]
    for batch in (images[0], *batches):
        x, upstream = normal(batch, *images[1:], dtype=dtype), normal(batch, outputs, *places, dtype=dtype)
        found = slopes(*map(tj.Tensor, (x, kernels, upstream)))
        for actual, expected in zip(found, plain_gradients(x, kernels, upstream, stride, margin), strict=True):
            error = 5e-6 if dtype == np.float32 else 2e-3
            np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=error * np.abs(expected).max(initial=0))
    return slopes


@pytest.mark.parametrize(
    ("images", "outputs", "size", "options"),
    [
        ((5, 3, 17, 15), 10, 3, {}),
        ((2, 3, 12, 13), 16, 7, {"stride": 2, "margin": 3}),
        ((2, 80, 5, 6), 70, 3, {"stride": 2}),
        ((3, 16, 7, 6), 32, 1, {"stride": 2, "margin": 0}),
        ((4, 5, 16, 16), 7, 1, {"margin": 0}),
        ((2, 1, 6, 6), 1, 2, {"margin": 0}),
        ((2, 16, 6, 6), 16, 3, {"dtype": np.float16}),
    ],
)
def test_direct(images, outputs, size, options):
    assert "winograd" not in check(images, outputs, size, **options).ir()


@pytest.mark.parametrize(("images", "outputs", "margin"), [((5, 16, 16, 16), 32, 1), ((3, 80, 15, 13), 16, 0)])
def test_winograd(images, outputs, margin):
    text = check(images, outputs, 3, margin=margin).ir()
    assert gpu.IS_TARGET or ("tj.winograd_conv" in text and " winograd " in text)
    assert "winograd" not in check((1, 16, 5, 5), 16, 3, strict_math=True).ir()


def test_one_compile_serves_every_batch():
    axes = {name: {0: tj.Dim("batch", opt=64)} for name in ("x", "upstream")}
    assert check((3, 16, 6, 5), 16, 3, batches=(1, 0, 9), dynamic_axes=axes).stats.compiles == 1


def test_a_stride_multiplies_no_zeros():
    """Each of the four places within a stride has a convolution of its own, with half the image's height."""
    slope = tj.grad(lambda x, kernels: (F.conv2d(x, kernels, stride=2, padding=1) ** 2).sum())
    slope(normal(1, 4, 16, 16), normal(6, 4, 3, 3))
    convolutions = [line for line in slope.ir().splitlines() if "tj.conv " in line]
    assert len(convolutions) == 1 + 4
    assert all("-> f32[1, 8, 8, " in line for line in convolutions)
