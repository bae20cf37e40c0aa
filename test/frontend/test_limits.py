"""What docs/limits.md states: a clear refusal at each limit, and no hidden one short of them."""

import functools
import io
import sys

import numpy as np
import pytest
from oracle import assert_same, check, integers

import tracejit as tj
import tracejit.functional as F


def test_sixteen_axes():
    check(lambda x: (np.sort(x.T * 2) + x.sum(3)).cumsum(0), integers(*[2, 1] * 8))
    assert tj.trace(lambda x: x + 1)(np.ones((1,) * 17)).ndim == 17  # NumPy computes it.


@pytest.mark.parametrize(
    "more",
    [
        lambda x: x[None],
        lambda x: F.stack([x, x]),
        lambda x: x.reshape((1,) * 40),
        lambda x: x[F.zeros((1, 1), dtype="int32")],
        lambda x: F.scan(lambda x, _: (x, x), x, length=2),
        lambda x: tj.Tensor(x.numpy()[None]),
    ],
)
def test_a_seventeenth_axis_is_refused(more):
    with pytest.raises((tj.ShapeError, TypeError), match=r"test_limits.py.* 16 axes"):
        more(F.ones((1,) * 16))


def nested(x, depth):
    if depth == 0:
        return x + 1
    if depth % 2:
        return F.cond(x > 0, lambda: nested(x, depth - 1), lambda: x)
    return F.scan(lambda x, _: (nested(x, depth - 1), None), x, length=1)[0]


def test_nesting(request):
    request.addfinalizer(functools.partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(10_000)
    traced = tj.trace(nested, capture_as_const=True)
    for depth in 65, 3000:
        with pytest.raises(tj.TraceError, match="nested more than 64 deep"):
            traced(tj.Tensor(1.0), depth)
    assert traced(tj.Tensor(1.0), 64).item() == 2
    traced.dump(file := io.BytesIO())
    assert tj.load(io.BytesIO(file.getvalue()))(tj.Tensor(2.0)).item() == 3


def test_a_graph_of_too_many_ops_is_refused_before_it_is_compiled():
    @tj.trace(symbolic=True)
    def count(x, rounds):
        for _ in range(rounds):
            x = -x
        return x

    with pytest.raises(tj.TraceError, match="more than 1000000 ops"):
        count(tj.Tensor(1), 10**9)
    assert (count.stats.compiles, count(tj.Tensor(1), 3).item()) == (0, -1)


@pytest.mark.parametrize(
    "too_large",
    [
        lambda x: x[:, None] * x[:, None, None] * x,
        lambda x: np.sort(x[:, None] * x[:, None, None] * x).sum(),
        lambda x: F.scan(lambda row, _: (row, row), x, length=len(x) ** 2)[1].numpy(),
    ],
    ids=["result", "temporary", "loop"],
)
@pytest.mark.parametrize("symbolic_shape", [False, True])
def test_an_allocation_that_cannot_be_met(too_large, symbolic_shape):
    traced = tj.trace(too_large, symbolic_shape=symbolic_shape)
    for _ in range(3):
        with pytest.raises(MemoryError, match="cannot allocate"):
            traced(np.ones(1 << 17, np.float32))
    assert_same(traced(np.ones(2, np.float32)), too_large(np.ones(2, np.float32)))


@pytest.mark.parametrize("symbolic_shape", [False, True], ids=["compiler", "runtime"])
def test_a_size_beyond_64_bits(symbolic_shape):
    outer = tj.trace(lambda x: x[:, None] + x, symbolic_shape=symbolic_shape)
    with pytest.raises(OverflowError, match="does not fit in 64 bits"):
        outer(np.broadcast_to(1.0, 1 << 40))
    with pytest.raises(OverflowError, match="does not fit in 64 bits"):
        F.zeros((1 << 40, 1 << 40))


@pytest.mark.parametrize(
    "find",
    [F.argmax, F.argmin, F.sort, F.argsort, F.non_zero, lambda x: F.topk(x, 1), lambda x: F.cond_take(x, x)],
)
def test_places_beyond_32_bits_are_refused(find):
    traced = tj.trace(find, symbolic_shape=True)
    for _ in range(3):
        traced(np.broadcast_to(True, 5))
    with pytest.raises(OverflowError, match="do not fit in int32"):
        traced(np.broadcast_to(True, 2**31 + 1))


def repeated(step, rounds):
    return lambda x: functools.reduce(lambda x, _: step(x), range(rounds), x)


@pytest.mark.parametrize(
    "function",
    [
        repeated(lambda x: np.concatenate([x[::2], x[1::2]]) + 1, 30),
        repeated(lambda x: x[x.shape[0] // 10 :] + 1, 30),
        lambda x: repeated(lambda x: x[1:-1] + 1, 30)(x[x > -5]),
        lambda x: x * repeated(lambda n: (n * n + 3) // 2 % 7, 30)(x.shape[0]),
    ],
    ids=["halves", "tenths", "from data", "arithmetic"],
)
def test_a_size_that_feeds_on_itself(function):
    traced = check(function, integers(200), symbolic_shape=True, symbolic=True)
    assert_same(traced(integers(157)), function(integers(157)))


@pytest.mark.parametrize(("rows", "columns"), [(2, 4), (3, 7)])
def test_many_shuffles(rows, columns):
    check(repeated(lambda x: x.reshape(rows, -1).T.reshape(columns, -1).T + 1, 20), integers(rows * columns * 2))


def test_a_view_that_keeps_shrinking_records_no_more_for_that():
    def total(x):
        result = 0
        while len(x):
            x[-1] += 1
            result, x = result + x[0], x[1:][::-1]
        return result

    assert check(total, integers(60), symbolic=True).ir("traced").count("tj.slice") <= 5 * 60
