"""Inputs, and the comparison with what plain NumPy gives."""

import copy

import numpy as np

import tracejit as tj

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12, "complex64": 2e-5, "complex128": 1e-12}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(*shape, low=-9, high=10, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def assert_same(actual, expected):
    """In structure, type, dtype and shape, and in value up to rounding. A Tensor stands for an ndarray."""
    if isinstance(actual, tj.Tensor):
        actual, expected = actual.numpy(), np.asarray(expected)
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted)
    elif isinstance(expected, np.ndarray | np.generic):
        tolerance = TOLERANCES.get(expected.dtype.name, 0)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if tolerance:
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    else:
        assert actual == expected


def check_call(traced, plain, *arguments):
    """Both give the same result, and leave their arguments the same."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        expected = plain(*theirs)
    assert_same(traced(*ours), expected)
    assert_same(ours, theirs)


def check(function, *arguments, **options):
    """Three calls, as the third may skip the body."""
    traced = tj.trace(function, **options)
    for _ in range(3):
        check_call(traced, function, *arguments)
    return traced


def is_skipped(traced):
    return "The body is skipped." in traced.explain()
