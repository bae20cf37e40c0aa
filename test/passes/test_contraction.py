"""Matrix products in each shape and layout that has a path of its own.

Elements are small integers, so every order of summation gives exactly NumPy's result.
"""

import gpu
import numpy as np
import pytest
from special_values import compiled

import tracejit as tj

LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2),
    "scattered": lambda x: np.repeat(x[..., ::-1, :], 2, axis=-1)[..., ::-1, ::2],
}


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def assert_product(actual, a, b):
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("m", "k", "n", "left", "right", "dtype"),
    [
        (67, 401, 203, "rows", "rows", np.float32),
        (67, 401, 203, "rows", "columns", np.float64),
        (541, 390, 530, "columns", "rows", np.float32),
        (29, 37, 41, "scattered", "scattered", np.float32),
        (50, 777, 35, "rows", "columns", np.float16),
        (16, 403, 700, "rows", "rows", np.float32),
        (5, 100, 2101, "rows", "rows", np.float64),
        (1, 784, 250, "rows", "rows", np.float32),
        (1, 2503, 37, "rows", "columns", np.float32),
        (3, 77, 21, "columns", "columns", np.float16),
        (300, 99, 1, "rows", "rows", np.float64),
        (300, 99, 3, "columns", "rows", np.float32),
        (1, 70001, 1, "rows", "scattered", np.float32),
        (1000, 3, 3, "rows", "rows", np.float32),
        (33, 1, 17, "rows", "rows", np.float32),
        (2, 0, 3, "rows", "rows", np.float32),
    ],
)
def test_live_operands(m, k, n, left, right, dtype):
    a, b = LAYOUTS[left](integers(m, k, dtype=dtype)), LAYOUTS[right](integers(k, n, dtype=dtype))
    assert_product(compiled(np.matmul, a, b), a, b)


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [(1, 784, 250, np.float32), (16, 384, 96, np.float32), (131, 803, 401, np.float64), (20, 50, 10, np.float16)],
)
def test_constant_weight(m, k, n, dtype):
    x, weight = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype)
    assert_product(compiled(lambda x: x @ weight, x, capture_as_const=True), x, weight)


@pytest.mark.parametrize(
    ("left", "right"), [((2, 3, 17, 32), (2, 3, 32, 17)), ((5, 7, 40), (40, 30)), ((4, 1, 9, 8), (3, 8, 5))]
)
def test_batches(left, right):
    a, b = integers(*left), integers(*right)
    assert_product(compiled(np.matmul, a, b), a, b)


def test_one_kernel_serves_every_size():
    product = tj.trace(lambda a, b: a @ b, symbolic=True, symbolic_shape=True)
    for m, k, n in [(40, 50, 60), (2, 3, 5), (18, 400, 130), (19, 400, 130), (600, 771, 17), (5, 9, 2100)]:
        a, b = integers(m, k), integers(k, n)
        assert_product(product(a, b), a, b)
    assert product.stats.compiles == 1


@pytest.mark.parametrize(("m", "n"), [(45, 77), (45, 1)])
def test_epilogue_is_fused(m, n):
    def layer(x, weight, bias, residual):
        return np.maximum(x @ weight + bias, 0) + residual

    inputs = integers(m, 500), integers(500, n), integers(n), integers(m, n)
    traced = tj.trace(layer, symbolic=True)
    np.testing.assert_array_equal(traced(*inputs), layer(*inputs), strict=True)
    assert traced.stats.kernels == 1


def test_nan_and_infinity_stay_in_their_row_and_column():
    a, b = integers(13, 21), integers(21, 19)
    a[-1, -1], b[0, -1] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_array_equal(compiled(np.matmul, a, b), expected)


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_long_sums_do_not_drift(layout):
    """A plain float32 loop is off by 1.4e-4."""
    a, b = np.full((2, 100_000), 0.1, np.float32), LAYOUTS[layout](np.ones((100_000, 20), np.float32))
    np.testing.assert_allclose(compiled(np.matmul, a, b), 10_000, rtol=1e-5)


def test_long_sums_are_taken_in_short_chains():
    """One chain of these 384 terms is off by 2.9e-7."""
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in [(100, 384), (384, 256)])
    errors = tj.trace(lambda a, b: a @ b, symbolic=True)(a, b) / (a.astype(np.float64) @ b) - 1
    assert errors.std() < (4e-7 if gpu.IS_TARGET else 2e-7)
