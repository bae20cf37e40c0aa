"""Loops and weights share and reuse buffers; no value may change while something can still see it."""

import numpy as np
import pytest

import tracejit as tj
import tracejit.functional as F


def swap(loop, a, b):
    return loop(lambda i, a, b: i < 3, lambda i, a, b: (i + 1, b, a + 1), (a[0] * 0, a, b))


def same_start(loop, a, b):
    start = a * 2
    return loop(lambda i, x, y: i < 3, lambda i, x, y: (i + 1, x + start, y - x), (a[0] * 0, start, start))


def reversal(loop, a, b):
    return (*loop(lambda i, x: i < 3, lambda i, x: (i + 1, x[::-1] * 2 + x), (a[0] * 0, a + b)), a + b)


def next_value_in_the_test(loop, a, b):
    return loop(lambda x, y: (x + 1).sum() < 5000, lambda x, y: (x + 1, x), (a, b))


def nested(loop, a, b):
    def body(i, x):
        _, y = loop(lambda j, y: j < i, lambda j, y: (j + 1, y + x), (i * 0, x))
        return i + 1, y - x + b

    return loop(lambda i, x: i < 4, body, (a[0] * 0, a))


def never_runs(loop, a, b):
    return loop(lambda x, y: x.sum() < 0, lambda x, y: (y, y), (a, b))


def python_loop(condition, body, state):
    while condition(*state):
        state = body(*state)
    return state


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@pytest.mark.parametrize("program", [swap, same_start, reversal, next_value_in_the_test, nested, never_runs])
def test_loops(program, opt_level):
    a, b = np.arange(70, dtype=np.int32), np.arange(70, dtype=np.int32) % 5
    tensors = tj.Tensor(a), tj.Tensor(b)
    traced = tj.trace(lambda a, b: program(F.while_loop, a, b), symbolic=True, opt_level=opt_level)
    for got, wanted in zip((*traced(*tensors), *tensors), (*program(python_loop, a, b), a, b), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)
    assert "plan.while" in traced.ir("plan")


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_preparing_a_weight_leaves_it_for_its_other_uses(opt_level):
    rng = np.random.default_rng(0)
    x, w, scale = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(5, 20), (20, 20), (20,)])

    def program(x, w, scale):
        return x @ (w * scale), x @ w.T + (w + 1)[3], w.sum(axis=0), w[::2]

    weights = tj.Tensor(w), tj.Tensor(scale)
    traced = tj.trace(lambda x: program(x, *weights), capture_as_const=True, opt_level=opt_level)
    for got, wanted in zip(traced(tj.Tensor(x)), program(x, w, scale), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)
    assert ("@prepare" in traced.ir()) == (opt_level > 0)
