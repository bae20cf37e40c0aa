"""bfloat16 Tensors. NumPy has no such arithmetic, so the oracle computes in a wider type and looks the result up."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from capsules import NAME, open_capsule
from ml_dtypes import bfloat16
from oracle import integers, normal

import tracejit as tj
import tracejit.functional as F

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY_VALUE = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)
# Ascending, and by their bits. 2^128 stands for infinity.
MAGNITUDES = np.r_[(np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).astype(np.longdouble), 2.0**128]
TIES = (MAGNITUDES[1:] + MAGNITUDES[:-1]) / 2


def rounded(values):
    exact = np.asarray(values).astype(np.longdouble)
    below, above = (np.searchsorted(TIES, abs(exact), side) for side in ("left", "right"))
    bits = np.where(below % 2 == 0, below, above) | np.signbit(exact) << 15
    return np.where(np.isnan(exact), 0x7FC0, bits).astype(np.uint16).view(bfloat16)


def wide(array):
    return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def assert_equal(tensor, expected):
    actual = tensor.numpy()
    assert actual.dtype == bfloat16
    np.testing.assert_array_equal(wide(actual), wide(expected), strict=True)
    zeros = wide(expected) == 0
    np.testing.assert_array_equal(np.signbit(wide(actual))[zeros], np.signbit(wide(expected))[zeros])


def around_ties(dtype):
    if np.dtype(dtype).kind == "f":
        ties = TIES[::7].astype(dtype)
        near = np.r_[ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 0, np.inf, np.nan, np.finfo(dtype).max]
        return np.r_[near, -near].astype(dtype)
    info = np.iinfo(dtype)
    near = [sign * int(tie) + step for tie in TIES[TIES > 1] for step in (-1, 0, 1) for sign in (1, -1)]
    return np.array([info.min, info.max, *(each for each in near if info.min <= each <= info.max)], dtype)


@pytest.mark.parametrize("source", "float16 float32 float64 int8 uint16 int32 uint32 int64 uint64".split())
def test_a_cast_rounds_once(source):
    x = around_ties(source)
    assert_equal(tj.Tensor(x, source).astype("bfloat16"), rounded(x))


@pytest.mark.parametrize("source", ["float64", "int64"])
def test_a_folded_cast_rounds_alike(source):
    numbers = around_ties(source)[::997]
    folded = tj.trace(lambda: [tj.Tensor(number.item(), source).astype(bfloat16) for number in numbers])
    assert_equal(F.stack(folded()), rounded(numbers))


def test_every_value_widens():
    x, exact = tj.Tensor(EVERY_VALUE), wide(EVERY_VALUE)
    for dtype in "float16", "float32", "float64", "bool":
        np.testing.assert_array_equal(x.astype(dtype).numpy(), exact.astype(dtype), strict=True)
    np.testing.assert_array_equal(x.astype("int16").numpy(), np.trunc(np.clip(np.nan_to_num(exact), -32768, 32767)))


def test_each_op_rounds_also_in_a_fused_kernel():
    x, y = np.random.default_rng(0).choice(EVERY_VALUE, (2, 5001))
    y[::2] = rounded(wide(x[::2]) * normal(2501))

    def formulas(x, y):
        return x * y + x, x / y - 0.3, F.sqrt(abs(x)), F.where(x < y, -x, F.floor(y))

    traced, a, b = tj.trace(formulas), wide(x), wide(y)
    expected = wide(rounded(a * b)) + a, wide(rounded(a / b)) - wide(rounded([0.3])), np.sqrt(abs(a))
    for function in formulas, traced:
        results = function(tj.Tensor(x), tj.Tensor(y))
        for actual, exact in zip(results, [*expected, np.where(a < b, -a, np.floor(b))], strict=True):
            assert_equal(actual, rounded(exact))
    assert traced.stats.kernels == 1


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid"])
def test_a_math_function_is_within_half_a_unit(name):
    x = EVERY_VALUE[abs(wide(EVERY_VALUE)) < 80]
    exact = 1 / (1 + np.exp(-wide(x))) if name == "sigmoid" else getattr(np, name)(wide(x))
    actual, finite = getattr(F, name)(x).numpy(), np.isfinite(exact)
    assert actual.dtype == bfloat16
    np.testing.assert_array_equal(wide(actual)[~finite], exact[~finite])
    unit = 2.0 ** (np.floor(np.log2(np.maximum(abs(exact), 2.0**-126))) - 7)
    assert (abs(wide(actual) - exact) / unit)[finite].max() <= 0.501


def test_sums_are_taken_in_float32():
    ones = F.ones((3000, 5), dtype="bfloat16")
    assert_equal(ones.sum(axis=0), rounded([3000] * 5))
    assert_equal(F.cumsum(ones, 0)[:, 0], rounded(np.arange(1, 3001)))
    assert ones.mean().item() == 1


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(70, 333, 45), (1, 500, 33), (40, 99, 1)])
def test_a_product_is_summed_in_float32(m, k, n, is_constant):
    a, b, bias = (rounded(integers(*shape)) for shape in [(m, k), (k, n), (n,)])
    weight, shift = tj.Tensor(b), tj.Tensor(bias)
    traced = tj.trace(lambda a: a @ weight + shift, capture_as_const=is_constant)
    assert_equal(traced(tj.Tensor(a)), rounded(wide(rounded(wide(a) @ wide(b))) + wide(bias)))


def test_ordering_pooling_indexing_and_loops():
    x = rounded(normal(1, 2, 4, 6))
    t, exact = tj.Tensor(x), wide(x)
    assert_equal(F.sort(t[0, 0])[0], rounded(np.sort(exact[0, 0])))
    assert F.argmax(t).item() == exact.argmax()
    assert_equal(F.max_pool2d(t, 2), rounded(exact.reshape(1, 2, 2, 2, 3, 2).max(axis=(3, 5))))
    assert_equal(t[t > 0], x[exact > 0])
    step = tj.Tensor(1, "bfloat16")
    _, total = F.while_loop(lambda i, total: i < 300, lambda i, total: (i + 1, total + step), (0, step * 0))
    assert_equal(total, rounded(256))
    assert F.isnan(tj.Tensor([np.nan, 1], "bfloat16")).tolist() == [True, False]


@pytest.mark.parametrize(
    ("other", "result"), [(2.5, "bfloat16"), (bfloat16(2), "bfloat16"), ("float16", "float32"), ("int8", "float32")]
)
def test_promotion(other, result):
    operand = F.ones(2, dtype=other) if isinstance(other, str) else other
    assert (F.ones(2, dtype="bfloat16") * operand).dtype.name == result


def test_ndarrays_keep_the_arithmetic_of_ml_dtypes():
    def function(x, half):
        return half.sum(), x.astype(bfloat16).sum(), x + half, x.sum(dtype=bfloat16), np.ones(2, bfloat16) * x[0]

    arguments = np.ones(1000, np.float32), np.ones(1000, bfloat16)
    traced = tj.trace(function)
    for _ in range(3):
        for actual, expected in zip(traced(*arguments), function(*arguments), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_memory_is_shared_through_dlpack():
    t = tj.Tensor([1, 2.5], "bfloat16")
    capsule = t.__dlpack__(max_version=(1, 0))
    described = open_capsule(capsule, NAME).contents
    assert (described.code, described.bits) == (4, 16)
    other = tj.from_dlpack(t)
    other += 1
    assert t.tolist() == pickle.loads(pickle.dumps(t)).tolist() == [2, 3.5]


def test_a_file_runs_from_python_and_from_the_shell(tmp_path):
    x, weight = rounded(integers(3, 8)), tj.Tensor(integers(8, 2), "bfloat16")
    expected = rounded(wide(x) @ wide(weight.numpy()))
    traced = tj.trace(lambda x: x @ weight, capture_as_const=True, check=True)
    traced(tj.Tensor(x))
    np.save(tmp_path / "x.npy", x)
    traced.dump(tmp_path / "f.tj", input_data=[str(tmp_path / "x.npy")])
    loaded = tj.load(tmp_path / "f.tj")
    assert_equal(loaded(tj.Tensor(x)), expected)
    np.testing.assert_array_equal(loaded(x), expected, strict=True)
    command = [Path(tj.__file__).parent / "bin/tj-run", "f.tj", "-i", "x.npy"]
    assert f" {wide(expected)[0, 0]:g} " in subprocess.check_output(command, cwd=tmp_path, text=True)
    subprocess.run([*command, "-o", "y.npy"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy").view(bfloat16), expected)


def test_ml_dtypes_is_imported_at_the_first_use_even_in_a_trace():
    script = """if True:
        import sys, tracejit as tj
        x = tj.Tensor([1.001]) * 2
        assert "ml_dtypes" not in sys.modules
        traced = tj.trace(lambda x: tj.functional.sigmoid(x.astype("bfloat16") - 2), symbolic=True)
        print(*(repr(traced(x).item()) for _ in range(3)), traced(x).dtype)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0.5 0.5 0.5 bfloat16\n"
