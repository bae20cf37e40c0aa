"""`cond`, `while_loop`, `scan` and `assert_`, against the same programs with Python's control flow on ndarrays."""

import collections
import io
import re
import subprocess
from pathlib import Path

import gpu
import numpy as np
import pytest
from oracle import assert_same, is_skipped, normal

import tracejit as tj
import tracejit.functional as F

BIN = Path(tj.__file__).parent / "bin"
State = collections.namedtuple("State", "low high")


class Plain:
    """What the programs use of `F`, for NumPy."""

    concat, tanh, zeros_like, maximum = np.concatenate, np.tanh, np.zeros_like, np.maximum

    @staticmethod
    def cond(pred, true_fn, false_fn, *operands):
        return (true_fn if pred else false_fn)(*(np.copy(operand) for operand in operands))

    @staticmethod
    def while_loop(cond, body, values):
        while cond(*values):
            values = body(*values)
        return tuple(values)

    @staticmethod
    def scan(fn, carry, xs=None, length=None, reverse=False):
        def row(i):
            return xs if xs is None else tuple(x[i] for x in xs) if isinstance(xs, tuple) else xs[i]

        count = length if xs is None else len(xs[0] if isinstance(xs, tuple) else xs)
        ys = [None] * count
        for i in reversed(range(count)) if reverse else range(count):
            carry, ys[i] = fn(carry, row(i))
        return carry, None if ys[0] is None else np.stack(ys)


def branch(f, x, y):
    return f.cond(x.sum() > 0, lambda a, b: (a * 2, b), lambda a, b: (b - a, a), x, y)


def branch_on_captured_values(f, x, y):
    doubled = x * 2
    return f.cond(x[0, 0] > 0, lambda: doubled + y, lambda: doubled), doubled + 1


def branch_with_sizes_that_differ(f, x, y):
    z = f.cond(x.sum() > 0, lambda: x[1:], lambda: f.concat([x, y]))
    return z * 2, z.sum(axis=0)


def branch_with_a_mask(f, x, y):
    return f.cond(x.sum() > 0, lambda: x[x > 0], lambda: y[0]) + 1


def branch_changes_its_operand(f, x, y):
    def clear(a):
        a[0] = 0
        return a

    z = x + y
    return f.cond(x.sum() > 0, clear, lambda a: a, z), z


def branch_exchanges_two_values(f, x, y):
    a, b = x + 1, y * 2
    return f.cond(x.sum() > 0, lambda: (b, a, a), lambda: (a, b, b[::-1]))


def branch_changes_what_is_outside(f, x, y):
    a, b = x + 1, y + 1

    def first():
        a[0] += b[1]

    def second():
        b[...] = a * 3

    f.cond(x.sum() > 0, first, second)
    return a, b


def nested_branches(f, x, y):
    return f.cond(x.sum() > 0, lambda: f.cond(y.sum() > 0, lambda: x, lambda: y), lambda: x * y)


def loop_in_a_branch(f, x, y):
    def halve():
        return f.while_loop(lambda a: a.max() > 0.1, lambda a: (a / 2,), (x,))[0]

    return f.cond(x.sum() > 0, halve, lambda: y)


def branch_in_a_scan(f, x, y):
    def step(total, row):
        total = f.cond(row.sum() > 0, lambda: total + row, lambda: total)
        return total, total * 2

    return f.scan(step, y[0], x)


def reverse_scan(f, x, y):
    return f.scan(lambda c, rows: (c * 0.5 + rows[0], c - rows[1]), y[0], (x, y), reverse=True)


def scan_in_a_scan(f, x, y):
    def step(total, row):
        return f.scan(lambda c, element: (c * 0.5 + element, c), total, row)

    return f.scan(step, x[0, 0], x)


def scan_of_a_view(f, x, y):
    return f.scan(lambda c, column: (f.maximum(c, column), c + y[:, 0] * 3), x[:, 0], x.T[::-1])


def scan_with_a_length(f, x, y):
    return f.scan(lambda c, _: (c * 0.9 + y, c.sum(axis=0)), x, length=x.shape[0] + 1)


def scan_with_products(f, x, y):
    w = y.T @ y / 300
    return f.scan(lambda h, row: (f.tanh(row @ w + h @ w.T), h), x[0], x, reverse=True)


def three_values_go_round(f, x, y):
    def step(carry, _):
        a, b, c = carry
        return (b, c, a[::-1] * 0.5 + c), None

    return f.scan(step, (x, y, x + y), length=5)[0]


