"""Multi-head attention."""

from typing import Any

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.module import init
from tracejit.module.module import Module, new_parameter


class MultiHeadAttention(Module):
    """`io_weight_bias` holds all four projections, as `F.multi_head_attention` takes them."""

    _shown = ("embed_dim", "num_heads", "attn_dropout", "out_dropout", "bias", "kdim", "vdim")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        attn_dropout: float = 0.0,
        out_dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"MultiHeadAttention: {embed_dim} features do not make {num_heads} equal heads")
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.attn_dropout = attn_dropout
        self.out_dropout = out_dropout
        self.bias = bias
        self.add_bias_kv = add_bias_kv
        self.add_zero_attn = add_zero_attn
        self.kdim = kdim or embed_dim
        self.vdim = vdim or embed_dim
        self.io_weight_bias = new_parameter(1, (2 * embed_dim + self.kdim + self.vdim + 4 * bias) * embed_dim)
        self.bias_k = new_parameter(1, 1, embed_dim) if add_bias_kv else None
        self.bias_v = new_parameter(1, 1, embed_dim) if add_bias_kv else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights by Xavier's rule, and zeroes the projections' biases."""
        init.xavier_uniform_(self.io_weight_bias)
        if self.bias:
            self.io_weight_bias[0, -4 * self.embed_dim :] = 0
        for appended in (self.bias_k, self.bias_v):
            if appended is not None:
                init.xavier_uniform_(appended)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
        need_weights: bool = False,
        average_attn_weights: bool = False,
        is_causal: bool = False,
        maybe_cudnn_style_mask: bool = False,
    ) -> tuple[Tensor, Any]:
        return F.multi_head_attention(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.attn_dropout,
            self.out_dropout,
            self.io_weight_bias,
            qbias=self.bias,
            kbias=self.bias,
            vbias=self.bias,
            obias=self.bias,
            bias_k=self.bias_k,
            bias_v=self.bias_v,
            add_zero_attn=self.add_zero_attn,
            key_padding_mask=key_padding_mask,
            attn_mask=attn_mask,
            need_weights=need_weights,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            maybe_cudnn_style_mask=maybe_cudnn_style_mask,
            training=self.training,
        )
