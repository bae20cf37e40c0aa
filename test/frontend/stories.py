"""Programs with state, each driven twice: plain and traced. Both runs must see the same."""

import collections
import dataclasses
import functools

import numpy as np
import pytest
from oracle import assert_same, normal

import tracejit as tj

V, A = normal(6), normal(4, 6)
CALLS = range(5)


def seen(value):
    """A copy that shows all that a caller could tell apart."""
    if isinstance(value, tj.Tensor):
        return type(value).__name__, value.numpy(), seen(vars(value))
    if isinstance(value, np.ndarray):
        return np.array(value)
    if isinstance(value, dict):
        return type(value).__name__, {key: seen(item) for key, item in value.items()}
    if isinstance(value, list | tuple | collections.deque):
        return type(value).__name__, [seen(item) for item in value]
    if dataclasses.is_dataclass(value):
        return type(value).__name__, [seen(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return (type(value).__name__, seen(vars(value))) if hasattr(value, "__dict__") else value


def raised(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, LookupError, ValueError, TypeError, AttributeError) as error:
        return "ValueError" if isinstance(error, ValueError) else type(error).__name__


def story(program):
    """Makes a test of a generator that takes a decorator, and yields what its caller sees."""

    @pytest.mark.parametrize("options", [{}, {"symbolic_shape": True}, {"capture_as_const": True}], ids=str)
    def test(options):
        expected = [seen(value) for value in program(lambda function: function)]
        for step, value in enumerate(program(functools.partial(tj.trace, **options))):
            try:
                assert_same(seen(value), expected[step])
            except AssertionError as error:
                error.add_note(f"step {step}: {seen(value)} is not {expected[step]}")
                raise
        assert step + 1 == len(expected)

    return test
