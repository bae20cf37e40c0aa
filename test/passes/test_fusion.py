"""What fusion, the plan and the loop emitter make of NumPy programs: right values, in few kernels."""

import re

import numpy as np
import pytest

import tracejit as tj
from benchmarks.applications import APPLICATIONS
from benchmarks.variants import VARIANTS
from benchmarks.workloads import KERNELS

TARGETS = ["x86-64", "avx2", "avx512-split"]
# Each reduction that runs in chunks takes a second launch to combine them.
LAUNCHES = {
    "focal_loss": 2,
    "stencil": 2,
    "standardize": 5,
    "column_softmax": 6,
    "column_range_narrow": 2,
    "huber_loss_f64": 2,
    "group_norm": 7,
    "haversine_f64": 3,
    "lennard_jones_f64": 2,
    "layer_norm_gradient": 3,
}


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    monkeypatch.setenv("TRACEJIT_TARGET", request.param)
    return request.param


def launches(function):
    return function.ir("plan").count("plan.launch")


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("name", [*KERNELS, *VARIANTS, *APPLICATIONS])
def test_workloads_are_right_and_fused(name, target):
    formula, make_inputs = (KERNELS | VARIANTS | APPLICATIONS)[name]
    inputs = make_inputs()
    traced = tj.trace(lambda *arrays: formula(np, *arrays))
    exact = formula(np, *(array.astype(np.float64) for array in inputs))
    for got, wanted in zip(as_tuple(traced(*inputs)), as_tuple(exact), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    assert launches(traced) == LAUNCHES.get(name, 1)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(70, 2), (70, 3), (70, 5), (67, 10), (37, 41), (64, 64)])