def one_value_goes_to_two_places(f, x, y):
    def step(carry, _):
        a, b, c = carry
        new = a[::-1] - c
        return (new, new, b), None

    return f.scan(step, (x, y, x), length=4)[0]


def growing(f, x, y):
    def step(rows, row):
        return f.concat([rows, (row + rows.sum(axis=0) / 8)[None]]), rows.sum()

    return f.scan(step, y[:1], x)


def shrinking(f, x, y):
    def body(values, count):
        return values[values > values.mean()], count + 1

    return f.while_loop(lambda values, count: values.max() - values.min() > 1, body, (x.reshape(-1), x[0, 0] * 0))


def sizes_change_places(f, x, y):
    return f.scan(lambda c, _: ((c[1], c[0] + 1, c[2].T), None), (x[1:], y, x[:, :7]), length=3)[0]


def loop_changes_what_is_outside(f, x, y):
    total, history = f.zeros_like(x[0]), x + 0

    def step(i, row):
        history[i] = total
        f.cond(row[0] > 0, lambda: total.__iadd__(row)[0], lambda: row[0])
        return i + 1, None

    f.scan(step, 0, y)
    return total, history


PROGRAMS = [
    branch,
    branch_on_captured_values,
    branch_with_sizes_that_differ,
    branch_with_a_mask,
    branch_changes_its_operand,
    branch_exchanges_two_values,
    branch_changes_what_is_outside,
    nested_branches,
    loop_in_a_branch,
    branch_in_a_scan,
    reverse_scan,
    scan_in_a_scan,
    scan_of_a_view,
    scan_with_a_length,
    scan_with_products,
    three_values_go_round,
    one_value_goes_to_two_places,
    growing,
    shrinking,
    sizes_change_places,
    loop_changes_what_is_outside,
]
ROWS = {"x": {0: "rows"}, "y": {0: "rows"}}


def cases(*lengths):
    """Each takes another way through the branches. Rows are long enough to be swapped, and not copied."""
    for length, signs in zip(lengths, [(1, 1), (-1, 1), (1, -1)], strict=False):
        x, y = normal(length, 130, seed=1) + 0.2, normal(length, 130, seed=2) + 0.2
        x[0, 0] = 1
        yield x * signs[0], y * signs[1]


def agree(function, program, *lengths):
    for x, y in cases(*lengths):
        tensors = tj.Tensor(x), tj.Tensor(y)
        result = function(*tensors)
        assert_same(tuple(result) if isinstance(result, tuple) else result, program(Plain, x, y))
        assert_same(tensors, (x, y))


@pytest.mark.parametrize("program", PROGRAMS)
def test_eager(program):
    agree(lambda x, y: program(F, x, y), program, 5, 3)


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@pytest.mark.parametrize("program", PROGRAMS)
def test_traced(program, opt_level):
    traced = tj.trace(lambda x, y: program(F, x, y), symbolic=True, opt_level=opt_level)
    agree(traced, program, 5, 5, 5)
    assert traced.stats.compiles == 1


@pytest.mark.parametrize("program", PROGRAMS)
def test_symbolic_sizes_and_files(program):
    traced = tj.trace(lambda x, y: program(F, x, y), capture_as_const=True, dynamic_axes=ROWS)
    agree(traced, program, 5, 3)
    assert traced.stats.compiles == 1
    traced.dump(file := io.BytesIO())
    agree(tj.load(io.BytesIO(file.getvalue())), program, 2, 9, 4)


@pytest.mark.parametrize("stage", ["traced", "optimized", "plan"])
def test_tj_opt_reads_every_stage(stage):
    def all_kinds(x, y):
        F.assert_(x < 99, 'a "quoted" message')
        return growing(F, x, y), branch_with_sizes_that_differ(F, x, y), shrinking(F, x, y)

    traced = tj.trace(all_kinds, symbolic=True)
    traced(*map(tj.Tensor, next(cases(4))))
    done = subprocess.run([BIN / "tj-opt", "--emit=plan"], input=traced.ir(stage), capture_output=True, text=True)
    assert done.stderr == ""
    assert {"plan.for", "plan.if", "plan.while", "plan.assert", "plan.swap"} <= set(done.stdout.split())


def test_structures_and_numbers():
    def run(x):
        def step(carry, row):
            state = State(F.minimum(carry["range"].low, row["a"]), F.maximum(carry["range"].high, row["a"]))
            return {"range": state, "count": carry["count"] + 1, "none": None}, [row["a"] + row["b"][0], None]

        start = {"count": 0, "none": None, "range": State(9, -9)}
        return F.scan(step, start, {"a": x, "b": [x * 2]})

    x = np.array([3, -1, 2], np.float32)
    expected = {"count": np.int32(3), "none": None, "range": State(np.float32(-1), np.float32(3))}, [x * 3, None]
    assert_same(run(x), expected)
    assert_same(tj.trace(run, symbolic=True)(x), expected)


