"""GPT-2."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.models.attending import Cache
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.decoding import Context
from tracejit.models.generation import TextGenerator
from tracejit.models.layers import Block, FeedForward, Projection


def _block(config: Config, layer: Checkpoint) -> Block:
    """The checkpoint's matrices are `(in, out)`, and one of them holds queries, keys and values."""

    def projection(name: str, split: Any) -> Projection:
        return (layer / name).projection(layer.array(f"{name}.weight"), layer.array(f"{name}.bias"), split)

    depth, eps, joined = config["n_embd"] // config["n_head"], config["layer_norm_epsilon"], layer / "attn.c_attn"
    matrices, biases = np.split(joined.array("weight"), 3, 1), np.split(joined.array("bias"), 3)
    return Block(
        layer.norm("ln_1", eps),
        joined.joined_attention(matrices, biases, projection("attn.c_proj", "rows"), depth),
        layer.norm("ln_2", eps),
        FeedForward(projection("mlp.c_fc", "columns"), projection("mlp.c_proj", "rows"), config["activation_function"]),
    )


class GPT2(TextGenerator):
    """A decoder with learned positions."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        config.require(
            is_causal=True, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False
        )
        trunk = checkpoint.trunk("transformer")
        super().__init__(config, checkpoint, trunk.array("wte.weight"))
        self.positions = trunk.parameter("wpe.weight")
        self.max_positions = self.positions.shape[0]
        self.layers = [_block(config, trunk / "h" / number) for number in range(config["n_layer"])]
        self.norm = trunk.norm("ln_f", config["layer_norm_epsilon"])

    def decode(self, ids: Tensor, context: Context, caches: Sequence[Cache], memory: Any = None) -> Any:
        x = F.embedding(ids, self.words) + F.embedding(context.positions, self.positions)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, functools.partial(cache.attend, mask=context.visible[:, None]))
        return self.norm(x)
