"""RNN, GRU and LSTM: one product for the inputs of all steps, then a scan."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.onnx.errors import ModelError
from tracejit.onnx.ops import activations as named
from tracejit.onnx.table import op

_Activation: TypeAlias = Callable[[Tensor], Tensor]
_Cell: TypeAlias = Callable[[int, list[_Activation], Tensor, list[Tensor]], list[Tensor]]
"""Given the direction, its activations, what the input adds to the gates, and the state: the next state."""


def _affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * F.tanh(beta * x)


# Each function, and how many of alpha and beta it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "relu": (F.relu, 0),
    "tanh": (F.tanh, 0),
    "sigmoid": (F.sigmoid, 0),
    "softsign": (named.softsign, 0),
    "softplus": (F.softplus, 0),
    "elu": (named.elu, 1),
    "leakyrelu": (named.leaky_relu, 1),
    "thresholdedrelu": (named.thresholded_relu, 1),
    "hardsigmoid": (named.hard_sigmoid, 2),
    "affine": (_affine, 2),
    "scaledtanh": (_scaled_tanh, 2),
}


def _clipped(function: _Activation, bound: float | None) -> _Activation:
    return function if bound is None else lambda x: function(F.clip(x, -bound, bound))


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[_Activation]:
    unused = [("alpha", list(alphas)), ("beta", list(betas))]
    functions: list[_Activation] = []
    for name in names:
        check_option("an activation", name.lower(), tuple(_ACTIVATIONS))
        function, count = _ACTIVATIONS[name.lower()]
        functions.append(functools.partial(function, **{key: left.pop(0) for key, left in unused[:count] if left}))
    return functions


def _layer(
    cell: _Cell,
    x: Tensor,
    weights: Tensor,
    biases: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    hidden: int,
    functions: list[_Activation],
    direction: str,
    layout: int,
) -> list[Tensor]:
    check_option("direction", direction, ("forward", "reverse", "bidirectional"))
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    if weights.shape[0] != len(reversals):
        raise ModelError(f"the weights are for {weights.shape[0]} directions, but the layer is {direction}")
    x = F.swapaxes(x, 0, 1) if layout else x
    zeros = F.zeros((x.shape[1], hidden), dtype=x.dtype)
    times, each = _core.iota(x.shape[0], "int32"), len(functions) // len(reversals)
    outputs, lasts = [], []
    for side, is_reversed in enumerate(reversals):

        def step(state: list[Tensor], row: tuple[Tensor, Tensor], side: int = side) -> tuple[list[Tensor], Tensor]:
            following = cell(side, functions[side * each : (side + 1) * each], row[0], state)
            if lengths is None:
                return following, following[0]
            is_inside = (row[1] < lengths)[:, None]
            kept = [F.where(is_inside, new, old) for new, old in zip(following, state, strict=True)]
            return kept, F.where(is_inside, following[0], 0)

        first = [zeros if given is None else given[:, side] if layout else given[side] for given in initial]
        gates = F.linear(x, weights[side], None if biases is None else biases[side])
        last, output = F.scan(step, first, (gates, times), reverse=is_reversed)
        lasts.append(last if lengths is None else [F.where((lengths > 0)[:, None], part, 0) for part in last])
        outputs.append(output)
    stacked = F.stack(outputs, 1)
    states = [F.stack(parts, 1 if layout else 0) for parts in zip(*lasts, strict=True)]
    return [_core.transpose(stacked, (2, 0, 1, 3)) if layout else stacked, *states]


def _halves(biases: Tensor) -> tuple[Tensor, Tensor]:
    """Those for the input, and those for the state."""
    first, second = F.split(biases, 2, 1)
    return first, second


@op("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Tensor]:
    def cell(side: int, functions: list[_Activation], given: Tensor, state: list[Tensor]) -> list[Tensor]:
        return [_clipped(functions[0], clip)(given + F.linear(state[0], r[side]))]

    functions = _activations(activations or ["tanh"] * w.shape[0], activation_alpha, activation_beta)
    biases = None if b is None else F.add(*_halves(b))
    return _layer(cell, x, w, biases, lengths, [initial_h], r.shape[2], functions, direction, layout)


@op("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    hidden = r.shape[2]
    biases, state_biases = (None, None) if b is None else _halves(b)

    def from_state(side: int, h: Tensor, rows: slice) -> Any:
        return F.linear(h, r[side, rows], None if state_biases is None else state_biases[side, rows])

    def cell(side: int, functions: list[_Activation], given: Tensor, state: list[Tensor]) -> list[Tensor]:
        gate, activate = (_clipped(function, clip) for function in functions)
        (h,), gates, rest = state, slice(2 * hidden), slice(2 * hidden, None)
        own = from_state(side, h, slice(None) if linear_before_reset else gates)
        keep, reset = F.split(gate(given[:, gates] + own[:, gates]), 2, 1)
        recalled = reset * own[:, rest] if linear_before_reset else from_state(side, reset * h, rest)
        return [(1 - keep) * activate(given[:, rest] + recalled) + keep * h]

    functions = _activations(activations or ["sigmoid", "tanh"] * w.shape[0], activation_alpha, activation_beta)
    return _layer(cell, x, w, biases, lengths, [initial_h], hidden, functions, direction, layout)


@op("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
) -> list[Tensor]:
    def cell(side: int, functions: list[_Activation], given: Tensor, state: list[Tensor]) -> list[Tensor]:
        def gate(number: int, memory: Tensor) -> Tensor:
            seen = gates[number] if peepholes is None else gates[number] + F.split(peepholes[side], 3)[number] * memory
            return _clipped(functions[0], clip)(seen)

        h, memory = state
        gates = F.split(given + F.linear(h, r[side]), 4, 1)  # Input, output, forget and cell.
        admit = gate(0, memory)
        keep = 1 - admit if input_forget else gate(2, memory)
        memory = keep * memory + admit * _clipped(functions[1], clip)(gates[3])
        return [gate(1, memory) * functions[2](memory), memory]

    functions = _activations(activations or ["sigmoid", "tanh", "tanh"] * w.shape[0], activation_alpha, activation_beta)
    biases = None if b is None else F.add(*_halves(b))
    return _layer(cell, x, w, biases, lengths, [initial_h, initial_c], r.shape[2], functions, direction, layout)