def test_a_number_takes_the_dtype_of_its_counterpart():
    x = tj.Tensor([0.25], dtype=np.float64)
    assert_same(F.while_loop(lambda a: a < 1, lambda a: a + x[0], 0.1), np.float64(1.1))
    for flag in (True, False):
        traced = tj.trace(lambda p, x: F.cond(p, lambda: (0, x[0]), lambda: (x[0], 7)), symbolic=True)
        for function in (traced, traced.__wrapped__):
            assert_same(function(tj.Tensor(flag), x), tuple(np.float64([0, 0.25] if flag else [0.25, 7])))


@pytest.mark.parametrize("pred", [True, False, 2, np.False_, np.array([1e-300]), np.array([[0]]), tj.Tensor([True])])
def test_kinds_of_condition(pred):
    def run(pred, x):
        return F.cond(pred, lambda x: x + 1, lambda x: x - 1, x)

    x = np.float32([1, 2])
    for function in (run, tj.trace(run)):
        assert_same(function(pred, x), x + 1 if pred else x - 1)


def test_only_the_taken_arm_runs():
    def lookup(table, i):
        return F.cond(i < table.shape[0], lambda: table[i], lambda: F.assert_(i < 9, "far too large") or -1)

    table = tj.Tensor([5, 6, 7])
    traced = tj.trace(lookup, symbolic=True)
    for function in (lookup, traced):
        assert [function(table, tj.Tensor(i)).item() for i in (1, 3, 2, 8)] == [6, -1, 7, -1]
        with pytest.raises(AssertionError, match="far too large"):
            function(table, tj.Tensor(9))
    assert is_skipped(traced)


def test_a_python_condition_records_one_function():
    def pick(x):
        return F.cond(x.shape[0] > 2, lambda: x[2], lambda: x.sum())

    for function in (pick, tj.trace(pick, symbolic=True, symbolic_shape=True)):
        assert [function(tj.Tensor(x)).item() for x in ([1, 2], [4, 5, 6], [7])] == [3, 6, 7]


def test_a_scan_of_length_zero():
    def run(xs):
        return F.scan(lambda c, x: (c + x, c[:2]), F.ones(3), xs)

    traced = tj.trace(run, dynamic_axes={"xs": {0: "n"}})
    traced(normal(4, 3))
    for function in (run, tj.trace(run), traced):
        assert_same(function(normal(0, 3)), (np.ones(3, np.float32), normal(0, 2)))
    assert traced.stats.compiles == 1


def test_a_scan_of_an_empty_slice_runs_backward():
    def product(xs):
        return F.scan(lambda c, x: (c * x, c), xs[0], xs[1:], reverse=True)[0].sum()

    assert tj.trace(product)(F.ones((1, 3))).item() == 3
    assert_same(tj.grad(product)(F.ones((1, 3))), np.ones((1, 3), np.float32))


def test_one_mask_filters_two_carried_arrays():
    def body(i, scores, boxes):
        kept = scores > i
        return i + 1, scores[kept], boxes[kept]

    x = tj.Tensor([0.5, 1.5, 2.5])
    assert_same(F.while_loop(lambda i, *_: i < 2, body, (0, x, x * 2))[2], np.float32([3, 5]))


def square_root(w):
    def improve(x, change):
        better = (x + w / x) / 2
        return better, F.sqrt(((better - x) ** 2).sum())

    return F.while_loop(lambda x, change: change > 1e-6, improve, (F.ones(2), 1.0))[0]


def unused_in_a_branch(w):
    steep = F.sqrt(w - 4)
    return F.cond(w[0] > 0, lambda: (w, steep), lambda: (w, w))[0]


def unused_in_nested_loops(w):
    steep = F.sqrt(w - 4)
    return F.scan(lambda c, _: F.scan(lambda d, _: (d + w, d * steep), c, length=2), w, length=2)[0]


@pytest.mark.parametrize(
    ("function", "slopes"),
    [(square_root, [1 / 4, 1 / 6]), (unused_in_a_branch, [1, 1]), (unused_in_nested_loops, [5, 5])],
)
def test_an_infinite_slope_that_the_loss_does_not_use_gives_no_nan(function, slopes):
    np.testing.assert_allclose(tj.grad(lambda w: function(w).sum())(tj.Tensor([4.0, 9.0])).numpy(), slopes, rtol=1e-5)


