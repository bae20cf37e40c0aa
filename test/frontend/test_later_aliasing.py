"""Later calls where arguments, results and captured arrays share memory or identity."""

import collections
import concurrent.futures
import weakref

import numpy as np
import pytest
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


@story
def test_an_argument_is_an_array_that_an_earlier_call_stored(trace):
    class Simulation:
        def start(self):
            self.u = np.ones(3) * 2

        def step(self, u):
            before = u * 2
            self.u += 1
            return before, u * 2

    simulation = Simulation()
    trace(simulation.start)()
    step = trace(simulation.step)
    for _ in CALLS:
        yield step(simulation.u)


class Holder:
    def __init__(self, array):
        self.held = array


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: np.array([x, None], object), lambda box: box[0]),
        (lambda x: collections.UserDict(a=x), lambda box: box["a"]),
        (weakref.ref, lambda box: box()),
        (lambda x: x.view, lambda box: box()),
        (Holder, lambda box: next(iter(vars(box).values()))),
        (Holder, lambda box: getattr(box, "HELD".lower())),
    ],
)
def test_unusual_ways_to_an_argument_are_found(wrap, unwrap):
    @tj.trace
    def f(x, box):
        before = x * 2
        unwrap(box)[0] = 7
        return before, x * 2

    x = np.ones(2)
    np.testing.assert_array_equal(f(x, wrap(x)), [[2, 2], [14, 2]])


@story
def test_a_returned_view_becomes_a_copy(trace):
    f = trace(lambda x: np.ascontiguousarray(x.T))
    for rows in (1, 1, 1, 1, 3):
        x = np.zeros((rows, 2))
        f(x)[...] = 1
        yield x


@story
def test_a_size_of_one_leaves_the_memory_order_alone(trace):
    @trace
    def f(x):
        doubled = x.T[:, None][:, 0] * 2
        flat = doubled.reshape(-1)
        doubled += 9
        return flat + 0

    for shape in [(2, 1, 2), (1, 2, 2), (2, 2, 1), (1, 1, 2), (2, 3, 2)]:
        for _ in range(3):
            yield f(normal(*shape))


def test_a_reshape_binds_no_size_unless_a_write_could_tell(tmp_path):
    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "batch"}})
    def f(x):
        flat = (x * 2).T.reshape(-1)
        flat += x.T.ravel()
        return flat

    f(A)
    f.dump(tmp_path / "f.tj")
    np.testing.assert_allclose(tj.load(tmp_path / "f.tj")(A[:1]), 3 * A[0], rtol=1e-6)


def test_a_write_raises_if_data_made_a_copy_a_view():
    @tj.trace
    def f(x):
        rows = x[x[:, 0] > 0]
        flat = rows.T.ravel()
        flat += 1
        return rows.sum()

    assert f(np.ones((2, 3))) == 6
    with pytest.raises(tj.TraceError, match=r"call `\.copy"):
        f(np.array([[1.0, 1, 1], [0, 0, 0]]))


@story
def test_an_argument_is_known_by_its_identity(trace):
    special, sums, arrays = V.copy(), {}, [V + i for i in CALLS]
    compared = trace(lambda x: F.relu(x) * (2 if x is special else 3))
    cached = trace(lambda x: x - sums.setdefault(id(x), x.sum()))
    for x in [*arrays, special, special, special, *arrays]:
        special += 1
        yield compared(x), cached(x)
    for x in [*arrays, special]:
        yield compared(x)


def test_other_uses_of_identity_leave_an_argument_traced():
    holder = collections.namedtuple("Holder", "id")(2)
    f = tj.trace(lambda x, y=None: x * V * holder.id if y is None else y)
    f(V)
    assert "tj.mul" in f.ir("traced")
    assert "left to NumPy" not in f.explain()


@story
def test_an_array_is_made_of_the_bytes_of_another(trace):
    @trace
    def f(x, wrap):
        other = wrap(x)
        doubled = x * 2
        other[0] = 7
        x += 1
        return doubled, other * 1

    for wrap in (lambda x: np.frombuffer(x, x.dtype), lambda x: np.ndarray(x.shape, x.dtype, x)):
        for _ in CALLS:
            yield f(x := V.copy(), wrap), x


@story
def test_containers_lead_back_to_themselves(trace):
    @trace
    def f(node):
        node["children"][0]["parent"]["count"] += 1
        node["children"][1].append(node["count"])
        return node["x"] * node["count"] * len(node["children"])

    node = {"x": V, "count": 1, "children": []}
    node["children"] += [{"parent": node}, node["children"]]
    for _ in CALLS:
        yield (
            f(node),
            node["children"][2:],
            node["children"][0]["parent"] is node,
            node["children"][1] is node["children"],
        )


@story
def test_one_of_two_blocks_of_a_matrix_is_flattened(trace):
    @trace
    def f(left, right):
        left[1:] -= 1
        return right.ravel() * 2

    for rows, columns in [(4, 8), (6, 6), (1, 3)]:
        whole = normal(9, 20)
        yield f(whole[:rows, :columns], whole[:rows, columns : 2 * columns]), whole


@story
def test_a_step_that_leaves_one_element_does_not_set_the_memory_order(trace):
    @trace
    def f(x):
        doubled = x[:, ::2].swapaxes(0, 1) * 2
        flat = doubled.reshape(-1)
        doubled += 9
        return flat + 0

    for shape in [(3, 1, 2), (2, 2, 1), (2, 4, 1), (2, 3, 2)]:
        for _ in range(3):
            yield f(normal(*shape))
