"""Gradients at special points, and the rounding of their sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tracejit as tj
import tracejit.functional as F


@pytest.mark.parametrize("level", [0, 2])
def test_slopes_stay_finite_where_an_exponential_overflows(level):
    x = np.array([-200, 0, 100], np.float32)
    softplus = (lambda x: np.log(1 + np.exp(x)), lambda x: np.log1p(np.exp(x)), F.softplus)
    for function in softplus:
        assert tj.grad(lambda x, f=function: f(x).sum(), opt_level=level)(x).tolist() == [0, 0.5, 1]
    for function in (lambda x: 1 / (1 + np.exp(-x)), F.sigmoid):
        assert_allclose(tj.grad(lambda x, f=function: f(x).sum(), opt_level=level)(x), [0, 0.25, 0], atol=1e-30)


def test_ties():
    def slopes(function, *values):
        return tj.grad(lambda x: function(x).sum())(tj.Tensor(values, "f4")).tolist()

    assert slopes(F.max, 2, 1, 2) == [1, 0, 1]
    assert slopes(lambda x: F.maximum(x[0], x[1]), 1, 1) == [0, 1]
    assert slopes(lambda x: F.clip(x, 0, 1), -1, 0, 1, 2) == [0, 1, 1, 0]
    assert slopes(lambda x: F.relu(x) + F.abs(x), 0) == [0]
    assert slopes(lambda x: F.max_pool2d(x.reshape(1, 1, 2, 2), 2), 0, 1, 1, 1) == [0, 1, 0, 0]
    assert slopes(lambda x: x**0 + x**2 + 0**x * 0, 0) == [0]


@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"symbolic_shape": True}])
@pytest.mark.parametrize("rows", [3, 3_000_000])
def test_the_gradient_of_a_row_that_is_read_a_million_times_does_not_drift(rows, options):
    def slopes(table, places):
        gradient = tj.grad(lambda table: (table[places] * 0.1).sum())(table)
        return gradient[:3], (table - tj.grad(lambda table: table[places].sum() * 0.1)(table))[:3]

    gradient, updated = tj.trace(slopes, **options)(np.ones(rows, np.float32), np.ones(1_000_000, np.int32))
    assert_allclose([gradient, 1 - updated], [[0, 1e5, 0]] * 2, rtol=1e-6)


def test_the_gradient_of_a_long_running_maximum_does_not_drift():
    gradient = tj.grad(lambda x: np.maximum.accumulate(x).sum() * 0.1)(-np.arange(1_000_000, dtype=np.float32))
    assert_allclose(gradient[:2], [1e5, 0], rtol=1e-6)


def test_the_gradient_of_a_running_sum_whose_weights_are_broadcast():
    weights = tj.Tensor([[[1.0, 2.0]]])
    slopes = tj.grad(lambda x: (F.cumsum(F.sin(x), 0) * weights).sum(), symbolic_shape=True)
    assert_allclose(slopes(F.zeros((3, 2, 2))).numpy(), np.multiply.outer([[3, 3], [2, 2], [1, 1]], [1, 2]), rtol=1e-6)


def in_branches(w):
    def step(count, x):
        return count + 1, F.cond(count >= 0, lambda: w[:1] * x, lambda: -w[:1])

    return F.scan(step, 0, F.ones((4096, 1), dtype=w.dtype))[1]


def as_values(w):
    queries = F.ones((4096 * 128, 1), dtype=w.dtype)
    return F.scaled_dot_product_attention(queries, queries[:1], w[:1, None]) / 128


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "uses",
    [
        lambda w: w[F.zeros(4096, dtype="int32")],
        lambda w: F.scan(lambda count, x: (count, w[:1] * x), 0, F.ones((4096, 1), dtype=w.dtype))[1],
        lambda w: F.concat([w[:1] * share for share in [0.5] * 16 + [4080] + [0.5] * 16]),
        in_branches,
        as_values,
    ],
)
def test_half_precision_gradients_are_summed_in_float32(dtype, uses):
    gradient = tj.grad(lambda w: uses(w).astype("float32").sum())(F.ones(2, dtype=dtype))
    assert gradient.dtype == dtype
    assert gradient.astype("float32").tolist() == [4096, 0]


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (np.nanvar, [1, np.nan, 3], [-1, 0, 1]),
        (np.nanstd, [1, np.nan, 3], [-0.5, 0, 0.5]),
        (lambda x: np.var(x, where=x == x), [1, np.nan, 3], [-1, 0, 1]),
        (lambda x: np.sinc(x).sum(), [0, 1], [0, -1]),
        (np.prod, [1e-200, 1e-200, 1e100], [1e-100, 1e-100, 0]),
        (np.prod, [[2, 0], [3, 4]], [[0, 24], [0, 0]]),
        (lambda x: tj.grad(np.prod)(x)[1], [0, 0, 3], [3, 0, 0]),
        (lambda x: tj.grad(lambda x: np.logaddexp(*x))(x)[0], [1, 1], [0.25, -0.25]),
        (lambda x: tj.grad(lambda x: np.logaddexp2(*x))(x)[0], [1, 1], [np.log(2) / 4, -np.log(2) / 4]),
        (lambda x: np.logaddexp(*x), [-np.inf, -np.inf], [0.5, 0.5]),
    ],
)
def test_slopes_at_special_points(function, x, expected):
    assert_allclose(tj.grad(function)(np.array(x, np.float64)), expected, rtol=1e-12)


def test_a_tie_in_any_pooling_has_one_gradient():
    def slopes(function, x):
        return tj.grad(lambda x: function(x).sum())(tj.Tensor(x, "f4")).numpy()[0, 0]

    ramp, flat = np.arange(16).reshape(1, 1, 4, 4), np.ones((1, 1, 4, 4))
    small_and_large = np.float32([[0, 0, 0, 0, 0], [0, 0, 0, 3, 3]])
    assert_allclose(slopes(lambda x: F.vision.roi_pooling(x, small_and_large, 1), ramp), np.diag([1, 0, 0, 1]))
    assert_allclose(slopes(lambda x: F.vision.roi_align(x, [[0, 1.2, 1.2, 1.2, 3]], 1, "max"), ramp).sum(), 1, 1e-6)
    assert_allclose(slopes(lambda x: F.adaptive_max_pool2d(x, 1), flat), np.diag([1, 0, 0, 0]))
    assert_allclose(slopes(lambda x: F.adaptive_max_pool2d(x, 2), flat), np.outer([1, 0, 1, 0], [1, 0, 1, 0]))


def test_whole_offsets_of_a_deformable_convolution_follow_the_image_s_slope():
    image, one = 5 + np.float32([0, 1, 2])[:, None] * 2 + np.float32([0, 1, 2]), F.ones((1, 1, 1, 1))

    def middle(offsets):
        return F.deformable_conv2d(image[None, None], one, offsets, F.ones((1, 1, 3, 3)))[0, 0, 1, 1]

    assert tj.grad(middle)(F.zeros((1, 2, 3, 3)))[0, :, 1, 1].tolist() == [2, 1]


def test_impossible_symbols_leave_the_gradient_of_ctc_finite():
    chances = tj.Tensor([[[0.5, 0.5], [0.5, 0.5]], [[0, 1], [0, 0]]])
    slopes = tj.grad(lambda p: F.loss.ctc_loss(p, [2, 1], [1, 1], [1, 1], reduction="sum"))(chances).numpy()
    assert_allclose(slopes[0], [[-1, -1], [0, -2]])
    assert np.isfinite(slopes).all()
