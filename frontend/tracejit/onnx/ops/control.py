"""Branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import at
from tracejit._tensor import Tensor
from tracejit.onnx.errors import UnsupportedError
from tracejit.onnx.graph import Body
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Sizes, Value, constant, decided, greatest, has_data, is_symbolic, size, tensor

_TRUE = np.array(True)


class _Abandoned(Exception):
    """Leaves a branch or a loop that must be recorded in another way."""


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if tuple in map(type, values):
        raise UnsupportedError("a sequence cannot pass through a branch or a loop that depends on data")
    return [tensor(value) for value in values]


def _only_tensors(values: Sequence[Value]) -> Sequence[Value]:
    if any(type(value) is not Tensor for value in values):
        raise _Abandoned
    return values


@op("If", tensors=0)
def if_(condition: Value, *, then_branch: Body, else_branch: Body) -> Any:
    if type(condition) is np.ndarray:
        return (then_branch if condition.item() else else_branch)()
    if type(condition) is Sizes:
        # Both branches go into the graph if they can. If they differ in rank, give shapes, or one does not suit these
        # sizes, the graph holds only for sizes that choose the same one.
        try:
            return F.cond(tensor(condition), lambda: _only_tensors(then_branch()), lambda: _only_tensors(else_branch()))
        except (_Abandoned, ValueError, IndexError, ZeroDivisionError):
            if (is_true := decided(lambda: size(condition) != 0)) is not None:
                return (then_branch if is_true else else_branch)()
    try:
        return F.cond(tensor(condition), lambda: _tensors(then_branch()), lambda: _tensors(else_branch()))
    except (_core.ShapeError, UnsupportedError, IndexError, ZeroDivisionError):  # One graph cannot hold both.
        return (then_branch if constant(condition).item() else else_branch)()


def _is_true(condition: Value) -> bool:
    return condition is None or (type(condition) is np.ndarray and bool(condition.item()))


def _unrolled(count: int, carried: list[Value], body: Body) -> list[Value]:
    rounds = []
    for number in range(count):
        goes_on, *results = body(np.array(number), _TRUE, *carried)
        if not _is_true(goes_on):
            raise UnsupportedError("a loop that carries a sequence must run a fixed number of times")
        carried = results[: len(carried)]
        rounds.append(_tensors(results[len(carried) :]))
    return [*carried, *(F.stack(rows) for rows in zip(*rounds, strict=True))]


@op("Loop", tensors=0)
def loop(limit: Value = None, condition: Value = None, *initial: Value, body: Body) -> list[Value]:
    if tuple in map(type, initial) and limit is not None and not has_data(limit) and _is_true(condition):
        return _unrolled(int(size(limit)), list(initial), body)
    carried, zero = _tensors(initial), _core.cast(0, INT64)
    starts = tensor(_TRUE if condition is None else condition).reshape(())
    count = 0 if limit is None else size(limit if _is_true(condition) else tensor(limit) * _core.cast(starts, INT64))
    row_types: list[tuple[list[int], Any]] | None = None

    def counted_step(state: list[Tensor], _: None) -> tuple[list[Tensor], list[Tensor]]:
        nonlocal row_types
        flag, *results = body(state[0], _TRUE, *state[1:])
        rows = _tensors(results[len(carried) :])
        row_types = [([0 if is_symbolic(each) else each for each in row.shape], row.dtype) for row in rows]
        if limit is None or not _is_true(flag):
            raise _Abandoned
        return [state[0] + 1, *_tensors(results[: len(carried)])], rows

    # A scan writes each row in place, but must know its length and the rows' sizes before it starts.
    try:
        state, stacks = F.scan(counted_step, [zero, *carried], length=greatest(count, 0))
        return [*state[1:], *stacks]
    except (_Abandoned, _core.ShapeError):
        if row_types is None:
            raise

    def goes_on(number: Tensor, flag: Tensor, *_: Any) -> Tensor:
        return flag if limit is None else flag & (number < tensor(limit).reshape(()))

    def step(number: Tensor, _: Tensor, state: list[Tensor], stacks: list[Tensor]) -> tuple[Any, ...]:
        flag, *results = _tensors(body(number, _TRUE, *state))
        pairs = zip(stacks, results[len(state) :], strict=True)
        grown = [F.concat([stack.reshape((stack.shape[0], *row.shape)), row[None]]) for stack, row in pairs]
        return number + 1, flag.reshape(()), results[: len(state)], grown

    empty = [F.zeros((0, *shape), dtype=dtype) for shape, dtype in row_types]
    *_, state, stacks = F.while_loop(goes_on, step, (zero, starts, carried, empty))
    return [*state, *stacks]


def _moved_axis(x: Tensor, source: int, target: int) -> Tensor:
    axes = list(range(x.ndim))
    axes.insert(_core.normalize_axis(target, x.ndim), axes.pop(_core.normalize_axis(source, x.ndim)))
    return _core.transpose(x, axes)


def _directed(arrays: Sequence[Tensor], directions: Sequence[int]) -> list[Tensor]:
    pairs = zip(arrays, directions or [0] * len(arrays), strict=True)
    return [array[at(0, slice(None, None, -1))] if is_reversed else array for array, is_reversed in pairs]


@op("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    count = len(inputs) - num_scan_inputs
    pairs = zip(inputs[count:], scan_input_axes or [0] * num_scan_inputs, strict=True)
    scanned = _directed([_moved_axis(array, axis, 0) for array, axis in pairs], scan_input_directions)

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(body(*state, *rows))
        return results[:count], results[count:]

    state, stacks = F.scan(step, list(inputs[:count]), scanned)
    pairs = zip(_directed(stacks, scan_output_directions), scan_output_axes or [0] * len(stacks), strict=True)
    return [*state, *(_moved_axis(stack, 0, axis) for stack, axis in pairs)]


@op("Scan")
def scan_8(
    lengths: Tensor | None, *inputs: Tensor, body: Body, num_scan_inputs: int, directions: Sequence[int] = ()
) -> Any:
    """Each input has a leading axis of samples."""
    if lengths is not None:
        raise UnsupportedError("the sequence_lens of Scan in opset 8 is not supported")

    def sample(_: None, rows: list[Tensor]) -> tuple[None, list[Tensor]]:
        return None, scan(*rows, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)

    return F.scan(sample, None, list(inputs))[1]
