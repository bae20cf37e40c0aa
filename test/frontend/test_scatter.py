"""Assignment through arrays of indices and masks, against NumPy."""

import numpy as np
import pytest
from oracle import assert_same, check, integers, normal

import tracejit as tj
import tracejit.functional as F
from tracejit import _indexing
from tracejit._ops import composite

SHAPE = (6, 5, 19)
ROWS, COLUMNS, GRID = np.array([4, -1, 0, 4, 2]), np.array([1, 1, -5, 1, 3]), integers(7, 5, low=-5, high=5)
MASK = normal(*SHAPE) > 0

KEYS = {
    "rows": np.s_[ROWS],
    "list": np.s_[[1, 3]],
    "no rows": np.s_[ROWS[:0]],
    "pairs": np.s_[ROWS, COLUMNS],
    "elements": np.s_[ROWS, COLUMNS, GRID],
    "outer": np.s_[ROWS[:, None], COLUMNS],
    "middle": np.s_[:, GRID],
    "last": np.s_[..., COLUMNS],
    "apart": np.s_[ROWS, 1:4, COLUMNS],
    "apart by an integer": np.s_[2, :, COLUMNS],
    "apart by None": np.s_[:, COLUMNS, None, ROWS],
    "apart by an empty ellipsis": np.s_[:, COLUMNS, ..., ROWS],
    "between slices": np.s_[::-2, COLUMNS, 3:-2:3],
    "new axes": np.s_[None, ROWS, None],
    "mask": np.s_[MASK],
    "mask of rows": np.s_[MASK[:, 0, 0]],
    "mask of inner axes": np.s_[1:, MASK[0]],
    "mask and slice": np.s_[MASK[..., 0], 2:9],
    "mask and integer": np.s_[MASK[:, 0, 0], 3],
    "true": np.s_[True, 2],
}


def as_arguments(key):
    """The key's arrays, and a function that makes the key from others in their place."""
    parts = key if isinstance(key, tuple) else (key,)

    def rebuild(arrays):
        given = iter(arrays)
        return tuple(next(given) if isinstance(part, np.ndarray) else part for part in parts)

    return [part for part in parts if isinstance(part, np.ndarray)], rebuild


@pytest.mark.parametrize("name", KEYS)
def test_assignment_stays_in_the_graph(name):
    x, (arrays, rebuild) = normal(*SHAPE), as_arguments(KEYS[name])

    def program(x, values, *arrays):
        x[rebuild(arrays)] = values
        copy = x * 2
        copy[rebuild(arrays)] += 1
        return copy

    options = {"opt_level": len(name) % 3, "symbolic_shape": len(name) % 2 == 0}
    check(program, x, normal(*x[KEYS[name]].shape, seed=1), *arrays, symbolic=True, **options)


@pytest.mark.parametrize("name", ["rows", "elements", "between slices", "mask", "mask and slice"])
def test_assignment_to_a_tensor_broadcasts_and_casts(name):
    x = normal(*SHAPE)
    tensor, values = tj.Tensor(x), integers(x[KEYS[name]].shape[-1])
    before = tensor[...]
    tensor[KEYS[name]] = values
    assert_same(before, x)
    x[KEYS[name]] = values
    assert_same(tensor, x)


def permute(x, i):
    x[i] = x


def shift(x, i):
    x[i[1:]] = x[:-1] * 2


def index_by_itself(x, i):
    i[i] = np.arange(5)


def write_through_a_view(x, i):
    x[::-1, 2:][i, i] = [1, 2, 3, 4, 5]


def keep_the_old_value(x, i):
    old = x.copy()
    x[i[:2]] = 0
    return old, old + x


def swap(x, i):
    x[[0, 1]] = x[[1, 0]]


@pytest.mark.parametrize("program", [permute, shift, index_by_itself, write_through_a_view, keep_the_old_value, swap])
def test_reads_see_the_old_contents(program):
    check(program, normal(5, 40), np.array([3, 0, 4, 1, 2]), symbolic=True)


def test_an_argument_is_changed_in_place():
    def program(table, rows, values):
        table[rows] = values * 2

    traced = check(program, normal(5000, 8), np.array([7, 3]), normal(2, 8))
    assert traced.stats.arena_bytes <= 64
    assert "plan.copy" not in traced.ir("plan")


UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize(("shape", "dtype"), [((11,), "float32"), ((11, 300), "float32"), ((11, 3), "int8")])
def test_repeated_places_combine_in_order(name, shape, dtype):
    x, places = (normal(*shape) * 9).astype(dtype), integers(403, low=-11, high=11)
    values = (normal(403, *shape[1:]) * 2).astype(dtype)
    result = composite(lambda *operands: _indexing.scattered(name, *operands))(*map(tj.Tensor, (x, places, values)))
    UFUNCS[name].at(x, places, values)
    np.testing.assert_array_equal(result.numpy(), x, strict=True)


def test_the_last_write_wins_whatever_the_layout_of_the_indices():
    def program(x, places, values):
        x[places.T] = values.T

    places, values = integers(40, 50, low=0, high=9), normal(40, 50)
    actual, expected = np.zeros(9, np.float32), np.zeros(9, np.float32)
    tj.trace(program)(actual, places, values)
    for place, value in zip(places.T.flat, values.T.flat, strict=True):
        expected[place] = value
    assert_same(actual, expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scatter_along_an_axis(axis):
    x, source, index = normal(6, 7, 20), normal(6, 8, 30), integers(5, 7, 18, low=0, high=6)
    tensor = tj.Tensor(x)
    assert F.scatter(tensor, axis, index, source) is tensor
    for place in np.ndindex(index.shape):
        target = list(place)
        target[axis] = index[place]
        x[tuple(target)] = source[place]
    assert_same(tensor, x)


@pytest.mark.parametrize(
    ("length", "key", "values", "error"),
    [
        (4, np.array([True, False]), np.ones(1), IndexError),
        (4, np.array([1, 2]), np.ones(3), ValueError),
        (4, np.array([True, False, True, False]), np.ones(3), ValueError),
        (4, np.array([True, False, True, False]), np.ones((1, 2)), TypeError),
    ],
)
def test_a_bad_assignment_raises_and_changes_nothing(length, key, values, error):
    def program(x, key, values):
        x[key] = values

    for assign, x in (
        (program, normal(length)),
        (tj.trace(program), normal(length)),
        (program, tj.Tensor(normal(length))),
    ):
        with pytest.raises(error):
            assign(x, key, values)
        assert_same(x, normal(length))
