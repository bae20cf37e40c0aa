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


def _with_statistics(model: Module, *shape: int) -> Module:
    """With batch norm's initial statistics, the outputs would vanish or explode."""
    import torch

    with torch.no_grad():
        for _ in range(20 if any(hasattr(each, "running_mean") for each in model.modules()) else 0):
            model(torch.randn(shape))
    return model


def _classifier(name: str) -> Network:
    def make() -> Module:
        import torchvision

        return _with_statistics(torchvision.models.get_model(name), 2, 3, 64, 64)

    return Network(make, functools.partial(normal, 1, 3, 224, 224))


def _unet() -> Module:
    """Gives each pixel one of five classes. Where a size is odd, pooling drops a row, and padding brings it back."""
    import torch
    from torch import nn

    def stage(inputs: int, width: int) -> Module:
        parts = [(nn.Conv2d(each, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()) for each in (inputs, width)]
        return nn.Sequential(*parts[0], *parts[1])

    class Level(nn.Module):  # type: ignore[misc]
        def __init__(self, inputs: int, width: int, levels: int) -> None:
            super().__init__()
            self.down, self.merge = stage(inputs, width), stage(2 * width, width)
            self.inner = Level(width, 2 * width, levels - 1) if levels > 1 else stage(width, 2 * width)
            self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            coarse = self.up(self.inner(nn.functional.max_pool2d(x, 2)))
            return self.merge(torch.cat([x, nn.functional.pad(coarse, (0, x.shape[3] % 2, 0, x.shape[2] % 2))], 1))

    return _with_statistics(nn.Sequential(Level(3, 24, 3), nn.Conv2d(24, 5, 1)), 2, 3, 32, 32)


def _deep_speech() -> Module:
    """From a spectrogram to each frame's log-probabilities of 29 letters: two convolutions and two LSTMs."""
    import torch
    from torch import nn

    torch._dynamo.config.allow_rnn = True  # Or torch.compile refuses an LSTM.

    class DeepSpeech(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.front = nn.Sequential(
                *(nn.Conv2d(1, 32, (11, 7), 2, (5, 3)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
                *(nn.Conv2d(32, 32, (7, 5), (2, 1), (3, 2)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20)),
            )
            self.recurrent = nn.LSTM(32 * 21, 200, num_layers=2, batch_first=True, bidirectional=True)
            self.letters = nn.Sequential(nn.LayerNorm(400), nn.Linear(400, 29), nn.LogSoftmax(-1))

        def forward(self, spectrogram: Any) -> Any:
            return self.letters(self.recurrent(self.front(spectrogram).flatten(1, 2).transpose(1, 2))[0])

    return _with_statistics(DeepSpeech(), 2, 1, 81, 21)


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
    "swin_t": _classifier("swin_t"),
    "unet": Network(_unet, functools.partial(normal, 1, 3, 141, 187)),
    "deep_speech": Network(_deep_speech, functools.partial(normal, 1, 1, 81, 301)),
}
