"""Llama, and the decoders that differ from it in little: Mistral, Mixtral and Qwen2."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import functional as F
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.models.attending import Cache
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.decoding import Context
from tracejit.models.experts import MixtureOfExperts
from tracejit.models.generation import TextGenerator
from tracejit.models.layers import Block
from tracejit.module.module import Module

_WINDOWS = {"mistral": 4096, "mixtral": None}
"""The kinds that may have a sliding window, and the one they have if config.json is silent."""


def _frequencies(config: Config, depth: int) -> NDArray[Any]:
    """The angle by which each position turns each pair of a head's features."""
    rope = Config(config.get("rope_scaling") or config.get("rope_parameters") or {})
    rope.require(partial_rotary_factor=1)
    kind = rope.get("rope_type", rope.get("type", "default"))
    check_option("the rope_type in config.json", kind, ("default", "linear", "llama3"))
    theta = rope.get("rope_theta", config.get("rope_theta", 1e6 if config["model_type"] == "mixtral" else 1e4))
    plain: NDArray[Any] = theta ** (-np.arange(0, depth, 2) / depth)
    if kind == "default":
        return plain
    kept = np.zeros_like(plain)
    if kind == "llama3":  # Pairs that turned often within the original context keep their speed.
        context = config.get("original_max_position_embeddings") or rope["original_max_position_embeddings"]
        turns = plain * context / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(plain * (kept + (1 - kept) / rope["factor"]))


def _with_experts_apart(mixture: Checkpoint) -> Checkpoint:
    """transformers 5 may save all experts in two arrays."""
    stacks = (*np.split(mixture.array("experts.gate_up_proj"), 2, 1), mixture.array("experts.down_proj"))
    apart = {
        f"{mixture.prefix}experts.{number}.{name}.weight": matrix
        for name, stack in zip(("w1", "w3", "w2"), stacks, strict=True)
        for number, matrix in enumerate(stack)
    }
    return dataclasses.replace(mixture, arrays={**mixture.arrays, **apart})


def _feed_forward(config: Config, layer: Checkpoint) -> Module:
    activation = config["hidden_act"]
    if config["model_type"] != "mixtral":
        return (layer / "mlp").feed_forward("up_proj", "down_proj", activation, "gate_proj")
    mixture = _with_experts_apart(layer / "mlp") if "mlp.gate.weight" in layer else layer / "block_sparse_moe"
    numbers = range(config["num_local_experts"])
    experts = [(mixture / "experts" / number).feed_forward("w3", "w2", activation, "w1") for number in numbers]
    return MixtureOfExperts(mixture.exact().linear("gate"), experts, config["num_experts_per_tok"], normalize=True)


class Llama(TextGenerator):
    """A decoder with rotary positions and RMS norms: Llama, Mistral, Mixtral or Qwen2."""

    ties_head = False

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        config.require(is_causal=True, use_sliding_window=False, partial_rotary_factor=1)
        if len(set(config.get("layer_types") or ())) > 1:
            raise ValueError("config.json has layer_types of several kinds, and only one kind is supported")
        trunk, eps = checkpoint.trunk("model"), config["rms_norm_eps"]
        super().__init__(config, checkpoint, trunk.array("embed_tokens.weight"))
        depth = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        self.frequencies = Tensor(_frequencies(config, depth), "float32", checkpoint.device)
        kind = config["model_type"]
        self.window = config.get("sliding_window", _WINDOWS[kind]) if kind in _WINDOWS else None
        if "full_attention" in (config.get("layer_types") or ()):
            self.window = None
        self.layers = [
            Block(
                layer.norm("input_layernorm", eps, has_bias=False),
                (layer / "self_attn").attention("q_proj", "k_proj", "v_proj", "o_proj", depth),
                layer.norm("post_attention_layernorm", eps, has_bias=False),
                _feed_forward(config, layer),
            )
            for layer in (trunk / "layers" / number for number in range(config["num_hidden_layers"]))
        ]
        self.norm = trunk.norm("norm", eps, has_bias=False)

    def decode(self, ids: Tensor, context: Context, caches: Sequence[Cache], memory: Any = None) -> Any:
        angles = context.positions[:, :, None, None, None] * self.frequencies
        cos, sin = F.cos(angles), F.sin(angles) * (F.arange(2)[:, None] * 2 - 1)
        visible = context.visible if self.window is None else context.visible & (context.distances() < self.window)

        def turned(x: Tensor) -> Tensor:
            halves = x.reshape(*x.shape[:-1], 2, x.shape[-1] // 2)
            return (halves * cos + halves[..., ::-1, :] * sin).astype(x.dtype).reshape(x.shape)

        def attend(cache: Cache, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            return cache.attend(turned(q), turned(k), v, visible[:, None])

        x = F.embedding(ids, self.words)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, functools.partial(attend, cache))
        return self.norm(x)
