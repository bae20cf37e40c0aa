"""The vision transformer."""

from __future__ import annotations

from tracejit import functional as F
from tracejit._ops import Operand, as_tensor, shape_error
from tracejit.models.attending import attend
from tracejit.models.checkpoint import Checkpoint, Config
from tracejit.models.layers import Block, Output
from tracejit.module.module import Module


class ViT(Module):
    """A vision transformer."""

    def __init__(self, config: Config, checkpoint: Checkpoint) -> None:
        super().__init__()
        config.require(pooler_act="tanh", is_causal=False)
        self.config, eps = config, config["layer_norm_eps"]
        trunk = checkpoint.trunk("vit")
        patches = trunk / "embeddings.patch_embeddings.projection"
        kernels, size = patches.array("weight"), config["image_size"]
        self.patch_shape = kernels.shape[2:]
        self.image_shape = (kernels.shape[1], *((size, size) if isinstance(size, int) else size))
        self.patches = patches.projection(kernels.reshape(len(kernels), -1).T, patches.array("bias"))
        self.first = trunk.parameter("embeddings.cls_token")
        self.positions = trunk.parameter("embeddings.position_embeddings")
        depth = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        names = ("attention.query", "attention.key", "attention.value", "output.dense")
        self.layers = [
            Block(
                layer.norm("layernorm_before", eps),
                (layer / "attention").attention(*names, depth),
                layer.norm("layernorm_after", eps),
                layer.feed_forward("intermediate.dense", "output.dense", config["hidden_act"]),
            )
            for layer in (trunk / "encoder.layer" / number for number in range(config["num_hidden_layers"]))
        ]
        self.norm = trunk.norm("layernorm", eps)
        self.pooler = trunk.linear("pooler.dense") if "pooler.dense.weight" in trunk else None
        self.head = checkpoint.exact().linear("classifier") if "classifier.weight" in checkpoint else None

    def forward(self, pixel_values: Operand) -> Output:
        images = as_tensor(pixel_values).astype(self.first.dtype)
        if images.shape[1:] != self.image_shape:
            raise shape_error("ViT", f"takes a batch of images {self.image_shape}, not {images.shape}")
        (batch, channels, height, width), (tall, wide) = images.shape, self.patch_shape
        rows, columns = height // tall, width // wide
        grid = images[..., : rows * tall, : columns * wide].reshape(batch, channels, rows, tall, columns, wide)
        x = self.patches(grid.transpose(0, 2, 4, 1, 3, 5).reshape(batch, rows * columns, channels * tall * wide))
        x = F.concat([F.broadcast_to(self.first, (batch, 1, x.shape[2])), x], 1) + self.positions
        for layer in self.layers:
            x = layer(x, attend)
        x = self.norm(x)
        pooled = None if self.pooler is None else F.tanh(self.pooler(x[:, 0]))
        return Output(x, None if self.head is None else self.head(x[:, 0]), pooled)
