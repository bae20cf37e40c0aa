"""`subgraph_fn`, and small helpers for Tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._ops import DTypeLike, Operand, as_tensor, composite, with_gradient
from tracejit._tensor import Tensor
from tracejit.core.ops.builtin import Elemwise, GetVarShape, OpDef, Reduce
from tracejit.device import CompNode, Device
from tracejit.functional.tensor import concat

# fmt: off
_MODES = {
    ("-", 1): "NEGATE", ("abs", 1): "ABS", ("exp", 1): "EXP", ("log1p", 1): "LOG1P", ("relu", 1): "RELU",
    ("+", 2): "ADD", ("-", 2): "SUB", ("*", 2): "MUL", ("/", 2): "TRUE_DIV", ("//", 2): "FLOOR_DIV", ("**", 2): "POW",
    ("max", 2): "MAX", ("min", 2): "MIN", ("additive", 2): "ADD", ("switch_gt0", 2): "SWITCH_GT0",
    ("abs_grad", 2): "ABS_GRAD", ("fma3", 3): "FUSE_MUL_ADD3", ("fma4", 4): "FUSE_MUL_ADD4",
    ("cond_leq_mov", 3): "COND_LEQ_MOV",
}
# fmt: on


def isscalar(x: object) -> bool:
    return x.ndim == 0 if isinstance(x, Tensor) else np.isscalar(x)


def make_shape_tuple(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, Sequence) or np.ndim(shape) else (int(shape),)


def astensor1d(x: Any, *reference: Tensor, dtype: DTypeLike = None, device: Device = None) -> Tensor:
    """A vector, from a number, an array or a sequence of those."""
    parts = [Tensor(part, dtype, device).reshape(-1) for part in (x if isinstance(x, Sequence) and x else [x])]
    return Tensor(parts[0]) if len(parts) == 1 else concat(parts)


def _with_sizes(tensor: Tensor, sizes: Any) -> Tensor:
    """Notes the integers that a Tensor holds, so that using it as a shape or a bound reads no value."""
    vars(tensor)["_sizes"] = sizes
    return tensor


def _as_sizes(tensor: Tensor) -> Any:
    return vars(tensor).get("_sizes", tensor)


def _constant(value: Any, dtype: DTypeLike, device: Device) -> Tensor:
    tensor = Tensor(value, dtype, device)
    return _with_sizes(tensor, tuple(np.ravel(value).astype(int).tolist())) if tensor.dtype.kind in "iu" else tensor


def _slice(op: str, x: Tensor, bound: Tensor) -> Tensor:
    (place,) = _as_sizes(bound) if isinstance(_as_sizes(bound), tuple) else (bound,)
    part = slice(place, None) if op == "[?:]" else slice(place)
    return _with_sizes(x[part], _as_sizes(x)[part])


def _resolve(op: str | OpDef, count: int) -> Callable[..., Tensor]:
    if isinstance(op, GetVarShape) and op.axis is None:
        return lambda x: _with_sizes(op(x), tuple(x.shape))
    if isinstance(op, Reduce) and count == 2:
        return lambda x, target: op(x, _as_sizes(target))
    if isinstance(op, OpDef):
        return op
    if op in ("[?:]", "[:?]") and count == 2:
        return functools.partial(_slice, op)
    if (op, count) not in _MODES:
        raise ValueError(f"{_core.current_line()}: subgraph_fn has no operator {op!r} of {count} operands")
    return Elemwise(_MODES[op, count])


def subgraph_fn(
    name: str,
    dtype: DTypeLike,
    device: Device,
    nr_inputs: int,
    gopt_level: int | None = None,
    jit_fusion: bool = False,
    custom_grad: bool = False,
    *,
    interpret: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Sequence[Tensor]]]:
    """Makes an op of a builder `(inputs, f, c) -> (outputs, flags)`, where `f(op, *operands)` applies an operator and
    `c(value)` makes a constant. The op gives a tuple of Tensors.

    The builder runs once, on placeholders, or with `interpret` on the Tensors of each call. With `custom_grad` it is a
    generator, which yields the outputs, is sent their gradients, and yields the inputs'. An output whose flag is false
    has no gradient. `gopt_level` and `jit_fusion` are hints: the op is always fused.
    """
    device = None if device is None else CompNode(device)

    def build(builder: Callable[..., Any], inputs: list[Any], take_step: Callable[..., Any]) -> Any:
        def f(op: str | OpDef, *operands: Any, nr_out: int | None = None) -> Any:
            if nr_out not in (None, 1):
                raise ValueError(f"{_core.current_line()}: {op} has one result, not {nr_out}")
            result = take_step(_resolve(op, len(operands)), *operands)
            return result if nr_out is None else [result]

        def c(value: Any, dtype: DTypeLike = dtype, device: Device = device) -> Any:
            return take_step(functools.partial(_constant, np.array(value), dtype, device))

        return builder(inputs, f, c)

    def flagged(outputs: Sequence[Tensor], flags: Sequence[bool]) -> tuple[Tensor, ...]:
        return tuple(output[...] if flag else output.detach() for output, flag in zip(outputs, flags, strict=True))

    def with_custom_grad(
        builder: Callable[..., Any], inputs: list[Tensor], outputs: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        def rule(given: list[Tensor], _: list[Tensor], grads: list[Tensor]) -> Any:
            steps = build(builder, given, operator.call)
            next(steps)
            return steps.send(grads)

        return tuple(with_gradient(inputs, [output[...] for output in outputs], rule))

    def tensors(inputs: Sequence[Operand]) -> list[Tensor]:
        if len(inputs) != nr_inputs:
            raise TypeError(f"{_core.current_line()}: {name} takes {nr_inputs} inputs, not {len(inputs)}")
        return [as_tensor(x) for x in inputs]

    def interpreted(builder: Callable[..., Any]) -> Callable[..., Sequence[Tensor]]:
        def op(*inputs: Operand) -> tuple[Tensor, ...]:
            given = tensors(inputs)
            built = build(builder, given, operator.call)
            return with_custom_grad(builder, given, next(built)) if custom_grad else flagged(*built)

        return functools.update_wrapper(op, builder)

    def recorded(builder: Callable[..., Any]) -> Callable[..., Sequence[Tensor]]:
        placeholders = [object() for _ in range(nr_inputs)]
        steps: dict[object, tuple[Callable[..., Tensor], tuple[Any, ...]]] = {}

        def note(function: Callable[..., Tensor], *operands: Any) -> object:
            steps[result := object()] = function, operands
            return result

        built = build(builder, list(placeholders), note)
        outputs, flags = (next(built), ()) if custom_grad else built

        def op(*inputs: Operand) -> tuple[Tensor, ...]:
            given = tensors(inputs)
            values = dict(zip(placeholders, given, strict=True))
            for result, (function, operands) in steps.items():
                values[result] = function(*(values[operand] for operand in operands))
            results = [values[output] for output in outputs]
            return with_custom_grad(builder, given, results) if custom_grad else flagged(results, flags)

        op.__name__ = name
        return composite(op)

    return interpreted if interpret else recorded
