"""Losses. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_precise, as_tensor, check_option, composite, shape_error, widened
from tracejit.functional.activation import logsigmoid, logsoftmax, relu, sigmoid
from tracejit.functional.control import while_loop
from tracejit.functional.elemwise import abs, atan2, clip, log, logaddexp, maximum, minimum, select, square, sub
from tracejit.functional.math import max, mean, sum
from tracejit.functional.tensor import concat, full, gather, indexing_one_hot

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["binary_cross_entropy", "cross_entropy", "ctc_loss", "hinge_loss", "iou_loss", "l1_loss"]
__all__ += ["sigmoid_focal_loss", "smooth_l1_loss", "square_loss"]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    check_option("reduction", reduction, ("mean", "sum", "none"))
    return losses if reduction == "none" else mean(losses) if reduction == "mean" else sum(losses)


def _errors(pred: Operand, label: Operand) -> Tensor:
    if _core.get_autocast()[0] or as_tensor(pred).dtype.kind == "u":  # Pixels' differences would wrap.
        pred = as_precise(pred)
    return sub(pred, label)


@composite
def l1_loss(pred: Operand, label: Operand, reduction: str = "mean") -> Tensor:
    """`abs(pred - label)`, reduced by "mean", "sum" or "none"."""
    return _reduced(abs(_errors(pred, label)), reduction)


@composite
def square_loss(pred: Operand, label: Operand, reduction: str = "mean") -> Tensor:
    """`(pred - label) ** 2`, reduced by "mean", "sum" or "none"."""
    return _reduced(square(_errors(pred, label)), reduction)


@composite
def smooth_l1_loss(pred: Operand, label: Operand, beta: float = 1.0, reduction: str = "mean") -> Tensor:
    """For an error of size `d`: `d * d / (2 * beta)` below `beta`, and from there `d - beta / 2`."""
    if not beta >= 0:
        raise ValueError(f"{_core.current_line()}: smooth_l1_loss: beta must be at least 0, not {beta}")
    size = abs(_errors(as_precise(pred), label))
    near = minimum(size, beta)
    return _reduced(size - near + near * (near * (0.5 / beta)) if beta else size, reduction)


@composite
def cross_entropy(
    pred: Operand,
    label: Operand,
    axis: int = 1,
    with_logits: bool = True,
    label_smooth: float = 0,
    reduction: str = "mean",
) -> Tensor:
    """`label` has integers, in the shape of `pred` without `axis`. A negative one raises `IndexError`. Without logits,
    `pred` has probabilities."""
    pred, label = as_precise(pred), as_tensor(label)
    axis = _core.normalize_axis(axis, pred.ndim)
    if label.shape != pred.shape[:axis] + pred.shape[axis + 1 :]:
        raise shape_error("cross_entropy", f"labels of shape {label.shape} do not suit {pred.shape} with axis {axis}")
    scores = logsoftmax(pred, axis) if with_logits else pred / sum(pred, axis, True)
    as_logs = as_tensor if with_logits else log  # The log of another class's 0 would make the gradient NaN.
    if label.dtype.kind == "i":  # Elsewhere it often means "ignore", so it must not count from the end.
        label = select(
            label < 0, int(np.iinfo(np.int32).max), _core.cast(label, np.promote_types(label.dtype, np.int32))
        )
    losses = -as_logs(indexing_one_hot(scores, label, axis))
    if label_smooth:
        losses = (1 - label_smooth) * losses - label_smooth * mean(as_logs(scores), axis)
    return _reduced(losses, reduction)


@composite
def binary_cross_entropy(pred: Operand, label: Operand, with_logits: bool = True, reduction: str = "mean") -> Tensor:
    """Of labels from 0 to 1 and logits, or probabilities if not `with_logits`."""
    pred, label = as_precise(pred), as_precise(label)
    yes, no = (logsigmoid(pred), logsigmoid(-pred)) if with_logits else (log(pred), log(1 - pred))
    return _reduced(-(label * yes + (1 - label) * no), reduction)


@composite
def sigmoid_focal_loss(
    pred: Operand, label: Operand, alpha: float = 0.25, gamma: float = 2.0, reduction: str = "mean"
) -> Tensor:
    """The binary cross entropy of logits, times the probability of the wrong answer to the power `gamma`. Positives
    weigh `alpha` and negatives `1 - alpha`, unless that is negative."""
    if not (alpha <= 1 and gamma >= 0):
        raise ValueError(
            f"{_core.current_line()}: sigmoid_focal_loss: needs alpha <= 1 and gamma >= 0: {alpha}, {gamma}"
        )
    pred = as_precise(pred)
    logits, label = widened(pred), widened(as_precise(label))
    wrong = maximum(label * sigmoid(-logits) + (1 - label) * sigmoid(logits), 1e-30)  # At 0 a root has no slope.
    losses = binary_cross_entropy(logits, label, reduction="none") * wrong**gamma
    if alpha >= 0:
        losses = losses * (alpha * label + (1 - alpha) * (1 - label))
    return _reduced(_core.cast(losses, pred.dtype), reduction)


@composite
def iou_loss(pred: Operand, label: Operand, mode: str = "iou", eps: float = 1e-7, reduction: str = "mean") -> Tensor:
    """Of boxes `(..., 4)`, as x0, y0, x1, y1. "iou" is `1 - IoU`, and "log" is `-log(IoU)`. "giou", "diou" and "ciou"
    add to the first a penalty for empty space around both, for distance, and for distance and aspect ratio. Areas are
    computed in float32 at least."""
    check_option("mode", mode, ("iou", "log", "giou", "diou", "ciou"))
    a, b = widened(as_precise(pred)), widened(as_precise(label))
    if a.shape[-1:] != (4,) or b.shape[-1:] != (4,):
        raise shape_error("iou_loss", f"takes boxes of shape (..., 4), not {a.shape} and {b.shape}")
    (a_low, a_high), (b_low, b_high) = ((box[..., :2], box[..., 2:]) for box in (a, b))
    a_sides, b_sides = relu(a_high - a_low), relu(b_high - b_low)
    common = _area(relu(minimum(a_high, b_high) - maximum(a_low, b_low)))
    union = _area(a_sides) + _area(b_sides) - common
    overlap = common / (union + eps)
    losses = -log(maximum(overlap, eps)) if mode == "log" else 1 - overlap
    hull = relu(maximum(a_high, b_high) - minimum(a_low, b_low))
    if mode == "giou":
        losses = losses + (_area(hull) - union) / (_area(hull) + eps)
    if mode in ("diou", "ciou"):
        losses = losses + sum(square((a_low + a_high - b_low - b_high) / 2), -1) / (sum(square(hull), -1) + eps)
    if mode == "ciou":
        a_angle, b_angle = (atan2(sides[..., 0], sides[..., 1] + eps) for sides in (a_sides, b_sides))
        mismatch = square((a_angle - b_angle) * (2 / math.pi))
        losses = losses + (mismatch / (1 - overlap + mismatch + eps)).detach() * mismatch
    return _reduced(losses, reduction)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


@composite
def hinge_loss(pred: Operand, label: Operand, norm: str = "L1", reduction: str = "mean") -> Tensor:
    """Labels are -1 or 1. The terms are summed over axis 1 first."""
    check_option("norm", norm.upper(), ("L1", "L2"))
    margins = relu(1 - as_precise(pred) * label)
    return _reduced(sum(margins if norm.upper() == "L1" else square(margins), 1), reduction)


def _shifted(states: Tensor, count: int, fill: float) -> Tensor:
    return concat([full((states.shape[0], count), fill, dtype=states.dtype), states], 1)[:, :-count]


@composite
def ctc_loss(
    pred: Operand,
    pred_lengths: Operand,
    label: Operand,
    label_lengths: Operand,
    blank: int = 0,
    reduction: str = "mean",
) -> Tensor:
    """`pred` has probabilities, `(T, N, C)`, and `label` all the label sequences in a row. The mean is of each loss
    divided by its label's length."""
    pred, label, frames, lengths = as_precise(pred), as_tensor(label), as_tensor(pred_lengths), as_tensor(label_lengths)
    if (pred.ndim, label.ndim) != (3, 1) or not frames.shape == lengths.shape == pred.shape[1:2]:
        raise shape_error("ctc_loss", f"takes (T, N, C) and lengths (N,), not {pred.shape} and {lengths.shape}")
    _core.require_none(sum(lengths) > label.shape[0], "ctc_loss: label_lengths add up to more than there are labels")
    dtype, pred = pred.dtype, widened(pred)
    samples = _core.iota(lengths.shape[0], np.int32)
    starts = sum(select(samples < samples[:, None], lengths, 0), 1)

    # A path's states are the label's symbols, with a blank before, between and after them.
    states = _core.iota(2 * _core.as_size(max(lengths)) + 1, np.int32)
    is_symbol = (states % 2 == 1) & (states < 2 * lengths[:, None])
    places = select(is_symbol, starts[:, None] + states // 2, label.shape[0])
    symbols = concat([label, full(1, blank, dtype=label.dtype)])[places]
    may_skip = is_symbol & (symbols != _shifted(symbols, 2, blank))

    def advance(t: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
        skipping = select(may_skip, _shifted(paths, 2, -math.inf), -math.inf)
        arriving = logaddexp(logaddexp(paths, _shifted(paths, 1, -math.inf)), skipping)
        chances = gather(pred[t], 1, symbols)
        logs = select(chances == 0, -math.inf, log(select(chances == 0, 1, chances)))  # At 0 the slope would make NaN.
        return t + 1, select(t < frames[:, None], arriving + logs, paths)

    first = _core.cast(_core.broadcast_to(select(states == 0, 0.0, -math.inf), symbols.shape), pred.dtype)
    last_frame = max(frames)
    _, paths = while_loop(lambda t, _: t < last_frame, advance, (0, first))
    on_symbol = select(lengths > 0, indexing_one_hot(paths, clip(2 * lengths - 1, 0)), -math.inf)
    losses = -logaddexp(indexing_one_hot(paths, 2 * lengths), on_symbol)
    return _core.cast(_reduced(losses / maximum(lengths, 1) if reduction == "mean" else losses, reduction), dtype)
