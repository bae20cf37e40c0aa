"""Tensors outside a trace."""

import copy
import pickle

import numpy as np
import pytest
from oracle import assert_same, normal

import tracejit as tj
import tracejit.functional as F

A = normal(4, 6)


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (1.5, None, "float32"),
        ([1, 2], None, "int32"),
        (True, None, "bool"),
        (np.ones(2), None, "float32"),
        (np.ones(2, np.int64), None, "int32"),
        (np.ones(2, np.uint8), None, "uint8"),
        (np.ones(2, ">f2"), None, "float16"),
        ([], None, "float32"),
        ([0.1], "float64", "float64"),
        ([2**40], np.int64, "int64"),
        (2**63, np.uint64, "uint64"),
    ],
)
def test_dtype_of_data(data, dtype, expected):
    assert_same(tj.Tensor(data, dtype), np.array(data, expected))


@pytest.mark.parametrize(
    "make",
    [
        lambda: tj.Tensor(2**31),
        lambda: tj.Tensor([2**63]),
        lambda: tj.Tensor(2**70),
        lambda: tj.Tensor(np.array([-(2**40)])),
        lambda: tj.Tensor([-1], "uint8"),
        lambda: tj.Tensor([1], "int8") + 128,
    ],
)
def test_an_integer_that_does_not_fit_raises(make):
    with pytest.raises(OverflowError):
        make()


def test_an_ndarray_operand_that_does_not_fit_raises():
    with pytest.raises(OverflowError, match="does not fit in i32"):
        tj.Tensor([1]) + np.array([2**40])


def test_floats_saturate():
    assert tj.Tensor([1e20, -1e20, np.nan], "int16").tolist() == [32767, -32768, 0]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("int8", "int32", "int32"),
        ("float16", "float32", "float32"),
        ("float16", "int8", "float32"),
        ("bool", "int32", "float32"),
        ("float64", "int32", "float64"),
        ("uint8", 2, "uint8"),
        ("int8", 2.5, "float32"),
        ("bool", 2, "int32"),
        ("float16", 2.5, "float16"),
        ("float16", np.float64(2.5), "float16"),
    ],
)
def test_promotion(a, b, expected):
    other = tj.Tensor([2], b) if isinstance(b, str) else b
    for product in (tj.Tensor([1], a) * other, other * tj.Tensor([1], a)):
        assert_same(product, np.array([2 if isinstance(b, str) else b], expected))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: x + x.T, RuntimeError, r"test_tensor\.py:\d+: add: .*f32\[4, 6\] and f32\[6, 4\]"),
        (
            lambda x: x @ x,
            RuntimeError,
            r"test_tensor\.py:\d+: matmul: inner sizes differ: f32\[4, 6\] and f32\[4, 6\]",
        ),
        (lambda x: F.concat([x, x.T]), RuntimeError, r"concat: .*f32\[4, 6\] and f32\[6, 4\]"),
        (lambda x: x.reshape(5, -1), RuntimeError, r"reshape: .*f32\[4, 6\] and f32\[5, -1\]"),
        (lambda x: x.astype("int8") + x.astype("uint8"), TypeError, "signed and unsigned"),
        (lambda x: x & x, TypeError, "only bool"),
        (lambda x: F.where(x, x, x), TypeError, "must be bool"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: F.exp(None), TypeError, "not NoneType"),
        (lambda x: x.astype("datetime64[s]"), TypeError, "datetime64"),
        (lambda x: tj.Tensor("text"), TypeError, "dtype <U4"),
        (lambda x: x[4], IndexError, "index 4 is out of bounds for axis 0 with size 4"),
        (lambda x: x[tj.Tensor([4])], IndexError, r"test_tensor\.py:\d+"),
        (lambda x: x.sum(2), IndexError, "axis 2"),
        (lambda x: x.transpose(0, 0), ValueError, "permutation"),
        (lambda x: tj.Tensor.__new__(tj.Tensor) + x, tj.TraceError, "no value"),
    ],
)
def test_errors(use, error, message):
    with pytest.raises(error, match=message):
        use(tj.Tensor(A))


def test_data_is_copied_in_and_out():
    source = A.copy()
    x = tj.Tensor(source)
    source[:] = 0
    x.numpy()[:] = 0
    np.asarray(x)[:] = 0
    assert_same(x, A)


