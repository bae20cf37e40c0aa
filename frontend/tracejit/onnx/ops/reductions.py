"""Reductions and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import at, kind_of, widened
from tracejit._tensor import Tensor
from tracejit.functional.math import place_of_extreme
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, decided, ints, is_exactly, number

_Reduce = Callable[[Tensor, list[int], bool], Tensor]


def _reduction(name: str, reduce: _Reduce) -> None:
    @op(name, tensors=1)
    def lowering(x: Tensor, axes: Value = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        is_empty = type(axes) is Tensor and is_exactly(axes.size, 0)
        chosen = [] if is_empty else sorted({_core.normalize_axis(axis, x.ndim) for axis in ints(axes)})
        if not chosen and not noop_with_empty_axes:
            chosen = list(range(x.ndim))
        return _core.cast(reduce(x, chosen, bool(keepdims)), x.dtype)


def _real(x: Tensor) -> Tensor:
    return widened(x) if kind_of(x.dtype) == "f" else _core.cast(x, np.float64)


def _identity(dtype: np.dtype[Any], is_max: bool) -> float:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if is_max else np.iinfo(dtype).max
    return not is_max if dtype.kind == "b" else -math.inf if is_max else math.inf


def _unless_empty(reduce: _Reduce, is_max: bool) -> _Reduce:
    """An axis that may be empty gets one more element, which never wins."""

    def guarded(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
        for axis in axes:
            if decided(lambda: x.shape[axis] > 0) is not True:  # noqa: B023
                shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
                x = _core.concat([x, F.full(shape, _identity(x.dtype, is_max), dtype=x.dtype)], axis)
        return reduce(x, axes, keepdims)

    return guarded


_reduction("ReduceSum", F.sum)
_reduction("ReduceProd", F.prod)
_reduction("ReduceMax", _unless_empty(F.max, is_max=True))
_reduction("ReduceMin", _unless_empty(F.min, is_max=False))
_reduction("ReduceMean", lambda x, *where: F.mean(_real(x), *where))
_reduction("ReduceL1", lambda x, *where: F.sum(F.abs(x), *where))
_reduction("ReduceL2", lambda x, *where: F.sqrt(F.sum(F.square(_real(x)), *where)))
_reduction("ReduceSumSquare", lambda x, *where: F.sum(F.square(widened(x)), *where))
_reduction("ReduceLogSum", lambda x, *where: F.log(F.sum(_real(x), *where)))
_reduction("ReduceLogSumExp", _unless_empty(lambda x, *where: F.logsumexp(_real(x), *where), is_max=True))


def _arg_reduction(name: str, extreme: str) -> None:
    @op(name)
    def lowering(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = _core.normalize_axis(axis, x.ndim)
        if not select_last_index:
            return place_of_extreme(extreme, x, axis, bool(keepdims), INT64)
        return x.shape[axis] - 1 - place_of_extreme(extreme, _flipped(x, axis), axis, bool(keepdims), INT64)


_arg_reduction("ArgMax", "max")
_arg_reduction("ArgMin", "min")


def _flipped(x: Tensor, axis: int) -> Tensor:
    return x[at(axis, slice(None, None, -1))]


def _running(name: str, kind: str, start: int) -> None:
    @op(name, tensors=1)
    def lowering(x: Tensor, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = _core.normalize_axis(number(axis), x.ndim)
        x = _flipped(x, axis) if reverse else x
        if exclusive:
            first = F.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), start, dtype=x.dtype)
            x = _core.concat([first, x], axis)[at(axis, slice(-1))]
        totals = _core.accumulate(kind, x, axis)
        return _flipped(totals, axis) if reverse else totals


_running("CumSum", "sum", 0)
_running("CumProd", "prod", 1)
