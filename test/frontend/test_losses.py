"""The losses' values at known points, and their gradients where a plain formula breaks. test_layers.py has more."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import normal
from scipy.special import expit, softmax

import tracejit as tj
import tracejit.functional as F
from tracejit.autodiff import GradManager


def value_and_gradient(loss, pred, *arguments, dtype=None, **options):
    pred = tj.Tensor(pred, dtype)
    with GradManager().attach(pred) as manager:
        manager.backward(value := loss(pred, *arguments, reduction="none", **options))
    return value.numpy(), pred.grad.numpy()


@pytest.mark.parametrize(
    ("beta", "values", "slopes"),
    [(2, [1e30, 1, 0, 0.25, 2], [-1, -1, 0, 0.5, 1]), (0, [1e30, 2, 0, 1, 3], [-1, -1, 0, 1, 1])],
)
def test_smooth_l1(beta, values, slopes):
    found = value_and_gradient(F.loss.smooth_l1_loss, [-1e30, -1, 1, 2, 4], 1.0, beta)
    assert_allclose(found, [values, slopes], rtol=1e-6)


@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (-1, 0), (0.5, 0.3)])
def test_focal(alpha, gamma):
    logits = np.array([-500, -100, -20, -1, 0, 3, 20, 100, 500.0])
    for label, sign in ((1, 1), (0, -1)):
        wrong, entropy = expit(-sign * logits), np.logaddexp(0, -sign * logits)
        weight = (1 if alpha < 0 else alpha if label else 1 - alpha) * wrong**gamma
        expected = weight * entropy, -sign * weight * (wrong + gamma * (1 - wrong) * entropy)
        found = value_and_gradient(F.loss.sigmoid_focal_loss, logits, label, alpha, gamma)
        assert_allclose(found, expected, rtol=1e-5, atol=1e-30)


def test_cross_entropies_at_their_extremes():
    found = value_and_gradient(F.loss.binary_cross_entropy, [-200, 0, 200.0], [1, 1, 0])
    assert_allclose(found, [[200, math.log(2), 200], [-1, -0.5, 1]], rtol=1e-6)
    value, slopes = value_and_gradient(F.loss.cross_entropy, [[-math.inf, 1e4, 0]], [2])
    assert (value.tolist(), slopes.tolist()) == ([1e4], [[0, 1, -1]])
    value, slopes = value_and_gradient(F.loss.cross_entropy, [[0, 0.5, 0.5]], [2], with_logits=False)
    assert_allclose([*value, *slopes[0]], [math.log(2), 1, 1, -1], rtol=1e-6)


# Against [0, 0, 2, 2]: itself, a 4 by 2 box that has half of it, and a box apart.
BOXES, TARGET = np.array([[0, 0, 2, 2], [1, 0, 5, 2], [3, 3, 4, 4.0]]), np.array([0, 0, 2, 2.0])
ASPECT = (2 / math.pi * (math.atan(2) - math.atan(1))) ** 2


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("iou", [0, 0.8, 1]),
        ("log", [0, math.log(5), math.log(1e7)]),
        ("giou", [0, 0.8, 1 + 11 / 16]),
        ("diou", [0, 0.8 + 4 / 29, 1 + 12.5 / 32]),
        ("ciou", [0, 0.8 + 4 / 29 + ASPECT**2 / (0.8 + ASPECT), 1 + 12.5 / 32]),
    ],
)
def test_iou(mode, expected):
    # In float16, such areas would overflow.
    value, _ = value_and_gradient(F.loss.iou_loss, BOXES * 256, TARGET * 256, mode, dtype="float16")
    assert_allclose(value, expected, atol=1e-6)
    degenerate = np.array([[1, 1, 1, 1], [2, 2, 0, 0], [0, 0, 0, 0.0]])
    assert np.isfinite(np.vstack(value_and_gradient(F.loss.iou_loss, degenerate, degenerate, mode)[1])).all()


def ctc(pred, reduction):
    return F.loss.ctc_loss(pred, [5, 3, 4], [1, 1, 2, 2, 1], [3, 0, 2], reduction=reduction)


def giou(pred, reduction):
    return F.loss.iou_loss(pred, TARGET, "giou", reduction=reduction)


@pytest.mark.parametrize(
    ("loss", "pred"),
    [(ctc, softmax(normal(5, 3, 3, dtype=float), 2)), (giou, BOXES + normal(3, 4, dtype=float) / 9)],
)
def test_a_gradient_agrees_with_finite_differences(loss, pred):
    steps = 1e-6 * np.eye(pred.size).reshape(-1, *pred.shape)
    rises = [(loss(tj.Tensor(pred + h, float), "sum") - loss(tj.Tensor(pred - h, float), "sum")).item() for h in steps]
    assert_allclose(value_and_gradient(loss, pred, dtype=float)[1].ravel(), np.array(rises) / 2e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.loss.smooth_l1_loss(1, 1, -1), "beta must be at least 0"),
        (lambda: F.loss.sigmoid_focal_loss(1, 1, gamma=-1), "gamma >= 0"),
        (lambda: F.loss.iou_loss(BOXES, TARGET, "siou"), "mode must be one of"),
        (lambda: F.loss.iou_loss(BOXES.T, TARGET), r"boxes of shape \(\.\.\., 4\), not \(4, 3\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=rf"test_losses\.py:\d+: .*{message}"):
        call()


def test_narrow_inputs_are_summed_widely():
    chances = F.full((1000, 1, 32), 1 / 32)
    exact, narrow = (F.loss.ctc_loss(p, [1000], [1, 2], [2]).item() for p in (chances, chances.astype("bfloat16")))
    assert narrow == pytest.approx(exact, rel=2**-8)
    assert F.loss.l1_loss(np.uint8([1]), np.uint8([2])).item() == 1
    assert F.loss.square_loss(np.uint8([17]), np.uint8([1])).item() == 256


def test_labels_that_are_not_there_are_refused():
    with pytest.raises(IndexError):
        F.loss.cross_entropy(F.ones((1, 200)), [-100])
    with pytest.raises(ValueError, match="label_lengths"):
        F.loss.ctc_loss(F.full((4, 1, 3), 1 / 3), [4], [1], [2])
