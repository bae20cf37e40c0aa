"""`autocast`. Training under it is in test_training.py."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import is_skipped, normal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit import amp

X, W, IMAGE = (tj.Tensor(normal(*shape)) for shape in [(4, 8), (3, 8), (2, 3, 4, 4)])
KERNEL, BIAS = tj.Tensor(normal(3, 3, 1, 1)), tj.Tensor(normal(1, 3, 1, 1))


def rounded(tensor, dtype):
    return tensor.numpy().astype(tj._core.dtype(dtype)).astype(float)


@pytest.mark.parametrize(("low", "device"), [("float16", "cpu0"), ("bfloat16", "cpu0"), ("float16", "gpu0")])
def test_a_product_rounds_its_operands_and_sums_in_float32(low, device):
    a, b = tj.Tensor(normal(2, 3000), device=device), tj.Tensor(normal(3000, 2) + 1, device=device)
    with amp.autocast(low_prec_dtype=low):
        product = a @ b
    expected = (rounded(a, low) @ rounded(b, low)).astype(product.dtype)
    assert (product.dtype.name, product.tolist()) == (low, expected.tolist())


@pytest.mark.parametrize(
    "op",
    [
        lambda: F.linear(X, W, BIAS.flatten()),
        lambda: F.einsum("ik,jk->ij", X, W),
        lambda: F.conv2d(IMAGE, KERNEL, BIAS),
        lambda: F.conv_transpose2d(IMAGE, KERNEL, BIAS),
        lambda: F.gelu(F.tanh(M.BatchNorm2d(3)(F.conv2d(IMAGE, KERNEL)))),
        lambda: F.multi_head_attention(X, X, X, 8, 2, 0, 0, normal(264) / 4, obias=True)[0],
    ],
)
def test_a_cached_op_follows_the_setting(op):
    before = op()
    with amp.autocast():
        low = op()
    assert (before.dtype, low.dtype, op().dtype) == (np.float32, np.float16, np.float32)
    assert_allclose(low.numpy(), before.numpy(), atol=1e-2)


@pytest.mark.parametrize(
    "op",
    [
        F.exp,
        F.cosh,
        lambda x: x / 1e-4,
        lambda x: x**8,
        lambda x: F.layer_norm(x, 2, False),
        lambda x: F.loss.square_loss(x * 100, 0, "sum"),
        lambda x: F.loss.cross_entropy(x, [0], reduction="none"),
    ],
)
def test_ops_that_need_range_or_digits_give_float32(op):
    half = tj.Tensor([[12, 20]], "float16")
    assert op(half).dtype == np.float16
    with amp.autocast():
        result = op(half)
    assert result.dtype == np.float32
    assert_allclose(result.numpy(), op(half.astype("float32")).numpy(), rtol=1e-6)


def test_float64_integers_and_numpy_are_left_alone():
    with amp.autocast():
        assert [(each @ each.T).dtype for each in (X.astype("f8"), X.astype("i4"))] == [np.float64, np.int32]
        assert tj.trace(lambda a: a @ a.T)(X.numpy()).dtype == np.float32


@pytest.mark.parametrize("without_host", [None, True])
def test_a_skipped_body_follows_the_setting(without_host):
    traced = tj.trace(lambda x: F.linear(x, W), without_host=without_host)
    for _ in range(4):
        for settings, dtype in [((False,), "float32"), ((True,), "float16"), ((True, "bfloat16"), "bfloat16")]:
            with amp.autocast(*settings):
                assert traced(X).dtype.name == dtype
    assert (traced.stats.compiles, traced.stats.body_runs) == (3, 3 if without_host else 6)


def test_a_body_that_uses_it_is_skipped():
    context = amp.autocast()

    @amp.autocast(low_prec_dtype="bfloat16")
    def inner(x):
        with amp.autocast(enabled=False):
            exact = x @ W.T
        return exact, x @ W.T

    @tj.trace
    def outer(x):
        with context:
            return *inner(x), x @ W.T, amp.enabled

    for _ in range(4):
        *results, is_enabled = outer(X)
        assert ([each.dtype.name for each in results], is_enabled) == (["float32", "bfloat16", "float16"], True)
    assert is_skipped(outer), outer.explain()
    context.low_prec_dtype = "bfloat16"
    assert outer(X)[2].dtype.name == "bfloat16"


def test_a_body_that_leaves_it_on_always_runs(monkeypatch):
    monkeypatch.setattr(amp, "enabled", False)

    @tj.trace
    def turn_on(x):
        amp.enabled = True
        return x @ W.T

    for _ in range(5):
        amp.enabled = False
        assert (turn_on(X).dtype, amp.enabled) == (np.float16, True)


def test_the_settings_belong_to_a_thread_and_are_restored():
    seen = []
    with pytest.raises(ValueError, match="low_prec_dtype must be one of"), amp.autocast(True, "bfloat16"):
        (thread := threading.Thread(target=lambda: seen.append((X @ W.T).dtype))).start()
        thread.join()
        seen.append(amp.low_prec_dtype)
        amp.low_prec_dtype = "int8"
    assert seen == [np.float32, "bfloat16"]
    assert (amp.enabled, amp.low_prec_dtype, amp.high_prec_dtype) == (False, "float16", "float32")
