"""Operator objects, for `subgraph_fn` and `apply`. Calling one applies it."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import DTypeLike, Operand, as_tensor, check_option, shape_error
from tracejit._tensor import Tensor

# fmt: off
MODE_NAMES = {
    "neg": "NEGATE", "div": "TRUE_DIV", "maximum": "MAX", "minimum": "MIN", "equal": "EQ", "not_equal": "NEQ",
    "less": "LT", "less_equal": "LEQ", "logical_not": "NOT", "logical_and": "AND", "logical_or": "OR",
    "logical_xor": "XOR", "left_shift": "SHL", "right_shift": "SHR", "logaddexp": "LOG_SUM_EXP", "hswish": "H_SWISH",
    **{name: name.upper() for name in """abs acos acosh add asin asinh atan atan2 atanh ceil clip cos cosh erf exp expm1
       floor floor_div gelu hsigmoid isinf isnan log log1p logsigmoid mod mul pow prelu relu relu6 round sigmoid sign
       silu sin sinh softplus sqrt square sub tan tanh""".split()},
}
# fmt: on
"""MegEngine's mode for each elementwise function of `F`."""

_MODES: dict[str, Callable[..., Any]] = {
    **{mode: getattr(F, name) for name, mode in MODE_NAMES.items()},
    "FAST_TANH": lambda x: x * (27 + x * x) / (27 + 9 * x * x),
    "SWITCH_GT0": lambda a, b: F.where(a > 0, b, 0),
    "ABS_GRAD": lambda a, b: F.where(a > 0, b, -b),
    "COND_LEQ_MOV": lambda a, b, c: F.where(a <= b, c, 0),
    "COND_LT_MOV": lambda a, b, c: F.where(a < b, c, 0),
    "FUSE_MUL_ADD3": lambda a, b, c: a * b + c,
    "FUSE_MUL_ADD4": lambda a, b, c, d: a * b + c * d,
    "FUSE_ADD_RELU": lambda a, b: F.relu(a + b),
    "FUSE_ADD_SIGMOID": lambda a, b: F.sigmoid(a + b),
    "FUSE_ADD_TANH": lambda a, b: F.tanh(a + b),
    "FUSE_ADD_H_SWISH": lambda a, b: F.hswish(a + b),
}

_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "SUM": F.sum,
    "SUM_SQR": lambda x, axes, keepdims: F.sum(x * x, axes, keepdims),
    "PRODUCT": F.prod,
    "MIN": F.min,
    "MAX": F.max,
    "MEAN": F.mean,
}


class OpDef:
    def __call__(self, *operands: Operand) -> Tensor:
        raise NotImplementedError


def _set_mode(op: OpDef, mode: str, known: dict[str, Any]) -> None:
    check_option("mode", mode.upper(), list(known))
    object.__setattr__(op, "mode", mode.upper())


@dataclass(frozen=True)
class Elemwise(OpDef):
    _is_opaque = True
    Mode = enum.StrEnum("Mode", {mode: mode for mode in _MODES})  # type: ignore[misc]
    mode: str

    def __post_init__(self) -> None:
        _set_mode(self, self.mode, _MODES)

    def __call__(self, *operands: Operand) -> Tensor:
        return as_tensor(_MODES[self.mode](*operands))


@dataclass(frozen=True)
class TypeCvt(OpDef):
    _is_opaque = True
    dtype: DTypeLike

    def __call__(self, *operands: Operand) -> Tensor:
        (x,) = operands
        return as_tensor(x).astype(self.dtype)


@dataclass(frozen=True)
class GetVarShape(OpDef):
    """The shape as an int32 vector, or just the size of `axis`."""

    _is_opaque = True
    axis: int | None = None

    def __call__(self, *operands: Operand) -> Tensor:
        (x,) = operands
        shape = as_tensor(x).shape
        return Tensor(list(shape) if self.axis is None else [shape[self.axis]], np.int32)


@dataclass(frozen=True)
class Reduce(OpDef):
    """Keeps the axis. Without one, it reduces to the shape in a second operand."""

    _is_opaque = True
    Mode = enum.StrEnum("Mode", {mode: mode for mode in _REDUCTIONS})  # type: ignore[misc]
    mode: str = "SUM"
    axis: int | None = None

    def __post_init__(self) -> None:
        _set_mode(self, self.mode, _REDUCTIONS)

    def __call__(self, *operands: Operand) -> Tensor:
        if len(operands) != (2 if self.axis is None else 1):
            raise TypeError(f"{_core.current_line()}: Reduce takes an axis and one operand, or else two operands")
        x = as_tensor(operands[0])
        if self.axis is not None:
            return _REDUCTIONS[self.mode](x, self.axis, True)
        target = tuple(operands[1]) if isinstance(operands[1], list | tuple) else tuple(np.ravel(operands[1]).tolist())
        kept = (1,) * (x.ndim - len(target)) + target
        if len(kept) != x.ndim or any(size not in (1, own) for size, own in zip(kept, x.shape, strict=True)):
            raise shape_error("Reduce", f"cannot reduce {x.shape} to {target}")
        return _REDUCTIONS[self.mode](x, [axis for axis, size in enumerate(kept) if size == 1], True).reshape(target)
