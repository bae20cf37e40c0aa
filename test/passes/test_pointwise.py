"""Each exactly specified pointwise primitive, on each dtype, is bit-equal to NumPy."""

import numpy as np
import pytest
from special_values import DTYPES, FLOATS, INTEGERS, compiled, identical, operands

import tracejit as tj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# By the kinds of dtype that they take.
UFUNCS = {
    "biuf": [np.maximum, np.minimum, np.equal, np.not_equal, np.less, np.less_equal],
    "iuf": [np.negative, np.abs, np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.fmod],
    "biu": [np.invert, np.bitwise_and, np.bitwise_or, np.bitwise_xor],
    "iu": [np.left_shift, np.right_shift],
    "f": [np.floor, np.ceil, np.trunc, np.rint, np.sqrt, np.divide, np.copysign],
}


def assert_identical(name, inputs, actual, expected):
    assert actual.dtype == expected.dtype, name
    if name in ("maximum", "minimum") and actual.dtype.kind == "f":
        actual, expected = actual + 0, expected + 0  # Which of two zeros wins differs among NumPy's own loops.
    wrong = np.flatnonzero(~identical(actual, expected))[:5]
    assert wrong.size == 0, f"{name} of {[x[wrong] for x in inputs]} gave {actual[wrong]}, not {expected[wrong]}"


def check_against_numpy(function, *inputs):
    """`function` gives a dict of arrays."""
    actual = compiled(function, *inputs)
    for name, expected in function(*inputs).items():
        assert_identical(name, inputs, actual[name], expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs(dtype):
    ufuncs = [ufunc for kinds, group in UFUNCS.items() if dtype.kind in kinds for ufunc in group]

    def apply_all(x, y):
        return {"where": np.where(x < y, y, x)} | {ufunc.__name__: ufunc(*(x, y)[: ufunc.nin]) for ufunc in ufuncs}

    check_against_numpy(apply_all, *operands(dtype, 2, 1000))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.float32])
def test_constant_operands(dtype):
    constants = np.array([0, 1, 4, 7, -1, -3]).astype(dtype)

    def apply_all(x):
        quotients = {f"// {c}": x // c for c in constants}
        remainders = {f"% {c}": x % c for c in constants}
        return quotients | remainders | {"maximum": np.maximum(x, 0), "minimum": np.minimum(3, x)}

    check_against_numpy(apply_all, *operands(np.dtype(dtype), 1, 1000))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_power(dtype):
    x, y = operands(dtype, 2, 1000)
    # NumPy raises for a negative exponent, so only one that cannot be negative is compiled.
    check_against_numpy(lambda x: {f"** {n}": x**n for n in (0, 5, 77)}, x)
    if dtype.kind == "u":
        check_against_numpy(lambda x, y: {"power": x**y}, x, y)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("exponent", [2, 0.5, -1])
def test_powers_that_numpy_has_other_functions_for(exponent, level):
    x = np.concatenate([[-np.inf, -0.0, 0.0], np.random.default_rng(0).normal(size=1000)])
    with np.errstate(all="ignore"):
        expected = x**exponent
    result = tj.trace(lambda x: x**exponent, symbolic=True, opt_level=level)(x)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(np.signbit(result[1:3]), np.signbit(expected[1:3]))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_multiply_add_rounds_once_or_twice(dtype):
    """(1 + e)(1 - e) - 1 is -e^2 if fused, and 0 if not."""
    e = np.finfo(dtype).eps * np.arange(1, 38, dtype=dtype)
    inputs = 1 + e, 1 - e, np.full_like(e, -1)
    actual = compiled(lambda a, b, c: a * b + c, *inputs)
    assert np.array_equal(actual, -e * e) or not actual.any()
    assert not compiled(lambda a, b, c: a * b + c, *inputs, strict_math=True).any()


def saturating_cast(x, dtype):
    if x.dtype.kind == "f" and dtype.kind in "iu":
        info = np.iinfo(dtype)
        x = np.clip(np.nan_to_num(x.astype(np.longdouble)), info.min, info.max)
    return x.astype(dtype)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    (x,) = operands(source, 1, 3000)
    if source == np.float16:
        x = np.arange(2**16, dtype=np.uint16).view(source)
    elif source.kind == "f":
        # Ties between halves, and values that rounding by way of float32 would turn into ties.
        halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(source)
        ties = (halves[1:] + halves[:-1]) / 2
        x = np.r_[x, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    results = compiled(lambda x: [x.astype(dtype) for dtype in DTYPES], x)
    for dtype, actual in zip(DTYPES, results, strict=True):
        assert_identical(f"cast to {dtype}", (x,), actual, saturating_cast(x, dtype))


def test_any_nonzero_byte_is_true():
    flags = np.arange(256, dtype=np.uint8)
    both, count = compiled(lambda a, b: (a & b, a.astype(np.int32)), flags.view(bool), flags[::-1].copy().view(bool))
    assert both.view(np.uint8).tolist() == [0] + [1] * 254 + [0]
    assert count.tolist() == [0] + [1] * 255


@pytest.mark.parametrize(("wide", "narrow"), [("int32", "int16"), ("int32", "int8"), ("int64", "int32")])
def test_a_last_lane_that_is_narrowed_leaves_its_neighbours_alone(wide, narrow):
    a = np.random.default_rng(0).integers(1, 99, (65, 65)).astype(wide)
    np.testing.assert_array_equal(compiled(lambda a: a.T.astype(narrow, order="C"), a), a.T.astype(narrow), strict=True)
