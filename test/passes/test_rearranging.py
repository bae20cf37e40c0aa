"""Rolls, margins and masks are computed inside the kernels that use them."""

import gpu
import numpy as np
import pytest

import tracejit as tj


def neighbours(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 3, 1) + np.roll(a, (-1, -2), (0, 1))


def with_margin(a):
    wide = np.pad(a, ((1, 1), (2, 1)))
    return wide[2:, 3:] + wide[:-2, :-3]


def turned_halves(a):
    half = a.shape[1] // 2
    return a + np.concatenate([-a[:, half:], a[:, :half]], axis=1)


def across_layouts(a):
    return np.concatenate([a[::-1], a[:, ::-1], a[:2]]).T + 1


def summed(a):
    return (np.roll(a, 5, 1) + a).sum(axis=1)


def assert_right(program, launches, *arguments, **options):
    traced, theirs = tj.trace(program, symbolic=True, **options), [each.copy() for each in arguments]
    np.testing.assert_array_equal(traced(*arguments), program(*theirs), strict=True)
    np.testing.assert_equal(list(arguments), theirs)
    assert traced.ir("plan").count("plan.launch") == launches
    return traced


@pytest.mark.parametrize("program", [neighbours, with_margin, turned_halves, across_layouts, summed])
@pytest.mark.parametrize(
    "dtype, target, symbolic_shape",
    [("int8", "avx2", False), ("float32", "", True), ("float64", "avx512-split", False), ("int32", "x86-64", True)],
)
def test_a_concatenation_of_views_is_read_where_it_lies(program, dtype, target, symbolic_shape, monkeypatch):
    monkeypatch.setenv("TRACEJIT_TARGET", "cuda" if gpu.IS_TARGET else target)
    a = np.random.default_rng(0).integers(-9, 9, (9, 150)).astype(dtype)
    assert_right(program, 1, a, symbolic_shape=symbolic_shape)


def test_a_roll_of_what_is_being_written_sees_the_old_values():
    def program(a):
        a += np.roll(a, 1)

    assert_right(program, 1, np.arange(1000.0))


def test_computed_parts_are_written_straight_into_their_places():
    assert_right(lambda a: np.concatenate([a * a, a + 2]) + 1, 3, np.arange(100.0))


@pytest.mark.parametrize("symbolic_shape", [False, True])
@pytest.mark.parametrize(
    ("windows", "fills"),
    [
        (np.s_[1:-1, -1:, :1], False),
        (np.s_[1:-1, :1], True),
        (np.s_[2:, :1], True),
        ((np.s_[1:], np.s_[:1, 1:]), True),
        ((np.s_[1:], np.s_[:, :1]), True),
        (np.s_[:8:2, 4:], True),
    ],
)
def test_an_array_is_filled_only_if_some_of_that_stays(windows, fills, symbolic_shape):
    def program(a):
        out = np.full_like(a, 7)
        for window in windows:
            out[window] = a[window] * 2
        return out

    assert_right(program, len(windows) + fills, np.arange(90.0).reshape(9, 10), symbolic_shape=symbolic_shape)


def updated_through_a_mask(x, y):
    chosen = x > y
    x[chosen] = x[chosen] * 2 + y[chosen] - x.size


def mask_written_twice(x, y):
    x[x > 0] = x[x > 0] ** 2


def rows_updated(x, y):
    x[y[:, 0] > 0] += y[1]


@pytest.mark.parametrize(
    "program", [updated_through_a_mask, mask_written_twice, rows_updated, lambda x, y: (x[y > 0] + 1).mean()]
)
@pytest.mark.parametrize("symbolic_shape", [False, True])
def test_a_mask_that_only_assigns_or_sums_packs_nothing(program, symbolic_shape):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 13, 21)).astype(np.float64)
    if "lambda" in program.__name__:
        x[y <= 0] = np.nan
    plan = assert_right(program, 1, x, y, symbolic_shape=symbolic_shape).ir("plan")
    assert "plan.call" not in plan


def test_a_selection_of_a_selection_is_counted():
    def program(x):
        chosen = x[x > 0]
        return x + chosen[chosen > 4].size

    x = np.arange(-9, 9)
    np.testing.assert_array_equal(tj.trace(program, symbolic=True)(x), x + 4)


def test_values_that_are_needed_packed_stay_so():
    def program(x):
        chosen = x[x > 0] + 1
        x[x > 0] = chosen
        return chosen

    x = np.arange(-5.0, 5)
    np.testing.assert_array_equal(tj.trace(program, symbolic=True)(x), [2, 3, 4, 5])
    np.testing.assert_array_equal(x, [-5, -4, -3, -2, -1, 0, 2, 3, 4, 5])


@pytest.mark.parametrize("program", [lambda a, b, x: 2 * a @ x + 3 * b @ x, lambda a, b, x: x @ (a + b).T])
def test_a_matrix_that_is_computed_for_one_vector_is_not_stored(program):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (2, 40, 70)).astype(np.float64)
    assert assert_right(program, 1, a, b, a[0].copy()).stats.arena_bytes == 0
