"""Later calls where arguments, results and captured arrays share memory or identity."""

import concurrent.futures

import numpy as np
from oracle import normal
from stories import CALLS, A, V, story

import tracejit as tj
import tracejit.functional as F


@story
def test_a_result_is_changed_by_its_caller(trace):
    table = {"k": [1]}
    f = trace(lambda x: (x + 1, np.zeros(3), [x.sum(), []], {"t": F.ones(2)}, table))
    for _ in CALLS:
        result = f(V)
        yield result, result[4] is table
        result[0][:], result[1][:], result[3]["t"][0] = 7, 7, 7
        result[2][1].append(7)
        table["k"].append(7)


@story
def test_results_keep_their_identities(trace):
    weight = tj.Tensor(V)

    @trace
    def f(x, t):
        y, u = x + 1, t + 1
        return x, x[1:], y, y, y[::2], t, u, u, weight, x + 0, t[...]

    for _ in CALLS:
        x, t = V.copy(), tj.Tensor(V)
        r = f(x, t)
        r[1][0], r[4][0], r[9][2], r[10][0] = 5, 6, 7, 8
        yield r, x, t, r[0] is x, r[2] is r[3], r[5] is t, r[6] is r[7], r[8] is weight


@story
def test_results_are_fed_back(trace):
    @trace
    def f(x, old):
        old += 1
        return x * 2, x

    for wrap in (np.array, tj.Tensor):
        pair = wrap(V), wrap(V)
        for _ in range(7):
            pair = f(*pair)
            yield pair


@story
def test_tensors_that_share_memory_do_not_share_writes(trace):
    @trace
    def f(a, b):
        a[0] = 9
        a += b
        return b * 2

    for _ in CALLS:
        a = tj.Tensor(A)
        b, c = a[...], a[1]
        yield f(a, b), a, b, c, f(c, a[0]), c, f(a, a), a


@story
def test_two_tensors_are_exchanged(trace):
    a, b = tj.Tensor(V), tj.Tensor(A)

    @trace
    def f():
        old = a[...]
        a[...] = b
        b[...] = old + 1

    for _ in range(7):
        yield f(), a, b


@story
def test_overlapping_arguments_are_asked_for_their_shapes(trace):
    @trace
    def f(a, b):
        scale = float(np.sum(a * 1) > -99)
        a += scale
        return b.shape, b * 2

    for n in (4, 5, 6):
        x = normal(n)
        yield f(x[1:], x[:-1]), x


@story
def test_a_captured_array_is_the_output(trace):
    out, total = np.zeros(6, np.float32), np.zeros(6)

    @trace
    def f(x):
        np.multiply(x, 2, out=out)
        total[1:] += out[:-1]
        return out

    for i in CALLS:
        yield f(V * i) is out, out, total


@story
def test_lazy_results_outlive_the_call(trace):
    f = trace(lambda x: ((x * k for k in range(2)), lambda: x + 1, {"a": x * 2}.values(), map(abs, [x])))
    for i in CALLS:
        x = V * i
        rows, later, values, mapped = f(x)
        x += 1
        yield list(rows), later(), list(values), list(mapped)


@story
def test_another_thread_changes_what_a_pending_op_reads(trace):
    counter = tj.Tensor(V)
    bump = trace(lambda: counter.__iadd__(1).ndim)

    @trace
    def f(x, change):
        before = x * 2 + counter
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(change, x).result()
        return before, x + counter

    for change in (
        lambda x: x.__iadd__(1),
        lambda x: x.__setitem__(0, 9),
        lambda x: bump(),
        trace(lambda x: x.reset_zero()),
    ):
        for _ in range(4):
            yield f(x := tj.Tensor(V), change), x


@story
def test_a_large_captured_array_is_written(trace):
    buf = np.zeros(20000)

    @trace
    def f(x):
        buf[0] += 1
        return x + 1

    for _ in range(6):
        yield f(V), buf[:2]


@story
def test_a_tensor_shares_memory_with_an_ndarray(trace):
    a = V.copy()
    t = tj.from_dlpack(a)

    @trace
    def f(x, b):
        y = x * 2
        b[0] += 1
        return y + x

    @trace
    def g(x):
        y = x * 2
        a[0] += 1
        return y + x

    for i in range(7):
        yield f(t, a if i > 3 else V.copy()), a
    for i in range(7):
        yield g(t if i > 3 else tj.from_dlpack(V.copy())), a


@story
def test_two_views_come_to_overlap(trace):
    @trace
    def f(a, b):
        a[0] = b[-1] + 1
        return a.sum() + b.sum()

    base = np.arange(12.0)
    for i in range(10):
        yield f(base[:4], base[max(0, 8 - i) : 12 - min(i, 8)]), base
