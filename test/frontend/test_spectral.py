"""`F.fft` and `F.ifft`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import normal

import tracejit as tj
import tracejit.functional as F


@pytest.mark.parametrize("length", [1, 7, 64, 97, 400, 8192])
def test_transforms(length):
    x = normal(3, length) + 1j * normal(3, length)[::-1]
    spectrum, back = tj.trace(lambda x: (y := F.fft(x), F.ifft(y)))(x)
    assert_allclose(spectrum.numpy(), np.fft.fft(x), atol=1e-5 * length**0.5, strict=True)
    assert_allclose(back.numpy(), x, atol=1e-5, strict=True)


@pytest.mark.parametrize("n", [None, 4, 9])
def test_an_axis_is_cut_or_padded(n):
    x = normal(6, 2).astype(np.float64)
    assert_allclose(F.fft(tj.Tensor(x, x.dtype), n, 0).numpy(), np.fft.fft(x, n, 0), atol=1e-13, strict=True)


def test_a_long_transform_is_split():
    traced = tj.trace(F.fft)
    traced(tj.Tensor(normal(4096)))
    assert "4096, 4096" not in traced.ir("traced")


def test_no_points():
    with pytest.raises(tj.ShapeError, match="at least one point"):
        F.fft(normal(3), 0)
