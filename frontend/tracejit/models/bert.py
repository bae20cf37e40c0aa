"""BERT."""

from __future__ import annotations

from typing import Any

from tracejit import functional as F
from tracejit._ops import Operand, shape_error
from tracejit._tensor import Tensor
from tracejit.models.attending import Attend, Packing, attend, real_keys, tokens_and_mask
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.layers import Block, Output, activation_named
from tracejit.models.windows import window_attention
from tracejit.module.module import Module


class _Layer(Block):
    """Its norms come after the residuals."""

    def forward(self, x: Tensor, attend: Attend) -> Any:
        x = self.attention_norm(x + self.attention(x, attend))
        return self.feed_norm(x + self.feed_forward(x))


class _WordHead(Module):
    def __init__(self, config: Config, head: Checkpoint, words: Tensor) -> None:
        super().__init__()
        self.dense, self.activation = head.linear("transform.dense"), activation_named(config["hidden_act"])
        self.norm = head.norm("transform.LayerNorm", config["layer_norm_eps"])
        self.decoder = head.head("decoder", words, head.array("decoder.bias" if "decoder.bias" in head else "bias"))

    def forward(self, x: Tensor) -> Any:
        return self.decoder(self.norm(self.activation(self.dense(x))))


class Bert(Module):
    """Its logits are those of the checkpoint's head: for masked words, or for the classes of tokens or sequences."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        super().__init__()
        config.require(position_embedding_type="absolute", is_decoder=False, is_causal=False)
        self.config, eps = config, config["layer_norm_eps"]
        trunk = checkpoint.trunk("bert")
        self.words, self.positions, self.kinds = (
            trunk.parameter(f"embeddings.{name}_embeddings.weight") for name in ("word", "position", "token_type")
        )
        self.norm = trunk.norm("embeddings.LayerNorm", eps)
        depth = config["hidden_size"] // config["num_attention_heads"]
        self.layers = [
            _Layer(
                layer.norm("attention.output.LayerNorm", eps),
                (layer / "attention").attention("self.query", "self.key", "self.value", "output.dense", depth),
                layer.norm("output.LayerNorm", eps),
                layer.feed_forward("intermediate.dense", "output.dense", config["hidden_act"]),
            )
            for layer in (trunk / "encoder.layer" / number for number in range(config["num_hidden_layers"]))
        ]
        self.pooler = trunk.linear("pooler.dense") if "pooler.dense.weight" in trunk else None
        self.head: Module | None = None
        self.classifies_sequences = False
        if "classifier.weight" in checkpoint:
            self.head = checkpoint.exact().linear("classifier")
            is_for_tokens = "BertForTokenClassification" in (config.get("architectures") or ())
            self.classifies_sequences = self.pooler is not None and not is_for_tokens
        elif "cls.predictions.transform.dense.weight" in checkpoint:
            self.head = _WordHead(config, checkpoint / "cls.predictions", self.words)

    def forward(
        self,
        input_ids: Operand,
        attention_mask: Operand = None,
        token_type_ids: Operand = None,
        *,
        remove_padding: bool = False,
        window: int | None = None,
        global_tokens: int = 0,
    ) -> Output:
        """With `remove_padding`, the layers skip padding, whose hidden states are then zero. With a `window`,
        attention is `window_attention`."""
        ids, is_real = tokens_and_mask(input_ids, attention_mask)
        if ids.shape[1] > self.positions.shape[0]:
            raise shape_error("Bert", f"has {self.positions.shape[0]} positions, but got {ids.shape[1]} tokens")
        kinds = self.kinds[0] if token_type_ids is None else F.embedding(token_type_ids, self.kinds)
        x = self.norm(F.embedding(ids, self.words) + kinds + self.positions[: ids.shape[1]])

        def among_tokens(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            if window is not None:
                return window_attention(q, k, v, window, global_tokens, is_real)
            return attend(q, k, v, None if attention_mask is None else real_keys(is_real))

        packing = Packing(is_real) if remove_padding else None
        x = packing.pack(x) if packing else x
        for layer in self.layers:
            x = layer(x, packing.around(among_tokens) if packing else among_tokens)
        x = F.where(is_real[..., None], packing.spread(x), 0) if packing else x
        pooled = None if self.pooler is None else F.tanh(self.pooler(x[:, 0]))
        return Output(x, None if self.head is None else self.head(pooled if self.classifies_sequences else x), pooled)
