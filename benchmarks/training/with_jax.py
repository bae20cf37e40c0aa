"""A training step under `jax.jit`, with channels last and the old state donated."""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.engines import import_jax
from benchmarks.training.networks import Layers, Network, Step, is_trained
from benchmarks.workloads import Array

_EPS = 1e-5


class JaxLayers(Layers):
    """It puts new running statistics in `weights`."""

    relu = staticmethod(jax.nn.relu)
    gelu = staticmethod(functools.partial(jax.nn.gelu, approximate=False))

    @staticmethod
    def cross_entropy(logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    def linear(self, name: str, x: Array) -> Array:
        weight, bias = self.affine(name)
        return (x.reshape(-1, len(weight)) @ weight + bias).reshape(*x.shape[:-1], -1)

    def layer_norm(self, name: str, x: Array) -> Array:
        weight, bias = self.affine(name)
        return jax.nn.standardize(x, epsilon=_EPS) * weight + bias

    def embedding(self, name: str, ids: Array) -> Array:
        return self.weights[name][ids]

    def conv_bn(self, name: str, x: Array, stride: int) -> Array:
        kernel, (weight, bias) = self.weights[f"{name}.kernel"], self.affine(name)
        padding = [(len(kernel) // 2,) * 2] * 2
        x = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))
        mean, variance, count = x.mean((0, 1, 2)), x.var((0, 1, 2)), math.prod(x.shape[:3])
        for key, value in ((f"{name}.running_mean", mean), (f"{name}.running_var", variance * count / (count - 1))):
            self.weights[key] = 0.9 * self.weights[key] + 0.1 * value
        return (x - mean) * (jax.lax.rsqrt(variance + _EPS) * weight) + bias

    def pool(self, x: Array) -> Array:
        return x.mean((1, 2))

    def attend(self, qkv: Array) -> Array:
        return jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)


def _updated(network: Network, count: Array, weight: Array, grad: Array, *moments: Array) -> tuple[Array, ...]:
    """The weight and its moments. The networks use Adam only with no weight decay."""
    rate, decay = network.options["lr"], network.options.get("weight_decay", 0)
    if network.optimizer == "SGD":
        velocity = network.options["momentum"] * moments[0] + grad + decay * weight
        return weight - rate * velocity, velocity
    mean, square = 0.9 * moments[0] + 0.1 * grad, 0.999 * moments[1] + 0.001 * grad * grad
    direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
    return weight - rate * (direction + decay * weight if decay else direction), mean, square


def _laid_out(name: str, weight: Array) -> Array:
    """As Flax has it."""
    return weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T if name.endswith(".weight") else weight


def steps(network: Network) -> list[Step]:
    import_jax().config.update("jax_enable_x64", False)
    weights = {name: jnp.array(_laid_out(name, value)) for name, value in network.weights().items()}
    moments = range(1 if network.optimizer == "SGD" else 2)
    state: Any = (
        {name: (each, *(jnp.zeros_like(each) for _ in moments)) for name, each in weights.items() if is_trained(name)},
        {name: each for name, each in weights.items() if not is_trained(name)},
        jnp.float32(1),
    )
    batches = itertools.cycle(
        jax.device_put([(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x, labels) for x, labels in network.batches()])
    )

    def loss_of(parameters: Any, statistics: Any, x: Array, labels: Array) -> tuple[Array, Any]:
        layers = JaxLayers(parameters | statistics)
        return network.loss(layers, x, labels), {name: layers.weights[name] for name in statistics}

    def train(state: Any, x: Array, labels: Array) -> tuple[Any, Array]:
        trained, statistics, count = state
        parameters = {name: weight for name, (weight, *_) in trained.items()}
        (loss, statistics), grads = jax.value_and_grad(loss_of, has_aux=True)(parameters, statistics, x, labels)
        moved = {name: _updated(network, count, each[0], grads[name], *each[1:]) for name, each in trained.items()}
        return (moved, statistics, count + 1), loss

    compiled = jax.jit(train, donate_argnums=0)

    def step() -> Array:
        nonlocal state
        state, loss = compiled(state, *next(batches))
        return loss.block_until_ready()

    return [step]
