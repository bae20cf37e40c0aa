"""`F.matinv`, `F.det`, `F.svd` and `F.cross`, against NumPy."""

import io

import numpy as np
import pytest
from oracle import assert_same, normal

import tracejit as tj
import tracejit.functional as F


def test_inverses():
    for x in (
        normal(2, 3, 5, 5),
        normal(1, 2, 1, 1),
        normal(1, 0, 3, 3),
        np.eye(4, dtype=np.float32)[None, None, ::-1],
    ):
        assert_same(F.matinv(x), np.linalg.inv(x.astype(float)).astype(np.float32))


def test_one_file_inverts_and_decomposes_any_size():
    traced = tj.trace(lambda x: (F.matinv(x), F.svd(x, compute_uv=False)), record_only=True, symbolic_shape=True)
    traced(tj.Tensor(normal(3, 3), "float64"))
    traced.dump(file := io.BytesIO())
    x = normal(20, 20, dtype=float)
    assert_same(tuple(tj.load(io.BytesIO(file.getvalue()))(x)), (np.linalg.inv(x), np.linalg.svdvals(x)))


MATRICES = {
    "wide": normal(2, 3, 7),
    "tall": normal(3, 9, 4),
    "one row": normal(1, 1, 5),
    "large and tiny": normal(2, 3, 4) * np.float32([1e30, 1e-30])[:, None, None],
    "rank one": np.ones((1, 4, 5), np.float32),
    "rank two": np.float32(np.arange(30).reshape(1, 6, 5)),
    "zero": np.zeros((1, 3, 4), np.float32),
    "equal values": np.eye(4, dtype=np.float32)[None],
    "no matrix": normal(0, 2, 3),
}


@pytest.mark.parametrize("full_matrices", [False, True])
@pytest.mark.parametrize("name", MATRICES)
def test_singular_values_and_vectors(name, full_matrices):
    x = MATRICES[name]
    u, s, vh = (part.numpy() for part in F.svd(x, full_matrices))
    expected = np.linalg.svd(x.astype(float), full_matrices)
    assert [part.shape for part in (u, s, vh)] == [part.shape for part in expected]
    scale, count = np.maximum(expected.S[:, :1], 1e-35), s.shape[1]
    np.testing.assert_allclose(s / scale, expected.S / scale, atol=1e-6)
    np.testing.assert_allclose(u[..., :count] * (s / scale)[:, None] @ vh[:, :count], x / scale[..., None], atol=1e-6)
    for basis in (u.mT, vh):
        np.testing.assert_allclose(basis @ basis.mT - np.eye(basis.shape[1]), 0, atol=1e-6)


def test_nan_stays_in_its_own_matrix():
    x = normal(2, 3, 3)
    x[0, 1, 1] = np.nan
    for result, expected in ((F.svd(x)[1], np.linalg.svdvals(x[1])), (F.matinv(x), np.linalg.inv(x[1]))):
        assert np.isnan(result[0]).all()
        assert_same(result[1], expected)


def test_cross_products():
    a, b = normal(3, 5), normal(5, 3)
    assert_same(F.cross(a, b, axisa=0, axisc=0), np.cross(a, b, axisa=0, axisc=0))
    flat = b * np.float32([1, 1, 0])
    assert_same(F.cross(a[:, 0], b[:, :2]), np.cross(a[:, 0], flat))
    assert_same(F.cross(a[:2], b.T[:2], axis=0), np.cross(a.T, b)[:, 2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.matinv(np.ones((2, 2))), ValueError, "singular"),
        (lambda: F.matinv(np.ones((2, 3))), ValueError, "square"),
        (lambda: F.svd(np.ones(3)), ValueError, "takes matrices"),
        (lambda: F.svd(np.ones((2, 2), complex)), TypeError, "imaginary part"),
        (lambda: F.cross(np.ones(4), np.ones(4)), ValueError, "vectors of 2 or 3"),
    ],
)
def test_errors_name_the_line(call, error, message):
    with pytest.raises(error, match=rf"test_linalg\.py:\d+: .*{message}"):
        call()


def test_determinants():
    singular = np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 6]])
    for x in (normal(2, 3, 5, 5), normal(1, 1), normal(2, 0, 0), np.eye(3, dtype=np.float32)[::-1], singular):
        assert_same(F.det(x), np.asarray(np.linalg.det(x.astype(float)), np.float32))
    with pytest.raises(tj.ShapeError, match="square"):
        F.det(normal(2, 3))
