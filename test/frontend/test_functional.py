"""Each op of `functional` against NumPy: eager, traced and through a file."""

import io

import numpy as np
import pytest
import scipy.special
from oracle import assert_same, integers, normal

import tracejit as tj
import tracejit.functional as F

A, B, V, CUBE = normal(5, 7), normal(5, 7, seed=1), normal(7), normal(3, 4, 5)
INTS, ROWS = integers(5, 7), integers(2, 7, low=0, high=5)
HALVES = np.array([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, 8388609, np.inf], np.float32)
f32, i32 = np.float32, np.int32


def layer_norm(x):
    deviation = x - x.mean(-1, keepdims=True)
    return deviation / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def collatz(n):
    def step(n, count):
        return F.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1

    return F.while_loop(lambda n, count: n > 1, step, (n, 0))


def cumulate(v):
    def step(i, out):
        out[i] = out[i - 1] + v[i]
        return i + 1, out

    return F.while_loop(lambda i, out: i < v.shape[0], step, (1, v))[1]


def nested_loops(a):
    def inner(i, x):
        return i + 1, F.while_loop(lambda j, y: j < i, lambda j, y: (j + 1, y + a), (0, x))[1]

    return F.while_loop(lambda i, x: i < 4, inner, (0, a))[1]


def assign(a, v):
    a = F.copy(a)
    a[1] = v
    a[::2, 1:3] += 1
    a[a > 1.5] = 0
    a[-1, None] = 2
    return a


def assign_in_numpy(a, v):
    a = a.copy()
    a[1] = v
    a[::2, 1:3] += 1
    a[a > 1.5] = 0
    a[-1, None] = 2
    return a


