"""What the recurrent modules compute. `kind` is "tanh", "relu" or "lstm", and a state is `(h,)` or `(h, c)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Operand, as_float, composite, shape_error
from tracejit.functional.activation import relu, sigmoid
from tracejit.functional.control import scan
from tracejit.functional.elemwise import tanh
from tracejit.functional.noise import dropout
from tracejit.functional.tensor import concat, split, stack, swapaxes, unpack, zeros

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

    State = tuple[Tensor, ...]


def _first_state(kind: str, given: Sequence[Operand] | None, x: Tensor, shape: tuple[int, ...]) -> State:
    count = 2 if kind == "lstm" else 1
    if given is None:
        return (zeros(shape, dtype=x.dtype),) * count
    state = tuple(_core.convert(part, x.dtype) for part in given)
    if [part.shape for part in state] != [shape] * count:
        raise shape_error(kind, f"the state must be {count} of shape {shape}, not {[part.shape for part in state]}")
    return state


def _next_state(kind: str, from_input: Tensor, state: State, weight_hh: Tensor) -> State:
    gates = _core.cast(from_input + state[0] @ weight_hh.T, state[0].dtype)
    if kind != "lstm":
        return (tanh(gates) if kind == "tanh" else relu(gates),)
    admit, keep, candidate, show = split(gates, 4, 1)
    memory = sigmoid(keep) * state[1] + sigmoid(admit) * tanh(candidate)
    return sigmoid(show) * tanh(memory), memory


@composite
def cell(
    kind: str,
    inp: Operand,
    state: Sequence[Operand] | None,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
) -> State:
    x = as_float(inp)
    if x.ndim != 2:
        raise shape_error(kind, f"takes a batch of vectors, not {x.shape}")
    first = _first_state(kind, state, x, (x.shape[0], weight_hh.shape[1]))
    return _next_state(kind, x @ weight_ih.T + (bias_ih + bias_hh), first, weight_hh)


def sweep(kind: str, x: Tensor, first: State, weights: Sequence[Tensor], reverse: bool) -> tuple[State, Tensor]:
    weight_ih, weight_hh, *biases = weights
    from_inputs = x @ weight_ih.T  # One product for all steps.

    def step(state: State, from_input: Tensor) -> tuple[State, Tensor]:
        state = _next_state(kind, from_input, state, weight_hh)
        return state, state[0]

    last, outputs = scan(step, first, from_inputs + (biases[0] + biases[1]) if biases else from_inputs, reverse=reverse)
    return last, outputs


@composite
def layers(
    kind: str,
    inp: Operand,
    state: Sequence[Operand] | None,
    weights: Tensor,
    hidden: int,
    count: int,
    directions: int,
    has_bias: bool,
    batch_first: bool,
    drop_prob: float,
) -> tuple[Tensor, State]:
    x = as_float(inp)
    if x.ndim != 3:
        raise shape_error(kind, f"takes a batch of sequences of vectors, not {x.shape}")
    x = swapaxes(x, 0, 1) if batch_first else x
    first = _first_state(kind, state, x, (count * directions, x.shape[1], hidden))
    gates, each = hidden * (4 if kind == "lstm" else 1), 4 if has_bias else 2
    widths = [int(x.shape[2])] * directions + [directions * hidden] * directions * (count - 1)
    shapes = [shape for width in widths for shape in [(gates, width), (gates, hidden), (gates,), (gates,)][:each]]
    unpacked = unpack(f"the weights for {widths[0]} input features", weights, shapes)

    lasts: list[State] = []
    for layer in range(count):
        x = dropout(x, drop_prob, layer > 0)
        outputs = []
        for direction in range(directions):
            i = len(lasts)
            own = unpacked[i * each : (i + 1) * each]
            last, output = sweep(kind, x, tuple(part[i] for part in first), own, direction == 1)
            lasts.append(last)
            outputs.append(output)
        x = concat(outputs, 2)
    return swapaxes(x, 0, 1) if batch_first else x, tuple(stack(parts) for parts in zip(*lasts, strict=True))
