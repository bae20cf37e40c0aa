"""The vector math stays within the budgets of docs/numerics.md, against an oracle of higher precision. Its gradients
are that oracle's slopes."""

import math

import numpy as np
import pytest
from special_values import FLOATS, compiled, identical, operands

import tracejit as tj
import tracejit.functional as F
from tracejit import _core

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erf(x):
    """By the series with positive terms, which loses nothing to cancellation."""
    x = np.clip(x, -7, 7)
    term = total = x
    for i in range(1, 170):
        term = term * (2 * x * x / (2 * i + 1))
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1)))


def power(x, y):
    """glibc's long double `pow` is wrong for -inf to a huge power."""
    return np.where(np.isinf(x), np.power(x.astype(np.float64), y.astype(np.float64)), np.power(x, y))


# The oracle, its arity, and the budgets in units in the last place for float16, float32 and float64.
FUNCTIONS = {
    "sqrt": (np.sqrt, 1, (0.501, 0.501, 0.501)),
    "exp": (np.exp, 1, (0.501, 2.5, 1.5)),
    "expm1": (np.expm1, 1, (0.501, 2, 2.5)),
    "log": (np.log, 1, (0.501, 1.5, 2)),
    "log1p": (np.log1p, 1, (0.501, 2, 2)),
    "sin": (np.sin, 1, (0.501, 2.5, 3)),
    "cos": (np.cos, 1, (0.501, 2.5, 3)),
    "tanh": (np.tanh, 1, (0.501, 3, 3)),
    "erf": (erf, 1, (0.501, 3.5, 1.5)),
    "pow": (power, 2, (0.501, 0.6, 1)),
    "atan2": (np.arctan2, 2, (0.501, 2, 2)),
}


def run(name, *inputs):
    return compiled(getattr(F, name), *(tj.Tensor(x, dtype=x.dtype) for x in inputs)).numpy()


def ulp_errors(actual, exact):
    """Infinite where a NaN, an infinity or an exact zero is not matched, sign included."""
    rounded = exact.astype(actual.dtype)
    below_largest = np.nextafter(np.finfo(actual.dtype).max, actual.dtype.type(0))
    errors = np.abs(actual - exact) / np.spacing(np.minimum(np.abs(rounded), below_largest))
    is_special = ~np.isfinite(rounded) | ~np.isfinite(actual) | (exact == 0)
    return np.where(is_special, np.where(identical(actual, rounded), 0, np.inf), errors)


def inputs_for(name, dtype):
    inputs = operands(dtype, FUNCTIONS[name][1], 5000)
    if name == "pow":
        # Results near the ends of the range magnify the logarithm's error most.
        rng = np.random.default_rng(1)
        bases = rng.uniform(0.5, 2, 20000)
        exponents = rng.uniform(-1, 1, bases.size) * math.log(np.finfo(dtype).max) / np.log(bases)
        return [np.r_[old, new.astype(dtype)] for old, new in zip(inputs, (bases, exponents), strict=True)]
    if dtype == np.float16 and len(inputs) == 1:
        return [np.arange(2**16, dtype=np.uint16).view(dtype)]
    return inputs


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_budget(name, dtype):
    oracle, _, budgets = FUNCTIONS[name]
    inputs = inputs_for(name, dtype)
    actual = run(name, *inputs)
    exact = oracle(*(x.astype(np.longdouble if dtype == np.float64 else np.float64) for x in inputs))
    errors = ulp_errors(actual, exact)
    worst = errors.argmax()
    assert actual.dtype == dtype
    assert errors[worst] <= budgets[FLOATS.index(dtype)], f"{[x[worst] for x in inputs]} gave {actual[worst]}"


@pytest.mark.parametrize("name", _core.math_functions)
def test_gradient(name):
    """Every math function needs its row in FUNCTIONS. Points outside its domain are left out."""
    oracle, count, _ = FUNCTIONS[name]
    grid = np.meshgrid(*[np.array([-2.3, -0.9, -0.3, 0, 0.2, 0.7, 1.1, 2.4, 8.3], np.longdouble)] * count)
    points = np.reshape(grid, (count, -1))
    step = np.longdouble(2) ** -24
    slopes = [
        (oracle(*(points + shift)) - oracle(*(points - shift))) / (2 * step)
        for shift in step * np.eye(count)[..., None]
    ]
    is_smooth = (np.abs(slopes) < 1e6).all(axis=0)
    assert is_smooth.sum() >= 4
    weights = tj.Tensor(np.arange(is_smooth.sum()) + 0.5, "f8")
    gradient = tj.grad(lambda *operands: (getattr(F, name)(*operands) * weights).sum(), range(count))
    actual = gradient(*(tj.Tensor(x[is_smooth].astype("f8"), "f8") for x in points))
    for found, slope in zip(actual, slopes, strict=True):
        np.testing.assert_allclose((found / weights).numpy(), slope[is_smooth].astype("f8"), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_values_that_code_relies_on(dtype):
    def at(name, *values):
        return run(name, np.array(values, dtype)).tolist()

    assert at("exp", 0, -1e4, -1e9, -np.inf) == [1, 0, 0, 0]
    assert at("tanh", 20, -20, 1e9, -np.inf) == at("erf", 6, -6, 1e9, -np.inf) == [1, -1, 1, -1]
    assert at("cos", 0, -0.0, 1e-20, -1e-20) == [1, 1, 1, 1]


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_representable_powers_are_exact(dtype):
    cases = [(base, n) for base in range(-50, 51) for n in range(53) if abs(base) ** n < 1 / np.finfo(dtype).eps]
    bases, exponents = np.array(cases, dtype).T
    assert run("pow", bases, exponents).tolist() == [base**n for base, n in cases]
