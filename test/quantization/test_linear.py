import numpy as np
import pytest

import tracejit as tj
from tracejit.quantization import dequantize_linear, fake_quantize, quantize_linear


def test_ties_go_to_even_and_the_ends_saturate():
    x = np.array([-1e9, -64.25, -0.75, -0.25, 0.25, 0.75, 1.25, 63.75, np.inf], np.float32)
    assert quantize_linear(x, 0.5).tolist() == [-128, -128, -2, 0, 0, 2, 2, 127, 127]
    assert quantize_linear(x, 0.5, 3, "uint8").tolist() == [0, 0, 1, 3, 3, 5, 5, 131, 255]
    assert quantize_linear(x, 0.5, bits=4).tolist() == [-8, -8, -2, 0, 0, 2, 2, 7, 7]
    assert quantize_linear(x, 0.5, 0, "uint8", bits=4).tolist() == [0, 0, 0, 0, 0, 2, 2, 15, 15]


def test_each_channel_has_its_own_grid():
    x = np.random.default_rng(0).standard_normal((4, 3, 5), np.float32) * 20
    scale, zero = np.array([0.125, 0.5, 2], np.float32), np.array([0, 100, 255], np.uint8)
    expected = np.clip(np.rint(x / scale[:, None]) + zero[:, None], 0, 255)
    q = quantize_linear(x, scale, zero, "uint8", axis=1)
    np.testing.assert_array_equal(q.numpy(), expected.astype(np.uint8), strict=True)
    restored = (expected - zero[:, None]) * scale[:, None]
    np.testing.assert_array_equal(dequantize_linear(q, scale, zero, axis=-2).numpy(), restored, strict=True)
    np.testing.assert_array_equal(fake_quantize(x, scale, zero, "uint8", axis=1).numpy(), restored, strict=True)


@pytest.mark.parametrize("wrap", [lambda function: function, tj.trace])
def test_the_gradient_passes_where_nothing_is_clipped(wrap):
    x = np.array([[-3.0, -2.4, 0.3, 1.3, 1.4], [-9.0, -0.1, 0.7, 2.7, 9.0]], np.float32)
    scale, weights = np.array([0.25, 0.5], np.float32), np.arange(1, 11, dtype=np.float32).reshape(2, 5)

    def loss(x, scale):
        return (fake_quantize(x, scale, 2, axis=0, bits=4) * weights).sum()

    of_x, of_scale = wrap(tj.grad(loss, (0, 1)))(tj.Tensor(x), tj.Tensor(scale))
    is_inside = np.array([[0, 1, 1, 1, 0], [0, 1, 1, 1, 0]])
    np.testing.assert_array_equal(of_x.numpy(), weights * is_inside)
    steps = x / scale[:, None]
    slopes = np.where(is_inside, np.rint(steps) - steps, np.where(x < 0, -10, 5))
    np.testing.assert_allclose(of_scale.numpy(), (weights * slopes).sum(1), rtol=1e-5)


def test_bad_arguments_name_the_line():
    x = np.ones((2, 3), np.float32)
    for call, error, message in [
        (lambda: quantize_linear(x, 0.0), ValueError, "the scale must be positive"),
        (lambda: quantize_linear(x, 1.0, 0, "int16"), ValueError, "dtype must be one of"),
        (lambda: fake_quantize(x, 1.0, bits=9), ValueError, "bits must be one of"),
        (lambda: fake_quantize(x, x[0], axis=0), ValueError, "needs a vector of 2"),
        (lambda: quantize_linear(x.astype(np.int8), 1.0), TypeError, "needs floats"),
        (lambda: dequantize_linear(x, 1.0), TypeError, "needs integers"),
    ]:
        with pytest.raises(error, match=rf"test_linear.py:\d+: .*{message}"):
            call()