def test_a_length_from_data():
    traced = tj.trace(lambda n: F.scan(lambda c, _: (c * 2, c), 1, length=n)[1], symbolic=True)
    for n in (3, 0, 5):
        assert_same(traced(tj.Tensor(n)), 2 ** np.arange(n, dtype=np.int32))
    with pytest.raises(tj.ShapeError):
        traced(tj.Tensor(-1))


def test_a_size_that_a_loop_changed_can_be_read():
    @tj.trace
    def run(x):
        grown = F.while_loop(lambda v: v.sum() < 9, lambda v: F.concat([v, v]), x)
        return len(grown), grown

    for x, length in [([1], 16), ([5], 2), ([9], 1)]:
        assert_same(run(tj.Tensor(x)), (length, np.int32(x * length)))


def test_a_loop_changes_an_argument_and_a_captured_tensor():
    calls = tj.Tensor(0)

    def run(x):
        def step(i, _):
            x[i] = i
            calls[...] += 1
            return i + 1, None

        F.scan(step, 0, length=3)

    traced = tj.trace(run, symbolic=True)
    for count in range(1, 5):
        traced(x := np.full(4, 9, np.int32))
        assert_same((x, calls), (np.int32([0, 1, 2, 9]), np.int32(3 * count)))


def steps_in_loop(traced):
    body = traced.ir("plan").split("plan.for")[1].split("\n    }")[0]
    return re.findall(r"plan\.(launch|copy|swap)(?: @\w+ \"(.*?)\")?", body)


def test_what_a_round_does():
    def steps(function, *arguments):
        traced = tj.trace(function, symbolic=True)
        traced(*map(tj.Tensor, arguments))
        return [label or kind for kind, label in steps_in_loop(traced)]

    u, w = normal(64, 64), normal(64, 64, seed=1)
    assert steps(lambda u: F.scan(lambda c, _: (c.T + 1, None), u, length=9)[0], u) == ["add", "swap"]
    assert steps(lambda u, w: F.scan(lambda c, _: (c + F.exp(w @ w), None), u, length=9)[0], u, w) == ["add"]
    assert steps(lambda u: F.scan(lambda c, x: (c + x, F.exp(c)), u[0], u)[0], u) == ["add"]
    assert steps(lambda u, w: F.scan(lambda c, x: (c + x @ w, None), u[0], u)[0], u, w) == ["add"]
    assert steps(lambda u: F.scan(lambda c, x: (c, -x), None, u)[1], u) == ["neg, update_slice"]


def test_a_branch_updates_in_place():
    def run(cache, row, flag):
        F.cond(flag, lambda: cache.__setitem__(3, row))

    traced = tj.trace(run, symbolic=True)
    for flag in (False, True):
        traced(cache := np.zeros((99, 8), np.float32), np.ones(8, np.float32), np.array(flag))
        assert cache.sum() == cache[3].sum() == 8 * flag
    assert "plan.copy" not in traced.ir("plan")
    assert traced.stats.arena_bytes == 0


def test_an_lstm_of_any_length_in_one_file(tmp_path):
    wx, wh, bias = normal(6, 32), normal(8, 32), normal(32)
    weights = [tj.Tensor(w) for w in (wx, wh, bias)]

    def lstm(f, sigmoid, xs, start, wx, wh, bias):
        def step(state, x):
            gates = x @ wx + state[0] @ wh + bias
            c = sigmoid(gates[:, :8]) * state[1] + sigmoid(gates[:, 8:16]) * f.tanh(gates[:, 16:24])
            h = sigmoid(gates[:, 24:]) * f.tanh(c)
            return (h, c), h

        return f.scan(step, (start, start), xs)[1]

    @tj.trace(capture_as_const=True, dynamic_axes={"xs": {0: "length", 1: "batch"}})
    def traced(xs):
        return lstm(F, F.sigmoid, xs, F.zeros((xs.shape[1], 8)), *weights)

    traced(normal(5, 2, 6))
    assert traced.ir().count(" packed ") == (0 if gpu.IS_TARGET else 2)
    traced.dump(tmp_path / "lstm.tj")
    np.save(tmp_path / "xs.npy", xs := normal(11, 3, 6))
    subprocess.run([BIN / "tj-run", "lstm.tj", "-i", "xs.npy", "-o", "hs.npy"], cwd=tmp_path, check=True)
    expected = lstm(Plain, lambda v: 1 / (1 + np.exp(-v)), xs, np.zeros((3, 8), np.float32), wx, wh, bias)
    assert_same(np.load(tmp_path / "hs.npy"), expected)


