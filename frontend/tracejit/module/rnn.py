"""Recurrent layers. An LSTM's gates are in the order input, forget, cell, output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.functional import recurrent
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class RNNCellBase(Module):
    _shown = ("input_size", "hidden_size", "bias")

    def __init__(self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, name: str | None = None) -> None:
        super().__init__(name)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        self.gate_hidden_size = gates = num_chunks * hidden_size
        self.weight_ih = new_parameter(gates, input_size)
        self.weight_hh = new_parameter(gates, hidden_size)
        # Without a bias they stay zero, and are buffers.
        self.bias_ih, self.bias_hh = (new_parameter(gates) if bias else Tensor(np.zeros(gates)) for _ in range(2))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        _initialize(self, self.hidden_size)

    def _step(self, kind: str, x: Tensor, state: Sequence[Tensor] | None) -> tuple[Tensor, ...]:
        return recurrent.cell(kind, x, state, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


def _initialize(module: Module, hidden_size: int) -> None:
    for weight in module.parameters():
        init.uniform_(weight, -(hidden_size**-0.5), hidden_size**-0.5)


class RNNCell(RNNCellBase):
    """One step of an Elman network: a call takes the input and the hidden state, and gives the next."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", name: str | None = None
    ) -> None:
        check_option("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, 1, name)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(self.nonlinearity, input, None if hx is None else [hx])[0]


class LSTMCell(RNNCellBase):
    """One step of an LSTM: a call takes the input and `(h, c)`, and gives the next pair."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, name: str | None = None) -> None:
        super().__init__(input_size, hidden_size, bias, 4, name)

    def forward(self, input: Tensor, hx: Sequence[Tensor] | None = None) -> tuple[Tensor, ...]:
        return self._step("lstm", input, hx)


class RNNBase(Module):
    """`_flatten_weights` has, for each layer and direction in turn, the elements of `weight_ih`, `weight_hh`, `bias_ih`
    and `bias_hh`. As in MegEngine, `cells` are in the state dict, and are not used."""

    _shown = ("input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0,
        bidirectional: bool = False,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if proj_size:
            raise ValueError("proj_size must be 0: write a projected LSTM with F.scan")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.num_directions = directions = 2 if bidirectional else 1
        widths = [input_size] + [directions * hidden_size] * (num_layers - 1)
        self.cells = [[self._new_cell(width) for _ in range(directions)] for width in widths]
        columns = directions * sum(width + hidden_size + 2 * bias for width in widths)
        self._flatten_weights = new_parameter(self.cells[0][0].gate_hidden_size, columns)
        self.reset_parameters()

    def _new_cell(self, input_size: int) -> RNNCellBase:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """Draws all weights anew."""
        _initialize(self, self.hidden_size)

    def _run(self, kind: str, x: Tensor, state: Sequence[Tensor] | None) -> tuple[Tensor, tuple[Tensor, ...]]:
        sizes = (self.hidden_size, self.num_layers, self.num_directions)
        drop_prob = self.dropout if self.training else 0.0
        return recurrent.layers(kind, x, state, self._flatten_weights, *sizes, self.bias, self.batch_first, drop_prob)


class RNN(RNNBase):
    """An Elman network over a sequence. A call gives each step's output, and the last hidden state."""

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **options: Any) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(*args, **options)

    def _new_cell(self, input_size: int) -> RNNCell:
        return RNNCell(input_size, self.hidden_size, self.bias, self.nonlinearity)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, (hidden,) = self._run(self.nonlinearity, input, None if hx is None else [hx])
        return output, hidden


class LSTM(RNNBase):
    """An LSTM over a sequence. A call gives each step's output, and the last `(h, c)`."""

    def _new_cell(self, input_size: int) -> LSTMCell:
        return LSTMCell(input_size, self.hidden_size, self.bias)

    def forward(self, input: Tensor, hx: Sequence[Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self._run("lstm", input, hx)
