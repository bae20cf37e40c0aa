"""Losses. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_tensor, check_option, composite, shape_error
from tracejit.functional.activation import logsigmoid, logsoftmax, relu
from tracejit.functional.control import while_loop
from tracejit.functional.elemwise import abs, clip, log, logaddexp, maximum, select, square, sub
from tracejit.functional.math import max, mean, sum
from tracejit.functional.tensor import concat, full, gather, indexing_one_hot

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["binary_cross_entropy", "cross_entropy", "ctc_loss", "hinge_loss", "l1_loss", "square_loss"]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    check_option("reduction", reduction, ("mean", "sum", "none"))
    return losses if reduction == "none" else mean(losses) if reduction == "mean" else sum(losses)


@composite
def l1_loss(pred: Operand, label: Operand, reduction: str = "mean") -> Tensor:
    return _reduced(abs(sub(pred, label)), reduction)


@composite
def square_loss(pred: Operand, label: Operand, reduction: str = "mean") -> Tensor:
    return _reduced(square(sub(pred, label)), reduction)


@composite
def cross_entropy(
    pred: Operand,
    label: Operand,
    axis: int = 1,
    with_logits: bool = True,
    label_smooth: float = 0,
    reduction: str = "mean",
) -> Tensor:
    """`label` has integers, in the shape of `pred` without `axis`. Without logits, `pred` has probabilities."""
    pred, label = as_float(pred), as_tensor(label)
    axis = _core.normalize_axis(axis, pred.ndim)
    if label.shape != pred.shape[:axis] + pred.shape[axis + 1 :]:
        raise shape_error("cross_entropy", f"labels of shape {label.shape} do not suit {pred.shape} with axis {axis}")
    logs = logsoftmax(pred if with_logits else log(pred), axis)
    losses = -indexing_one_hot(logs, label, axis)
    if label_smooth:
        losses = (1 - label_smooth) * losses - label_smooth * mean(logs, axis)
    return _reduced(losses, reduction)


@composite
def binary_cross_entropy(pred: Operand, label: Operand, with_logits: bool = True, reduction: str = "mean") -> Tensor:
    pred, label = as_float(pred), as_float(label)
    yes, no = (logsigmoid(pred), logsigmoid(-pred)) if with_logits else (log(pred), log(1 - pred))
    return _reduced(-(label * yes + (1 - label) * no), reduction)


@composite
def hinge_loss(pred: Operand, label: Operand, norm: str = "L1", reduction: str = "mean") -> Tensor:
    """Labels are -1 or 1. The terms are summed over axis 1 first."""
    check_option("norm", norm.upper(), ("L1", "L2"))
    margins = relu(1 - as_float(pred) * label)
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
    pred, label, frames, lengths = as_float(pred), as_tensor(label), as_tensor(pred_lengths), as_tensor(label_lengths)
    if (pred.ndim, label.ndim) != (3, 1) or not frames.shape == lengths.shape == pred.shape[1:2]:
        raise shape_error("ctc_loss", f"takes (T, N, C) and lengths (N,), not {pred.shape} and {lengths.shape}")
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
        return t + 1, select(t < frames[:, None], arriving + log(gather(pred[t], 1, symbols)), paths)

    first = _core.cast(_core.broadcast_to(select(states == 0, 0.0, -math.inf), symbols.shape), pred.dtype)
    last_frame = max(frames)
    _, paths = while_loop(lambda t, _: t < last_frame, advance, (0, first))
    on_symbol = select(lengths > 0, indexing_one_hot(paths, clip(2 * lengths - 1, 0)), -math.inf)
    losses = -logaddexp(indexing_one_hot(paths, 2 * lengths), on_symbol)
    return _reduced(losses / maximum(lengths, 1) if reduction == "mean" else losses, reduction)
