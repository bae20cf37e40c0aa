"""A training step as one traced function."""

import itertools
import math
from collections.abc import Callable

import tracejit as tj
import tracejit.functional as F
from benchmarks.training.networks import Layers, Network, Step, is_trained
from benchmarks.workloads import Array


class TracejitLayers(Layers):
    relu = staticmethod(F.relu)
    gelu = staticmethod(F.gelu)
    cross_entropy = staticmethod(F.loss.cross_entropy)

    def linear(self, name: str, x: Array) -> Array:
        return F.linear(x, *self.affine(name))

    def layer_norm(self, name: str, x: Array) -> Array:
        return F.layer_norm(x, x.shape[-1:], True, *self.affine(name))

    def embedding(self, name: str, ids: Array) -> Array:
        return F.embedding(ids, self.weights[name])

    def conv_bn(self, name: str, x: Array, stride: int) -> Array:
        kernel = self.weights[f"{name}.kernel"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, *self.running(name), *self.affine(name), training=True)

    def attend(self, qkv: Array) -> Array:
        q, k, v = (qkv[:, :, part].transpose(0, 2, 1, 3) for part in range(3))
        places = F.arange(qkv.shape[1], dtype="int32")
        scores = F.matmul(q, k, transpose_b=True) * qkv.shape[-1] ** -0.5
        return (F.softmax(F.where(places[:, None] < places, -math.inf, scores), -1) @ v).transpose(0, 2, 1, 3)


def train_function(network: Network) -> Callable[[tj.Tensor, tj.Tensor], tj.Tensor]:
    """Not yet traced."""
    weights = {
        name: (tj.Parameter if is_trained(name) else tj.Tensor)(value, value.dtype)
        for name, value in network.weights().items()
    }
    layers, parameters = TracejitLayers(weights), [weight for name, weight in weights.items() if is_trained(name)]
    manager = tj.autodiff.GradManager().attach(parameters)
    optimizer = getattr(tj.optimizer, network.optimizer)(parameters, **network.options)

    def train(x: tj.Tensor, labels: tj.Tensor) -> tj.Tensor:
        with manager:
            loss: tj.Tensor = network.loss(layers, x, labels)
            manager.backward(loss)
        optimizer.step().clear_grad()
        return loss

    return train


def steps(network: Network) -> list[Step]:
    train = tj.trace(train_function(network))
    batches = itertools.cycle([(tj.Tensor(x), tj.Tensor(labels)) for x, labels in network.batches()])
    return [lambda: train(*next(batches))]
