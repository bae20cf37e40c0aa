"""The layers that all models are made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tracejit import functional as F
from tracejit._groups import Group
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.distributed.placement import BROADCAST, PARTIAL, parallel_cast
from tracejit.models.attending import Attend
from tracejit.module.module import Module
from tracejit.quantization.weights import QuantizedWeight


class Output(NamedTuple):
    """What a model has no head for is None."""

    last_hidden_state: Tensor
    logits: Any = None
    pooler_output: Any = None


def _tanh_gelu(x: Tensor) -> Tensor:
    wide = x.astype("float32")
    return (0.5 * wide * (1 + F.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)))).astype(x.dtype)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": _tanh_gelu,
    "gelu_pytorch_tanh": _tanh_gelu,
    "relu": F.relu,
    "silu": F.silu,
}


def activation_named(name: str) -> Callable[[Tensor], Tensor]:
    check_option("the activation", name, tuple(_ACTIVATIONS))
    return _ACTIVATIONS[name]


class Projection(Module):
    """`x @ weight + bias`. With a `group`, each rank has some rows of the weight, and their products are summed."""

    def __init__(
        self, weight: Tensor | QuantizedWeight, bias: Tensor | None = None, group: Group | None = None
    ) -> None:
        super().__init__()
        self.weight, self.bias, self.group = weight, bias, group

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.weight, QuantizedWeight):
            y = (x.astype("float32") @ self.weight.dequantize()).astype(x.dtype)
        else:
            y = x @ self.weight.astype(x.dtype)
        if self.group is not None:
            y = parallel_cast(y, PARTIAL, BROADCAST, self.group)
        return y if self.bias is None else y + self.bias

    def shared_input(self, x: Tensor) -> Tensor:
        """The input of the split layers that end in this one. Each rank has an addend of its gradient."""
        return x if self.group is None else parallel_cast(x, BROADCAST, BROADCAST, self.group, grad_source=PARTIAL)


class TiedHead(Module):
    """Scores each word by its embedding, which it shares with the model's first layer."""

    def __init__(self, words: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.words, self.bias = words, bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.words, self.bias)


class Norm(Module):
    """Layer norm, or without a bias RMS norm."""

    def __init__(self, weight: Tensor, bias: Tensor | None, eps: float) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = weight, bias, eps

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is not None:
            return F.layer_norm(x, self.weight.shape, True, self.weight, self.bias, self.eps)
        wide = x.astype("float32")
        return (wide / F.sqrt(F.mean(wide * wide, -1, True) + self.eps) * self.weight).astype(x.dtype)


class FeedForward(Module):
    """`down(activation(up(x)))`, or with a gate `down(activation(gate(x)) * up(x))`."""

    def __init__(self, up: Projection, down: Projection, activation: str, gate: Projection | None = None) -> None:
        super().__init__()
        self.up, self.down, self.gate, self.activation = up, down, gate, activation_named(activation)

    def forward(self, x: Tensor) -> Any:
        x = self.down.shared_input(x)
        if self.gate is None:
            return self.down(self.activation(self.up(x)))
        return self.down(self.activation(self.gate(x)) * self.up(x))


def _heads(x: Tensor, depth: int) -> Tensor:
    return x.reshape(*x.shape[:-1], x.shape[-1] // depth, depth)


class Attention(Module):
    """One product gives the queries' `heads`, then the keys and then the values. Which keys a query meets is up to the
    caller's `attend`."""

    def __init__(self, joined: Projection, out: Projection, heads: int, depth: int) -> None:
        super().__init__()
        self.joined, self.out, self.heads, self.depth = joined, out, heads, depth

    def forward(self, x: Tensor, attend: Attend) -> Any:
        joined = _heads(self.joined(self.out.shared_input(x)), self.depth)
        keys, values = F.split(joined[..., self.heads :, :], 2, -2)
        attended = attend(joined[..., : self.heads, :], keys, values)
        return self.out(attended.reshape(*x.shape[:-1], self.heads * self.depth))


class CrossAttention(Module):
    """Its keys and values are another sequence's, and are computed once for all queries to come."""

    def __init__(self, query: Projection, key: Projection, value: Projection, out: Projection, depth: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out, self.depth = query, key, value, out, depth

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.out.shared_input(x)
        return _heads(self.key(x), self.depth), _heads(self.value(x), self.depth)

    def forward(self, x: Tensor, attend: Attend, keys_and_values: tuple[Tensor, Tensor]) -> Any:
        query = self.query(self.out.shared_input(x))
        return self.out(attend(_heads(query, self.depth), *keys_and_values).reshape(query.shape))


class Block(Module):
    """Attention and a feed-forward layer, each with a norm before it and a residual around it."""

    def __init__(self, attention_norm: Norm, attention: Attention, feed_norm: Norm, feed_forward: Module) -> None:
        super().__init__()
        self.attention_norm, self.attention = attention_norm, attention
        self.feed_norm, self.feed_forward = feed_norm, feed_forward

    def forward(self, x: Tensor, attend: Attend) -> Any:
        x = x + self.attention(self.attention_norm(x), attend)
        return x + self.feed_forward(self.feed_norm(x))
