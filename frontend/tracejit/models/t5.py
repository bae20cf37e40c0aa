"""T5, with the gated layers of its later versions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tracejit import functional as F
from tracejit._ops import Operand
from tracejit._tensor import Tensor
from tracejit.models.attending import Attend, Cache, attend, places, real_keys, tokens_and_mask
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.decoding import Context
from tracejit.models.generation import TextGenerator
from tracejit.models.layers import Block, CrossAttention, Output
from tracejit.module.module import Module


class _Memory(NamedTuple):
    """The encoder's result, as each of the decoder's layers reads it."""

    keys_and_values: list[tuple[Tensor, Tensor]]
    mask: Tensor


class _DistanceBias(Module):
    """Near distances each have a bucket, and far ones share theirs. The encoder has half for each direction."""

    def __init__(self, config: Config, stack: Checkpoint, is_encoder: bool) -> None:
        super().__init__()
        table = stack.array("block.0.layer.0.SelfAttention.relative_attention_bias.weight")
        self.table = stack.parameter(stack.share(table, 1).T)
        self.farthest = config.get("relative_attention_max_distance", 128)
        distances = np.arange(-self.farthest, self.farthest + 1)
        count = len(table) // 2 if is_encoder else len(table)
        near, sizes = count // 2, np.abs(distances)
        # In float32, as the edges of the buckets were in training.
        ratios = np.log(np.maximum(sizes, near).astype(np.float32) / near) / math.log(self.farthest / near)
        buckets = np.where(sizes < near, sizes, np.minimum(near + (ratios * (count - near)).astype(int), count - 1))
        self.buckets = Tensor(buckets + count * (is_encoder & (distances < 0)), "int32", stack.device)

    def forward(self, distances: Tensor) -> Tensor:
        """From `(batch, queries, keys)` to `(batch, heads, queries, keys)`."""
        by_distance = self.table[:, self.buckets]
        return F.swapaxes(by_distance[:, F.clip(distances, -self.farthest, self.farthest) + self.farthest], 0, 1)


class _Layer(Block):
    """One of the decoder also attends to the encoder's result."""

    def __init__(self, config: Config, layer: Checkpoint, is_encoder: bool) -> None:
        eps, depth, kind = config["layer_norm_epsilon"], config["d_kv"], config.get("feed_forward_proj", "relu")
        last = layer / (1 if is_encoder else 2)
        activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
        config.require(dense_act_fn=activation, is_gated_act=kind.startswith("gated-"))
        up, gate = ("wi_1", "wi_0") if kind.startswith("gated-") else ("wi", None)
        super().__init__(
            layer.norm("0.layer_norm", eps, has_bias=False),
            (layer / "0.SelfAttention").attention("q", "k", "v", "o", depth),
            last.norm("layer_norm", eps, has_bias=False),
            (last / "DenseReluDense").feed_forward(up, "wo", activation, gate),
        )
        if not is_encoder:
            self.cross_norm = layer.norm("1.layer_norm", eps, has_bias=False)
            cross = layer / "1.EncDecAttention"
            query, key, value = (cross.linear(name, "columns", depth) for name in "qkv")
            self.cross = CrossAttention(query, key, value, cross.linear("o", "rows", depth), depth)

    def forward(self, x: Tensor, attend: Attend, *across: Any) -> Any:
        x = x + self.attention(self.attention_norm(x), attend)
        if across:
            x = x + self.cross(self.cross_norm(x), *across)
        return x + self.feed_forward(self.feed_norm(x))


def _layers(config: Config, stack: Checkpoint, count: int, is_encoder: bool) -> list[_Layer]:
    return [_Layer(config, stack / f"block.{number}.layer", is_encoder) for number in range(count)]


class T5Encoder(Module):
    """The half of T5 that sentence and image models keep."""

    def __init__(self, config: Config, checkpoint: Checkpoint, words: Tensor | None = None) -> None:
        super().__init__()
        stack = checkpoint / "encoder"
        self.words = checkpoint.parameter("shared.weight") if words is None else words
        self.layers, self.bias = _layers(config, stack, config["num_layers"], True), _DistanceBias(config, stack, True)
        self.norm = stack.norm("final_layer_norm", config["layer_norm_epsilon"], False)

    def forward(self, input_ids: Operand, attention_mask: Operand = None) -> Output:
        ids, is_real = tokens_and_mask(input_ids, attention_mask)
        positions = places(ids.shape[1])[None]
        bias = F.where(real_keys(is_real), self.bias(positions[..., None] - positions), -math.inf)
        x = F.embedding(ids, self.words)
        for layer in self.layers:
            x = layer(x, functools.partial(attend, mask=bias, scale=1.0))
        return Output(self.norm(x))


class T5(TextGenerator):
    """An encoder and a decoder, with relative positions."""

    is_encoder_decoder = True

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        super().__init__(config, checkpoint, checkpoint.array("shared.weight"))
        self.encoder, stack = T5Encoder(config, checkpoint, self.words), checkpoint / "decoder"
        self.layers = _layers(config, stack, config.get("num_decoder_layers") or config["num_layers"], False)
        self.bias = _DistanceBias(config, stack, False)
        self.norm = stack.norm("final_layer_norm", config["layer_norm_epsilon"], False)
        is_scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        self.scale = config["d_model"] ** -0.5 if is_scaled else 1.0

    def encode(self, input_ids: Operand, attention_mask: Operand = None) -> Any:
        """The encoder's hidden states."""
        return self.encoder(input_ids, attention_mask).last_hidden_state

    def remember(self, ids: Tensor, is_real: Tensor) -> _Memory:
        encoded = self.encode(ids, is_real)
        return _Memory([layer.cross.keys_and_values(encoded) for layer in self.layers], real_keys(is_real))

    def decode(self, ids: Tensor, context: Context, caches: Sequence[Cache], memory: Any = None) -> Any:
        bias = F.where(context.visible[:, None], self.bias(context.distances()), -math.inf)
        across = functools.partial(attend, mask=memory.mask, scale=1.0)
        x = F.embedding(ids, self.words)
        for layer, cache, remembered in zip(self.layers, caches, memory.keys_and_values, strict=True):
            x = layer(x, functools.partial(cache.attend, mask=bias, scale=1.0), across, remembered)
        return self.norm(x)

    def logits(self, hidden: Tensor) -> Any:
        return self.head(hidden * self.scale)

    def forward(self, input_ids: Operand, attention_mask: Operand = None, decoder_input_ids: Operand = None) -> Output:
        if decoder_input_ids is None:
            raise TypeError("T5 needs decoder_input_ids; encode() runs the encoder alone")
        memory = self.remember(*tokens_and_mask(input_ids, attention_mask))
        return self._predict(*tokens_and_mask(decoder_input_ids, None), memory)


def whole_or_encoder(config: Config, checkpoint: Checkpoint) -> Module:
    return (T5 if "decoder.final_layer_norm.weight" in checkpoint else T5Encoder)(config, checkpoint)
