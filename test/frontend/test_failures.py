"""A graph that fails on its data leaves the arguments as the plain function does."""

import inspect
from copy import copy

import numpy as np
import pytest
from oracle import assert_same, check, integers

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import GradManager


def between_two_writes(x, y, i):
    x[0] = 7
    picked = y[i]
    x[1] = 8
    return picked


def in_the_kernel_that_writes(x, y, i):
    x[: len(i)] += y[i]


def whole_array_twice(x, y, i):
    x += 1
    x *= y[i].sum()
    y -= x


def unused(x, y, i):
    x += 1
    y[i]


def only_an_index(x, y, i):
    y[i]


def multiplied_by_zero(x, y, i):
    return y[i] * 0


def used_in_part(x, y, i):
    return y[i][:1] + 1


def picked_again(x, y, i):
    return (y[i] * 2)[i[:1] * 0]


def old_value_is_used_later(x, y, i):
    old = copy(x)
    x[...] = x[::-1] + y
    return old + x[i].max(), old


def computed_early_and_assigned_late(x, y, i):
    later = x + 1
    picked = y[i]
    x[...] = later
    return picked


def a_copy_is_changed_first(x, y, i):
    changed = copy(x)
    changed[0] = 99
    total = changed[i].sum()
    x[:] = total


def exchange(x, y, i):
    x[...], y[...] = copy(y), copy(x)
    first = x[i]
    x[...], y[...] = y + first[0], copy(x)


def several_indices(x, y, i):
    for k in range(len(i)):
        x[k] += y[i[k]]
        y[i[k]] = k


def scattered(x, y, i):
    y += 1
    x[i] = 5
    y += 1


def combined_in_place(x, y, i):
    y += 1
    np.maximum.at(x, i, 5)
    y += 1
    np.multiply.at(copy(x), i + 1, 2)


PROGRAMS = [
    between_two_writes,
    in_the_kernel_that_writes,
    whole_array_twice,
    unused,
    only_an_index,
    multiplied_by_zero,
    used_in_part,
    picked_again,
    old_value_is_used_later,
    computed_early_and_assigned_late,
    a_copy_is_changed_first,
    exchange,
    several_indices,
    scattered,
]


def outcome(function, indices, wrap=np.array):
    x, y = wrap(integers(40, seed=1)), wrap(integers(40, seed=2))
    try:
        result = function(x, y, wrap(np.int32(indices)))
    except IndexError:
        result = "IndexError"
    return result, x, y


@pytest.mark.parametrize(
    ("opt_level", "wrap"), [(0, np.array), (2, np.array), (2, tj.Tensor), (2, lambda a: np.repeat(a, 2)[::2])]
)
@pytest.mark.parametrize("program", PROGRAMS)
def test_an_index_out_of_range(program, opt_level, wrap):
    traced = tj.trace(program, opt_level=opt_level)
    for indices in ([1, 40, 2], [1, -40, 39], [3, 4, 5], [6, 7, 8], [1, 2, -41], [9, 9, 9]):
        assert_same(outcome(traced, indices, wrap), outcome(program, indices))


@pytest.mark.parametrize("opt_level", [0, 2])
def test_an_index_out_of_range_for_a_ufunc(opt_level):
    traced = tj.trace(combined_in_place, opt_level=opt_level)
    for indices in ([1, 2, 40], [3, 4, 5], [1, 2, 39]):
        assert_same(outcome(traced, indices), outcome(combined_in_place, indices))


def test_a_tensor_that_takes_the_sizes_of_another_keeps_that_write():
    def replace(x, y, i):
        x[...] = y + 1
        return x[i]

    traced = tj.trace(replace, symbolic_shape=True)
    for indices in ([1], [2], [3], [40]):
        assert_same(outcome(traced, indices, tj.Tensor), outcome(replace, indices))


def test_a_loop_that_fails_leaves_the_writes_before_it():
    @tj.trace
    def run(x, limit):
        x += 1

        def step(values, _):
            F.assert_(values[0] < limit, "too large")
            values[0] += 1
            return values, None

        x[...] = F.scan(step, x, length=3)[0]

    for limit in (9, 9, 9, 2):
        x = tj.Tensor([0, 0])
        try:
            run(x, tj.Tensor(limit))
        except AssertionError:
            assert limit == 2
        assert_same(x, np.int32([4, 1] if limit == 9 else [1, 1]))


def test_an_unused_index_in_a_loop():
    @tj.trace
    def run(table, indices):
        return F.scan(lambda count, i: (count + 1, table[i]), 0, indices)[0]

    assert run(tj.Tensor([1, 2]), tj.Tensor([0, 1])).item() == 2
    with pytest.raises(IndexError):
        run(tj.Tensor([1, 2]), tj.Tensor([0, 2]))


