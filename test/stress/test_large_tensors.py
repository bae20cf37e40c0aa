"""Offsets and counts beyond 32 bits. Each test needs about 5 GB."""

import numpy as np
import pytest
from isolation import isolated

import tracejit as tj
import tracejit.functional as F

ROWS, COLUMNS = 65_539, 65_537
COUNT = ROWS * COLUMNS


def read(options):
    x = np.zeros((ROWS, COLUMNS), np.uint8)  # Only the pages that are written take memory.
    x[-1], x[-1, -2], x[0, 0] = 1, 7, 3

    @tj.trace(symbolic=True, **options)
    def summarize(x, places):
        flat = x.reshape(-1)
        return x.sum(), x.argmax(), x.sum(axis=0)[-2], x.max(axis=1)[-1], flat[places], flat[::-COLUMNS][0], x.T[-2, -1]

    results = summarize(x, np.array([COUNT - 2, -COUNT]))
    assert [each.tolist() for each in results] == [COLUMNS + 9, COUNT - 2, 7, 7, [7, 3], 1, 7]


def write(options):
    @tj.trace(symbolic=True, **options)
    def outer(a, b):
        return a[:, None] + b

    @tj.trace(symbolic=True, **options)
    def change(x, places):
        x += 1
        x.reshape(-1)[places] = 9

    rows, columns = np.arange(ROWS).astype(np.uint8), np.arange(COLUMNS).astype(np.uint8)
    x = outer(rows, columns)
    for row in 0, 32_768, 65_535, ROWS - 1:
        np.testing.assert_array_equal(x[row], rows[row] + columns)
    change(x, np.array([COUNT - 1]))
    np.testing.assert_array_equal(x[-1], [*(rows[-1] + columns[:-1] + 1), 9])


def multiply(options):
    x = np.zeros((ROWS, 16_400), np.float32)
    x[-1] = 1
    product = tj.trace(np.matmul, symbolic=True, **options)(x, np.ones((16_400, 3), np.float32))
    assert (product[-1].tolist(), product.sum()) == ([16_400] * 3, 3 * 16_400)


@pytest.mark.parametrize("options", [{}, {"symbolic_shape": True}], ids=["static", "symbolic"])
@pytest.mark.parametrize("scenario", [read, write, multiply])
def test_traced(scenario, options):
    isolated(scenario, options)


def eager():
    x = F.ones((COUNT,), dtype="uint8")
    x[COUNT - 1] = 5
    assert (x.size, x.max().item(), x[-2:].tolist()) == (COUNT, 5, [1, 5])
    with pytest.raises(OverflowError):  # Its result would be an int32.
        F.argmax(x).item()


def test_eager():
    isolated(eager)


def dump(path):
    table = F.ones((ROWS, COLUMNS), dtype="uint8")
    table[ROWS - 1] = 5
    traced = tj.trace(lambda rows: table[rows], capture_as_const=True)
    traced(tj.Tensor([0, 0]))
    traced.dump(path)


def test_a_file_above_4_gib(tmp_path):
    path = tmp_path / "large.tj"
    try:
        isolated(dump, path)
        assert path.stat().st_size > COUNT
        assert tj.load(path)(np.int32([ROWS - 2, ROWS - 1]))[:, -1].tolist() == [1, 5]
    finally:
        path.unlink(missing_ok=True)