# The op, what it means in NumPy, and its arguments.
CASES = {
    "keywords": (
        lambda a, v: F.atan2(x=a, y=v) + F.maximum(a, y=0) + F.logaddexp(y=a, x=v),
        lambda a, v: np.arctan2(v, a) + np.maximum(a, 0) + np.logaddexp(a, v),
        A,
        V,
    ),
    "Tensors as shapes": (
        lambda a, s: (a.reshape(s), F.reshape(a, s[::-1]), F.tile(a[0], s[1:]), F.eye(s + 2)),
        lambda a, s: (a.reshape(5, 7), a.reshape(7, 5), np.tile(a[0], 7), np.eye(1, 9, dtype=f32)),
        A,
        i32([-1, 7]),
    ),
    "Tensors as bounds": (
        lambda b: (F.arange(b[0], b[1], b[2]), F.arange(b[1], b[0]), F.linspace(b[:1], b[1:2], 4)),
        lambda b: (f32([1, 1.75, 2.5, 3.25]), f32([]), f32([1, 2, 3, 4])),
        f32([1, 4, 0.75]),
    ),
    "a shape as an operand": (lambda a: F.prod(a.shape), lambda a: i32(35), A),
    "dropped axes": (lambda a: F.transpose(a[:, None, :1], (2, "x", 0)), lambda a: a[None, None, :, 0], A),
    "arithmetic": (lambda a, v: F.sub(2, a) * v / 3 + F.pow(a, 2), lambda a, v: (2 - a) * v / 3 + a**2, A, V),
    "mod": (lambda a, i: (a % 0.5, i % -4, i // -4), lambda a, i: (np.fmod(a, 0.5), i % -4, i // -4), A, INTS),
    "integers to float": (
        lambda i: (i / 2, i**2, F.exp(i * 0)),
        lambda i: (f32(i / 2), f32(i**2), f32(i * 0 + 1)),
        INTS,
    ),
    "round": (F.round, lambda x: f32([1, 2, 3, -1, -3, 0, 8388609, np.inf]), HALVES),
    "erf": (F.erf, scipy.special.erf, A),
    "clip": (lambda a, v: (F.clip(a, -1, 1), F.clip(a, upper=v)), lambda a, v: (a.clip(-1, 1), a.clip(None, v)), A, V),
    "logic": (lambda a: ~(a > 0) | F.logical_xor(a < 1, a < -1), lambda a: (a <= 0) | ((a < 1) ^ (a < -1)), A),
    "sums": (
        lambda c: (c.sum(), F.prod(c, 1), c.mean((0, 2), True)),
        lambda c: (c.sum(), c.prod(1), c.mean((0, 2), keepdims=True)),
        CUBE,
    ),
    "integer sums": (
        lambda i: ((i > 0).sum(), i.sum(0), i.mean()),
        lambda i: (i32((i > 0).sum()), i32(i.sum(0)), f32(i.mean())),
        INTS,
    ),
    "spread": (
        lambda a: (F.var(a, 0), F.std(a), F.norm(a, 3, 1)),
        lambda a: (a.var(0), a.std(), np.linalg.norm(a, 3, 1)),
        A,
    ),
    "normalize": (lambda a: F.normalize(a, axis=1), lambda a: a / np.linalg.norm(a, axis=1, keepdims=True), A),
    "extremes": (
        lambda c: (c.max(1), F.argmax(c), F.argmin(c, 1)),
        lambda c: (c.max(1), i32(c.argmax()), i32(c.argmin(1))),
        CUBE,
    ),
    "matmul": (lambda c: (F.matmul(c, c, transpose_b=True), c[0].T @ c), lambda c: (c @ c.mT, c[0].T @ c), CUBE),
    "dot": (lambda v: F.dot(v, v), lambda v: v @ v, V),
    "linear": (lambda a, b, v: F.linear(a, b, v[:5]), lambda a, b, v: a @ b.T + v[:5], A, B, V),
    "creation": (
        lambda v: (F.ones_like(v), F.zeros((2, 1)), F.full(2, 3), F.eye(2, 3)),
        lambda v: (v * 0 + 1, np.zeros((2, 1), f32), i32([3, 3]), np.eye(2, 3, dtype=f32)),
        V,
    ),
    "ranges": (
        lambda v: (F.arange(v.shape[0]), F.arange(5, 0, -2), F.arange(0, 1, 0.25), F.linspace(0, 1, 3)),
        lambda v: (f32(range(7)), f32([5, 3, 1]), f32([0, 0.25, 0.5, 0.75]), f32([0, 0.5, 1])),
        V,
    ),
    "meshgrid": (lambda v: tuple(F.meshgrid(v, v[:2])), lambda v: tuple(np.meshgrid(v, v[:2])), V),
    "views": (
        lambda c: (c.T.reshape(-1, 3), c.flatten(1), F.transpose(c, (2, "x", 0, 1))),
        lambda c: (c.T.reshape(-1, 3), c.reshape(3, 20), c.transpose(2, 0, 1)[:, None]),
        CUBE,
    ),
    "axes": (
        lambda v: (F.squeeze(F.expand_dims(v, (0, 2)), 0), F.broadcast_to(v, (2, 7))),
        lambda v: (v[:, None], np.stack([v, v])),
        V,
    ),
    "subscripts": (lambda a: (a[1], a[-1, 2], a[::-2, None, 1:], a[[0, 2], 1:], a[a > 0]), None, A),
    "joins": (
        lambda a, b: (F.concat([a, b], 1), F.stack([a, b], -1)),
        lambda a, b: (np.hstack([a, b]), np.dstack([a, b])),
        A,
        B,
    ),
    "split": (lambda v: (*F.split(v, 3), *F.split(v, [2])), lambda v: (*np.array_split(v, 3), *np.split(v, [2])), V),
    "copies": (
        lambda a: (F.repeat(a, 2, 1), F.tile(a, 2), F.roll(a, (1, 9), (0, 1))),
        lambda a: (a.repeat(2, 1), np.tile(a, 2), np.roll(a, (1, 9), (0, 1))),
        A,
    ),
    "pad": (
        lambda a: tuple(F.pad(a, [(1, 2), (0, 3)], m) for m in ("constant", "edge", "reflect")),
        lambda a: tuple(np.pad(a, [(1, 2), (0, 3)], m) for m in ("constant", "edge", "reflect")),
        A,
    ),
    "where": (lambda a, v: F.where(a > 0, a, v), lambda a, v: np.where(a > 0, a, v), A, V),
    "gather": (
        lambda a, r: (F.gather(a, 0, r), F.embedding(r, a), F.take(a, r, 1)),
        lambda a, r: (np.take_along_axis(a, r, 0), a[r], a[:, r]),
        A,
        ROWS,
    ),
    "one hot": (
        lambda a, r: (F.one_hot(r, 5), F.indexing_one_hot(a, r[0], 0)),
        lambda a, r: (np.eye(5, dtype=i32)[r], a[r[0], range(7)]),
        A,
        ROWS,
    ),
    "non_zero": (
        lambda i: (F.non_zero(i > 4), *F.where(i[0] < 0)),
        lambda i: (i32(np.argwhere(i > 4)), i32(np.flatnonzero(i[0] < 0))),
        INTS,
    ),
    "cond_take": (lambda a: F.cond_take(a > 0, a), lambda a: (a[a > 0], i32(np.flatnonzero(a > 0))), A),
    "Tensors as sizes": (
        lambda v, n: (v[:n], v[n], F.zeros(n), F.arange(n)),
        lambda v, n: (v[:3], v[3], f32([0, 0, 0]), f32([0, 1, 2])),
        V,
        np.array(3, i32),
    ),
    "assignment": (assign, assign_in_numpy, A, V),
    "while": (collatz, lambda n: (i32(1), i32(111)), np.array(27, i32)),
    "while with updates": (cumulate, np.cumsum, V),
    "nested whiles": (nested_loops, lambda a: 7 * a, A),
    "while that never runs": (lambda v: F.while_loop(lambda x: x.sum() > 99, lambda x: x + 1, v), lambda v: v, V),
    "rectifiers": (
        lambda a: (F.relu(a), F.relu6(a * 9), F.leaky_relu(a), F.hswish(a)),
        lambda a: (a.clip(0), (a * 9).clip(0, 6), np.maximum(a, a / 100), a * (a + 3).clip(0, 6) / 6),
        A,
    ),
    "sigmoids": (
        lambda a: (F.sigmoid(a), F.silu(a), F.softplus(a), F.logsigmoid(a)),
        lambda a: (scipy.special.expit(a), a * scipy.special.expit(a), np.logaddexp(a, 0), -np.logaddexp(-a, 0)),
        A * 60,
    ),
    "gelu": (F.gelu, lambda a: f32(a * scipy.special.ndtr(a)), A),
    "softmax": (
        lambda a: (F.softmax(a), F.logsoftmax(a, 0), F.logsumexp(a, 1)),
        lambda a: (scipy.special.softmax(a, 1), scipy.special.log_softmax(a, 0), scipy.special.logsumexp(a, 1)),
        A * 50,
    ),
    "layer_norm": (lambda a, v: F.layer_norm(a, 7, True, v, v), lambda a, v: layer_norm(a) * v + v, A, V),
}

MODES = {
    "eager": lambda op: op,
    "O0": lambda op: tj.trace(op, symbolic=True, opt_level=0),
    "O1": lambda op: tj.trace(op, symbolic=True, opt_level=1),
    "O2": lambda op: tj.trace(op, symbolic=True),
    "symbols": lambda op: tj.trace(op, symbolic=True, symbolic_shape=True),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_op(name, mode):
    op, reference, *arrays = CASES[name]
    function = MODES[mode](op)
    for _ in range(3):
        assert_same(function(*map(tj.Tensor, arrays)), (reference or op)(*arrays))


@pytest.mark.parametrize("name", CASES)
def test_op_in_a_file(name):
    op, reference, *arrays = CASES[name]
    traced = tj.trace(op, capture_as_const=True, symbolic_shape=True)
    traced(*map(tj.Tensor, arrays))
    file = io.BytesIO()
    traced.dump(file)
    results = tj.load(io.BytesIO(file.getvalue()))(*map(tj.Tensor, arrays))
    assert_same(tuple(results) if isinstance(results, tuple) else results, (reference or op)(*arrays))


@pytest.mark.parametrize("traced", [False, True])
def test_ops_take_ndarrays_lists_and_numbers(traced):
    def ops(a, rows):
        return F.exp(a), F.add(a, [1] * 7), F.reshape(a, -1), F.embedding(rows, a), F.sum(rows), F.sqrt(4)

    a, rows = A.astype(float), ROWS.astype(np.int64)
    results = (tj.trace(ops) if traced else ops)(a, rows)
    assert all(type(result) is tj.Tensor for result in results)
    assert_same(results, (np.exp(A), A + 1, A.ravel(), A[ROWS], i32(ROWS.sum()), f32(2)))


@pytest.mark.parametrize("op", [F.softmax, F.gelu, lambda x: F.layer_norm(x, 7, False), lambda x: F.logsoftmax(x, 1)])
def test_a_composite_is_one_kernel(op):
    traced = tj.trace(op)
    traced(tj.Tensor(A))
    assert traced.stats.kernels == 1


def test_float16_formulas_round_once():
    x = np.linspace(-8, 8, 33).astype(np.float16)
    np.testing.assert_array_equal(F.sigmoid(x).numpy(), scipy.special.expit(x.astype(float)).astype(np.float16))


def test_half_precision_is_normalized_in_float32():
    rows = F.normalize(tj.Tensor([[0, 0], [4.8e4, 6.4e4]], "float16"), axis=1)
    np.testing.assert_array_equal(rows.numpy(), np.float16([[0, 0], [0.6, 0.8]]), strict=True)
