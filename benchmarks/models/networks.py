"""The models that are timed, in PyTorch: float32, with seeded random weights and one input."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.workloads import Array, normal

Module = Any


@dataclass(frozen=True)
class Network:
    make: Callable[[], Module]
    input: Callable[[], Array]
    is_transformer: bool = False

    def build(self) -> Module:
        import torch

        torch.manual_seed(0)
        return self.make().eval()


def _perceptron() -> Module:
    from torch import nn

    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))


def _classifier(name: str) -> Network:
    def make() -> Module:
        import torch
        import torchvision

        model = torchvision.models.get_model(name)
        with torch.no_grad():  # With batch norm's initial statistics, the outputs would vanish or explode.
            for _ in range(20):
                model(torch.randn(2, 3, 64, 64))
        return model

    return Network(make, functools.partial(normal, 1, 3, 224, 224))


def tokens(length: int) -> Array:
    return np.random.default_rng(0).integers(0, 30000, (1, length))


def _encoder(layers: int, width: int, length: int) -> Network:
    def make() -> Module:
        import torch
        from transformers import BertConfig, BertModel

        class Encoder(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                config = BertConfig(
                    num_hidden_layers=layers,
                    hidden_size=width,
                    num_attention_heads=12,
                    intermediate_size=4 * width,
                    attn_implementation="eager",
                )
                self.bert = BertModel(config, add_pooling_layer=False)

            def forward(self, ids: Array) -> Array:
                return self.bert(input_ids=ids).last_hidden_state

        return Encoder()

    return Network(make, functools.partial(tokens, length), is_transformer=True)


NETWORKS = {
    "mlp": Network(_perceptron, functools.partial(normal, 1, 784)),
    "resnet18": _classifier("resnet18"),
    "resnet50": _classifier("resnet50"),
    "mobilenet_v2": _classifier("mobilenet_v2"),
    "minilm_16": _encoder(6, 384, 16),
    "minilm_128": _encoder(6, 384, 128),
    "bert_128": _encoder(12, 768, 128),
}