def test_the_message_names_the_line_once():
    def add(table, i, j):
        first = table[i]
        second = table[j]
        return first + second

    line = add.__code__.co_firstlineno
    with pytest.raises(IndexError, match=rf"^[^:]*test_failures.py:{line + 1}: index out of range$"):
        tj.trace(add, opt_level=0)(np.ones(3), np.array([3]), np.array([0]))
    with pytest.raises(
        IndexError, match=rf"^[^:]*test_failures.py:{line + 1} or [^:]*:{line + 2}: index out of range$"
    ):
        tj.trace(add)(np.ones(3), np.array([3]), np.array([0]))


@pytest.mark.parametrize("without_host", [False, True])
def test_a_built_in_module_has_one_graph_for_all_lines_that_call_it(without_host):
    table = tj.trace(M.Embedding(4, 3), without_host=without_host, profiling=True)
    good, bad = tj.Tensor([1, 2]), tj.Tensor([1, 4])
    _, first = table(good), inspect.currentframe().f_lineno
    assert f"test_failures.py:{first}: " in table.explain()
    assert table.get_profile()["profiler"][0]["line"].endswith(f"test_failures.py:{first}")
    with pytest.raises(IndexError) as caught:
        table(bad)
    assert str(caught.value) == f"{__file__}:{caught.tb.tb_lineno}: index out of range"
    assert table.stats.compiles == 1


def test_a_file_of_a_built_in_module_keeps_the_line_that_called_it(tmp_path):
    table = tj.trace(M.Embedding(4, 3), capture_as_const=True)
    _, line = table(tj.Tensor([1, 2])), inspect.currentframe().f_lineno
    table.dump(tmp_path / "table.tj")
    with pytest.raises(IndexError, match=f"test_failures.py:{line}: index out of range"):
        tj.load(tmp_path / "table.tj")(tj.Tensor([1, 4]))


def test_an_integer_that_does_not_fit_a_tensor():
    with pytest.raises(OverflowError, match="does not fit in i32"):
        tj.trace(lambda x: F.abs(x))(np.array([1, 1 << 40]))


def test_calls_that_do_not_fail_pay_little():
    def write_then_read(cache, row, i):
        cache[3] = row
        return cache[i]

    def read_then_write(cache, row, i):
        cache[3] = row + cache[i].sum(axis=0)

    arguments = integers(999, 8), integers(8), np.int32([1, 2])
    for function, checks in [(write_then_read, 0), (read_then_write, 1)]:
        traced = check(function, *arguments)
        assert traced.ir("plan").count("plan.assert") == checks
        assert traced.stats.arena_bytes <= 128


def carries_on(x, y, i):
    first = x * 2
    fine = y[i[:1]] + first[0]
    try:
        late = y[i] + 1
        float(late.sum())
    except IndexError:
        late = first
    return first, fine, late + fine[:1]


@pytest.mark.parametrize("wrap", [np.array, tj.Tensor])
@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"symbolic_shape": True}])
def test_values_from_before_a_caught_error_last(options, wrap):
    traced = tj.trace(carries_on, **options)
    for indices in ([1, 40, 2], [3, 4, 5], [6, 7, -41]):
        assert_same(outcome(traced, indices, wrap), outcome(carries_on, indices))


def test_a_value_from_after_a_caught_error_is_refused():
    def late(x, i):
        picked, doubled = x[i], x * 2
        with pytest.raises(IndexError):
            float(picked)
        return doubled + 1

    with pytest.raises(tj.TraceError, match="no value"):
        tj.trace(late)(np.ones(3), np.array(3))


def test_a_value_is_never_computed_from_memory_that_was_overwritten():
    def overwrites(x, i):
        doubled = x * 2
        x += 1
        with pytest.raises(IndexError):
            float(x[i])
        return doubled + 1

    with pytest.raises(tj.TraceError, match="no value"):
        tj.trace(overwrites)(np.ones(3), np.array(3))


FAILURES = {
    IndexError: lambda x: x[tj.Tensor([9])],
    AssertionError: lambda x: F.scan(lambda total, each: (total + each, F.assert_(each < 0, "no")), x[0], x)[0],
    MemoryError: lambda x: F.broadcast_to(x, (1 << 50, 2)) + 1,
}


@pytest.mark.parametrize("error", FAILURES)
def test_a_recording_of_gradients_goes_on_after_a_caught_error(error):
    w, count = tj.Parameter([2.0, 3.0]), tj.Tensor([0.0])
    with GradManager().attach(w) as manager:
        count += 1
        squares = w * w * count
        picked = squares[tj.Tensor([1])]
        with pytest.raises(error):
            FAILURES[error](squares).numpy()
        manager.backward(squares.sum() + picked.sum())
    assert (squares.tolist(), count.tolist(), w.grad.tolist()) == ([4, 9], [1], [4, 12])


def test_no_gradient_passes_through_a_write_that_came_after_a_failure():
    w = tj.Parameter([2.0, 3.0])
    with GradManager().attach(w) as manager:
        scaled = w * 2
        scaled.numpy()
        picked = w[tj.Tensor([9])]
        scaled *= 3
        with pytest.raises(IndexError):
            picked.numpy()
        with pytest.raises(tj.TraceError, match="after an op that failed"):
            manager.backward(scaled)
