"""What the graphs of gradients fuse, store and leave alone."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import normal

import tracejit as tj
import tracejit.functional as F
from tracejit.autodiff import GradManager
from tracejit.jit import SublinearMemoryConfig


@pytest.mark.parametrize("function", [F.gelu, lambda x: F.softmax(x, 1), lambda x: F.layer_norm(x, 96, False)])
def test_forward_and_backward_fuse(function):
    slope = tj.grad(lambda x, upstream: (function(x) * upstream).sum())
    slope(normal(64, 96), normal(64, 96))
    assert (slope.stats.kernels, slope.stats.arena_bytes) == (1, 0)


def test_attention_needs_memory_linear_in_the_length():
    def arena_at(length):
        slope = tj.grad(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True).sum(), (0, 1, 2))
        slope(*normal(3, 2, length, 8))
        return slope.stats.arena_bytes

    assert arena_at(2048) < 4.5 * arena_at(512)


def test_an_embedding_is_updated_only_in_its_rows():
    table = tj.Parameter(np.ones((5000, 8), np.float32))
    manager = GradManager().attach(table)

    @tj.trace
    def step(rows):
        with manager:
            manager.backward(F.embedding(rows, table) ** 2)
        table[...] -= 0.125 * table.grad
        table.grad = None

    step(tj.Tensor([7, 2, 7]))
    assert table.numpy()[:8, 0].tolist() == [1, 1, 0.75, 1, 1, 1, 1, 0.5]
    assert step.stats.arena_bytes < table.numpy().nbytes + 1000  # Room to sum by row, of which two rows are touched.
    assert max(map(int, re.findall(r"plan.index i\d+ < (\d+)", step.ir("plan")))) <= 3 * 8
    assert "plan.copy" not in step.ir("plan")


def test_a_loop_stacks_only_what_its_gradient_reads():
    def loss(x):
        out = F.zeros((100, 64))

        def fill(i, state):
            out[i] = state
            return i + 1, F.tanh(state)

        F.while_loop(lambda i, _: i < 100, fill, (0, x))
        return out.sum()

    slope = tj.grad(loss)
    slope(normal(64))
    assert "100, 64]" in slope.ir()
    assert ", 100, 64]" not in slope.ir()


def test_a_layer_keeps_one_tensor_for_its_norm_activation_and_product():
    def arena_of(depth):
        def loss(weights, x):
            for weight in weights:
                x = F.relu(F.layer_norm(x, 32, True, weight[0], weight[1])) @ weight
            return x.sum()

        slope = tj.grad(loss)
        slope(list(normal(depth, 32, 32)), normal(8192, 32))
        return slope.stats.arena_bytes

    assert arena_of(5) - arena_of(3) < 2 * 1.1 * normal(8192, 32).nbytes


def test_recomputation_trades_time_for_memory():
    weights = [tj.Tensor(each / 4) for each in normal(36, 16, 16)]

    def loss(x):
        for weight in weights:
            x = x + F.tanh(x @ weight)
        return x.sum()

    x, plain = tj.Tensor(normal(512, 16)), tj.grad(loss)
    frugal = tj.grad(loss, sublinear_memory_config=SublinearMemoryConfig())
    expected = plain(x).numpy()
    assert_allclose(frugal(x).numpy(), expected, atol=1e-3 * np.abs(expected).max())
    assert frugal.stats.arena_bytes < 0.5 * plain.stats.arena_bytes
