"""A training step in PyTorch, in each way that its users might set it up for speed."""

import itertools
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.engines import check_inductor, import_torch
from benchmarks.training.networks import Layers, Network, ResNet, Step, is_trained
from benchmarks.workloads import Array


class TorchLayers(Layers):
    relu = staticmethod(F.relu_)
    gelu = staticmethod(F.gelu)
    cross_entropy = staticmethod(F.cross_entropy)

    def linear(self, name: str, x: Array) -> Array:
        return F.linear(x, *self.affine(name))

    def layer_norm(self, name: str, x: Array) -> Array:
        return F.layer_norm(x, x.shape[-1:], *self.affine(name))

    def embedding(self, name: str, ids: Array) -> Array:
        return F.embedding(ids, self.weights[name])

    def conv_bn(self, name: str, x: Array, stride: int) -> Array:
        kernel = self.weights[f"{name}.kernel"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, *self.running(name), *self.affine(name), training=True)

    def attend(self, qkv: Array) -> Array:
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def make_step(network: Network, layout: Any, compiles_loss: bool = False, compiles_update: bool = False) -> Step:
    """The update is the optimizer's fused kernel, unless it is compiled."""

    def tensor(array: Array) -> Array:
        return torch.from_numpy(array).contiguous(memory_format=layout if array.ndim == 4 else torch.contiguous_format)

    weights = {name: tensor(value).requires_grad_(is_trained(name)) for name, value in network.weights().items()}
    layers, parameters = TorchLayers(weights), [weight for weight in weights.values() if weight.requires_grad]
    optimizer = getattr(torch.optim, network.optimizer)(parameters, **network.options, fused=not compiles_update)
    loss_of = torch.compile(network.loss, dynamic=False, fullgraph=True) if compiles_loss else network.loss
    update = torch.compile(optimizer.step) if compiles_update else optimizer.step
    batches = itertools.cycle([(tensor(x), tensor(labels)) for x, labels in network.batches()])

    def step() -> Array:
        loss = loss_of(layers, *next(batches))
        loss.backward()
        update()
        optimizer.zero_grad()
        return loss.detach()

    return step


def _start(network: Network) -> list[Any]:
    """Gives the layouts that are worth trying."""
    import_torch()
    torch.set_grad_enabled(True)
    return [torch.contiguous_format, torch.channels_last] if isinstance(network, ResNet) else [torch.contiguous_format]


def steps(network: Network) -> list[Step]:
    return [make_step(network, layout) for layout in _start(network)]


def compiled_steps(network: Network) -> list[Step]:
    check_inductor()
    torch.compiler.reset()
    layout = _start(network)[-1]  # Inductor itself computes convolutions with channels last.
    return [make_step(network, layout, True, compiles_update) for compiles_update in (False, True)]