def test_an_update_is_seen_by_the_object_and_by_nothing_derived():
    x = tj.Tensor(A)
    alias, derived = x, [x[1], x.T, x.detach(), tj.Tensor(x)]
    x[1] = 0
    x[2] = x[3]
    x += 1
    derived[0][0] = 5
    assert_same(alias, np.stack([A[0], A[1] * 0, A[3], A[3]]) + 1)
    assert_same(derived, [np.r_[np.float32(5), A[1, 1:]], A.T, A, A])


def test_an_update_may_change_the_type():
    x = tj.Tensor([1, 2])
    x += tj.Tensor([[0.5], [1.5]])
    assert_same(x, np.float32([[1.5, 2.5], [2.5, 3.5]]))
    x[...] = tj.Tensor(3)
    assert_same(x, np.int32(3))


def test_assignment_to_a_broadcast_or_scattered_elements():
    x = F.broadcast_to(tj.Tensor([1, 2]), (3, 2))
    x[0, 0] = 9
    x[[1, 2], tj.Tensor([1, 0])] = tj.Tensor([7, 8])
    x[::-1] = x
    assert x.tolist() == [[8, 2], [1, 7], [9, 2]]


def test_a_slice_update_is_in_place():
    x = F.zeros((1024, 1024))
    x[0] = 1
    before = tj._core.pool_stats()
    for i in range(5):
        x[i] = x[i + 1]
    assert sum(tj._core.pool_stats()[:2]) - sum(before[:2]) < 1 << 20


def test_dlpack_shares_memory_both_ways():
    source = np.arange(12.0).reshape(3, 4)
    x = tj.from_dlpack(source[:, ::2])
    row = x[0]
    source += 1
    assert_same([x, row], [source[:, ::2], np.array([0.0, 2.0])])
    x *= 0
    assert not source[:, ::2].any()

    y = tj.Tensor(A)
    earlier = y.detach()
    exported = np.from_dlpack(y)
    exported[0] = 0
    y[1] = 1
    assert np.shares_memory(exported, np.from_dlpack(y))
    assert_same([y, earlier, exported[1]], [exported, A, np.ones(6, np.float32)])


def test_python_protocols():
    x = tj.Parameter([[1, 2], [3, 4]], name="w")
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert (len(x), x.size, x.shape.numpy().tolist(), [5, 6][x[0, 0]], float(x[1, 1])) == (2, 4, [2, 2], 6, 4.0)
    assert repr(x[0]) == "Tensor([1 2], dtype=int32)"
    assert {x: 1}[x] == 1
    assert type(np.ones(2) + x) is tj.Tensor
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (type(twin), twin.name, twin.tolist()) == (tj.Parameter, "w", x.tolist())


def test_new_tensors_of_many_sizes_share_kernels():
    before = tj.compiled_kernel_count()
    for n in range(2, 200):
        assert_same([F.full((n, 3), n / 2), F.arange(n)], [np.full((n, 3), n / 2, "f"), np.arange(n, dtype="f")])
    assert tj.compiled_kernel_count() - before <= 6


def test_indices_numbers_and_sizes_share_kernels():
    x = tj.Tensor(normal(1000, 16))
    before = tj.compiled_kernel_count()
    rows = [x[i] * (i / 7) for i in range(1000)]
    sums = [x[:n, 0] + 1 for n in range(2, 300)]
    assert tj.compiled_kernel_count() - before <= 3
    assert_same([rows[123], sums[200]], [x.numpy()[123] * (123 / 7), x.numpy()[:202, 0] + 1])


def test_symbolic_allows_reading_what_the_body_wrote_down():
    @tj.trace(symbolic=True)
    def scaled(x, k):
        y, sizes = F.topk(x, 3)[0] * k, np.array([3])
        np.testing.assert_equal(y.shape.numpy(), sizes)
        return y * tj.Tensor(k).item() + sizes

    for k in range(4):
        assert scaled(tj.Tensor([5, 2, 7, 1]), k).tolist() == [value * k * k + 3 for value in (7, 5, 2)]


def test_symbolic_allows_reading_a_product_of_sizes():
    traced = tj.trace(lambda x: x.reshape(int(np.prod(x.shape))) + np.prod(x.shape[:1]), symbolic=True)
    for rows in (2, 3, 4, 4, 4, 1):
        assert_same(traced(tj.Tensor(A[:rows])), A[:rows].ravel() + rows)