def test_an_assertion_is_checked_on_every_call_and_in_a_file(tmp_path):
    def root(x):
        F.assert_(x >= 0, "x must not be negative")
        return F.sqrt(x)

    message = rf"test_control.py:{root.__code__.co_firstlineno + 1}: x must not be negative"
    traced = tj.trace(root, capture_as_const=True)
    traced(np.float32([1, 1]))
    traced.dump(tmp_path / "root.tj")
    for function in (root, traced, tj.load(tmp_path / "root.tj")):
        for _ in range(3):
            assert_same(function(tj.Tensor([4.0, 9.0])), np.float32([2, 3]))
        with pytest.raises(AssertionError, match=f"^[^:]*{message}$"):
            function(tj.Tensor([4.0, -9.0]))
    np.save(tmp_path / "x.npy", np.float32([1, -1]))
    done = subprocess.run([BIN / "tj-run", "root.tj", "-i", "x.npy"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(message, done.stderr)


@pytest.mark.parametrize(
    "condition",
    [lambda x: False, lambda x: x.shape[0] > 5, lambda x: tj.Tensor(False), lambda x: F.ones((2, 3)) + 1 < 2],
)
def test_an_assertion_that_must_fail_does_so_at_its_line(condition):
    @tj.trace(symbolic=True, symbolic_shape=True)
    def run(x):
        F.assert_(condition(x), "never")
        raise NotImplementedError

    with pytest.raises(AssertionError, match="never"):
        run(tj.Tensor([1, 2]))


def writes_in_the_test(x):
    return F.while_loop(lambda i: x.__iadd__(1).sum() < 9, lambda i: i, 0)


def clears_an_earlier_gradient(x):
    weight = tj.Parameter([1.0, 2.0, 3.0])
    weight.grad = x * 2
    F.cond(x[0] > 0, tj.optimizer.SGD([weight], lr=1).clear_grad)


def keeps_a_local_value(x):
    kept = []
    F.scan(lambda c, row: (c, kept.append(row * 2)), None, x)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: F.cond(x > 0, lambda: x, lambda: x), tj.ShapeError, "must have one element.*F.where"),
        (lambda x: F.cond(x[0] > 0, x, x), TypeError, "true_fn must be a function, not Tensor"),
        (lambda x: F.cond(x[0] > 0, lambda: x, lambda: (x, x)), TypeError, r"different structures: \* and \(\*, \*\)"),
        (lambda x: F.cond(x[0] > 0, lambda: x, lambda: x > 0), tj.ShapeError, r"value 0: f32\[3\] and bool\[3\]"),
        (lambda x: F.cond(x[0] > 0, lambda: "a", lambda: x), TypeError, "not str"),
        (lambda x: F.while_loop(lambda v: v[0] < 3, lambda v: v.sum(), x), tj.ShapeError, r"f32\[3\] and f32\[\]"),
        (lambda x: F.while_loop(lambda i: i < 3, lambda i: i + int(i), 1), tj.TraceError, "cannot be split"),
        (lambda x: F.while_loop(lambda a, b: a < 3, lambda a, b: a, (1, 2)), TypeError, "changes the structure"),
        (lambda x: F.scan(lambda c, v: c + v, 0.0, x), TypeError, r"must give a pair \(carry, y\), not \*"),
        (lambda x: F.scan(lambda c, v: (c, v), 0, (x, x[1:])), tj.ShapeError, r"lengths differ: f32\[3\] and f32\[2\]"),
        (lambda x: F.scan(lambda c, v: (c, v), 0, x[0]), tj.ShapeError, "without an axis"),
        (lambda x: F.scan(lambda c, v: (c, v), 0), TypeError, "needs an array in xs, or a length"),
        (lambda x: F.scan(lambda c, v: (c, c), 0, length=-1), tj.ShapeError, "negative"),
        (lambda x: F.scan(lambda c, v: (c, x[x > v]), 0, x), tj.ShapeError, "cannot be stacked"),
        (lambda x: F.assert_(x > 0, x), TypeError, "must be a str"),
        (writes_in_the_test, tj.TraceError, "the condition changes an array"),
        (clears_an_earlier_gradient, tj.TraceError, "cannot clear a gradient from before it"),
        (keeps_a_local_value, tj.TraceError, "local to a loop"),
    ],
)
def test_misuse_names_the_line_and_the_trace_goes_on(misuse, error, message):
    @tj.trace
    def run(x):
        with pytest.raises(error, match=rf"test_control.py:\d+: .*{message}"):
            misuse(x)
        return x - 1

    assert_same(run(tj.Tensor([1.0, 2.0, 3.0])), np.float32([0, 1, 2]))