def test_transposed_blocks(shape, dtype, target):
    x = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)

    def program(x):
        return x.T.copy(), x - x.max(axis=1, keepdims=True)

    for got, wanted in zip(tj.trace(program)(x), program(x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("shape, axis", [((10**6,), 0), ((10**6, 2), 0), ((20, 10**6), 1), ((10**6, 24), 0)])
def test_long_sums_do_not_drift(shape, axis, symbolic_shape):
    total = tj.trace(lambda x: x.sum(axis=axis), symbolic_shape=symbolic_shape)(np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(total, 100000.0, rtol=5e-7)


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_long_sums_keep_infinities(special):
    x = np.ones((3, 5000), np.float32)
    x[1, 77] = special
    np.testing.assert_array_equal(tj.trace(lambda x: x.sum(axis=1))(x), [5000, special, 5000])


@pytest.mark.parametrize("symbolic_shape", [False, True])
def test_a_reshaped_reduction_runs_once_for_each_group(symbolic_shape):
    def group_norm(x, scale):
        groups = x.reshape(x.shape[0], 4, -1)
        return (groups - groups.mean(axis=-1, keepdims=True)).reshape(x.shape) * scale

    rng = np.random.default_rng(0)
    x, scale = rng.standard_normal((8, 32, 9, 9)), rng.standard_normal((32, 1, 1))
    traced = tj.trace(group_norm, symbolic_shape=symbolic_shape)
    np.testing.assert_allclose(traced(x, scale), group_norm(x, scale), atol=1e-12)
    accesses = [line for line in traced.ir("plan").splitlines() if "plan.load" in line or "plan.store" in line]
    assert not any(re.search(r"floordiv\([^,]*\bi\d", line) for line in accesses)
    assert launches(traced) == 2


def test_a_constant_can_be_both_updated_and_read():
    def program(x):
        result = np.zeros_like(x)
        result[:4] = np.maximum(x, 0)[4:]
        return result

    np.testing.assert_array_equal(tj.trace(program)(np.arange(8.0) - 5), [0, 0, 1, 2, 0, 0, 0, 0])


def test_a_value_is_stored_on_the_way_to_an_argmax_of_one_element():
    def program(x):
        doubled = x * 2
        return doubled, np.argmax(doubled > 3, axis=1)

    x = np.arange(50.0).reshape(50, 1)
    np.testing.assert_equal(tj.trace(program)(x), (x * 2, np.zeros(50)))


def test_an_unrolled_loop_compiles_its_body_once():
    def program(x):
        for row in range(1, 50):
            x[row] = np.tanh(x[row - 1]) + x[row]

    x = np.random.default_rng(0).standard_normal((50, 300))
    expected = x.copy()
    program(expected)
    traced = tj.trace(program)
    traced(x)
    np.testing.assert_allclose(x, expected, rtol=1e-12, atol=1e-14)
    plan = traced.ir("plan")
    assert plan.count("plan.kernel") <= 2
    assert "plan.copy" not in plan


def assert_same_as_numpy(program, *arrays, **options):
    traced = tj.trace(program, **options)
    for got, wanted in zip(as_tuple(traced(*arrays)), as_tuple(program(*arrays)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-12, strict=True)
    return traced


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("shape", [(1, 33, 5, 3), (3, 701, 7, 2), (20, 40, 2, 5)])
def test_groups_with_their_channels_last(shape, symbolic_shape, target):
    def program(x):
        return (x - x.mean(axis=(1, 3), keepdims=True)) / x.max(axis=(1, 3), keepdims=True), x.sum(axis=(0, 1, 3))

    x = np.random.default_rng(0).standard_normal(shape)
    assert_same_as_numpy(program, x, symbolic_shape=symbolic_shape)


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("rows", [33, 130, 131, 40001])
def test_few_columns_of_many_rows(rows, symbolic_shape, target):
    x = np.random.default_rng(0).standard_normal((rows, 4))
    x[-1, 0], x[-2, 1], x[0, 2] = np.nan, np.inf, 99
    assert_same_as_numpy(lambda x: (x.sum(axis=0), x.max(axis=0), x.min(axis=0)), x, symbolic_shape=symbolic_shape)


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize("rows", [16384, 20011])
def test_a_deep_product_is_a_batch(rows, symbolic_shape):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, rows, 12)).astype(np.float64)
    traced = assert_same_as_numpy(lambda x, y: x.T @ y[:, :7], x, y, symbolic_shape=symbolic_shape)
    assert re.search(r"tj.matmul .* -> f64\[16, ", traced.ir())
    np.testing.assert_array_equal(traced(x[:5], y[:5]), x[:5].T @ y[:5, :7])


def test_sliding_windows_and_repeats_run_in_vectors(target):
    x = np.random.default_rng(0).standard_normal((37, 41, 3))
    assert_same_as_numpy(lambda x: (x.repeat(2, 1), np.tile(x, (1, 1, 2))), x)
    windows = assert_same_as_numpy(lambda x: np.lib.stride_tricks.sliding_window_view(x, 9).sum(-1), x.ravel())
    assert "floordiv" not in windows.ir("plan")


@pytest.mark.parametrize(
    "program",
    [
        lambda x: np.einsum("ij,jk,kl->il", x + 1, x * 2, x),
        lambda x: tj.functional.vision.grid_sample(x[None, None] + 1, x.reshape(1, 4, 2, 2)),
    ],
    ids=["einsum", "grid_sample"],
)
def test_an_op_keeps_no_operand_alive(program):
    """Whatever outlives the body must be stored, as a closure's values do if it calls itself."""
    traced = tj.trace(program)
    traced(np.ones((4, 4), np.float32))
    assert traced.ir().count("tj.output") == 1


def test_arms_of_a_select_share_their_dear_op():
    def program(p, label):
        return np.where(label > 0.5, 3 * np.log(p), p * np.log(1 - p))

    p, label = np.random.default_rng(0).random((2, 100))
    p[0], label[0] = 0, 0
    with np.errstate(divide="ignore"):
        assert assert_same_as_numpy(program, p, label).ir().count("tj.log") == 1


def test_arms_of_a_select_keep_their_constant_divisors():
    x = np.arange(-50, 50)
    assert assert_same_as_numpy(lambda x: np.where(x > 7, x // 3, x // 5), x).ir().count("tj.floor_div") == 2


@pytest.mark.parametrize("second, kernels", [(slice(8, 16), 1), (slice(7, 15), 2)])
def test_a_dear_value_is_stored_only_if_its_parts_overlap(second, kernels):
    def program(x):
        dear = np.tanh(np.exp(np.sin(x)) * np.log1p(x * x))
        return dear[:, :8] * dear[:, second]

    assert launches(assert_same_as_numpy(program, np.random.default_rng(0).standard_normal((50, 16)))) == kernels


def test_a_lookup_among_weights_is_done_ahead_unless_its_error_would_lose_a_write():
    table, places = tj.Tensor(np.arange(8.0)), tj.Tensor([5, 1])

    def scale(x):
        return x * table[places]

    def count_and_scale(x):
        x += 1
        return scale(x)

    pure, writing = tj.trace(scale), tj.trace(count_and_scale)
    np.testing.assert_array_equal(pure(tj.Tensor([1.0, 2.0])).numpy(), [5, 2])
    assert "tj.gather" not in pure.ir().partition("@main")[2]
    places[0] = 8
    for traced, left in (pure, [1, 2]), (writing, [2, 3]):
        with pytest.raises(IndexError, match=r"test_fusion.py:\d+"):
            traced(x := tj.Tensor([1.0, 2.0]))
        np.testing.assert_array_equal(x.numpy(), left)
    places[0] = 2
    np.testing.assert_array_equal(pure(tj.Tensor([1.0, 2.0])).numpy(), [2, 2])
