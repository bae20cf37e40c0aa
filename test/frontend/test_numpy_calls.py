"""Each call of numpy_calls.py gives under `trace` what it gives in NumPy."""

import ast
import copy
import warnings

import numpy as np
import pytest
import scipy.special
from numpy_calls import ARRAYS, LOWERED, TABLE
from oracle import assert_same

import tracejit as tj

GLOBALS = {
    "np": np,
    "scipy": scipy,
    "copy": copy,
    "TABLE": TABLE,
    "windows": np.lib.stride_tricks.sliding_window_view,
}


def function_of(source):
    """A function of the arrays that the statements name, which returns the value of the last. And their names."""
    tree = ast.parse(source)
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & ARRAYS.keys())
    if isinstance(tree.body[-1], ast.Expr):
        tree.body[-1] = ast.Return(tree.body[-1].value)
    body = "; ".join(map(ast.unparse, tree.body))
    namespace = dict(GLOBALS)
    exec(f"def call({', '.join(names)}): {body}", namespace)
    return namespace["call"], names


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def memory_of(results, arguments):
    """For each array: whether it can be written, whether it lies by columns, and the arguments that it overlaps."""
    return [
        (leaf.flags.writeable, np.isfortran(leaf), [np.shares_memory(leaf, argument) for argument in arguments])
        for leaf in leaves(results)
        if isinstance(leaf, np.ndarray)
    ]


@pytest.mark.parametrize("source", LOWERED, ids=lambda source: source[:40])
def test_is_one_graph(source):
    function, names = function_of(source)
    traced = tj.trace(function, symbolic=True)
    for _ in range(3):
        ours, theirs = ([copy.copy(ARRAYS[name]) for name in names] for _ in range(2))
        with warnings.catch_warnings(action="ignore"):
            expected = function(*theirs)
        actual = traced(*ours)
        assert_same(actual, expected)
        assert_same(ours, theirs)
        assert memory_of(actual, ours) == memory_of(expected, theirs)
