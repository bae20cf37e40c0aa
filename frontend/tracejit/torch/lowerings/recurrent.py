"""The op that a layer of `nn.LSTM` becomes on the CPU."""

from __future__ import annotations

from typing import Any

from torch.fx import Node

from tracejit._tensor import Tensor
from tracejit.functional.recurrent import sweep
from tracejit.torch.lowerings.table import lowers

_WORKSPACE = 3


def _has_gradient(node: Node) -> str:
    """PyTorch's op for the gradient reads a workspace, whose layout is oneDNN's."""
    return "with a gradient" if any(user.args[1] == _WORKSPACE and user.users for user in node.users) else ""


@lowers("mkldnn_rnn_layer", unless=_has_gradient)
def _lstm_layer(
    x: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
    h: Tensor,
    c: Tensor,
    reverse: bool,
    batch_sizes: list[int],
    mode: int,
    hidden_size: int,
    num_layers: int,
    has_biases: bool,
    *_: bool,
) -> Any:
    weights = [weight_ih, weight_hh, *((bias_ih, bias_hh) if has_biases else ())]
    last, outputs = sweep("lstm", x, tuple(each.reshape(x.shape[1], hidden_size) for each in (h, c)), weights, reverse)
    return outputs, last[0].reshape(h.shape), last[1].reshape(c.shape), None
