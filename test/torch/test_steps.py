"""Training steps against PyTorch's, from the same weights."""

import numpy as np
import pytest
import torch

import tracejit as tj
from benchmarks.training import with_torch, with_tracejit
from benchmarks.training.networks import TINY_NETWORKS


@pytest.mark.parametrize("name", TINY_NETWORKS)
def test_twenty_steps_follow_the_losses_of_pytorch(name):
    network = TINY_NETWORKS[name]
    with torch.enable_grad():
        theirs = with_torch.make_step(network, torch.contiguous_format)
        expected = [theirs().item() for _ in range(20)]
    ours = tj.trace(with_tracejit.train_function(network))
    losses = [ours(*(tj.Tensor(part, part.dtype) for part in batch)).item() for batch in network.batches()[:20]]
    np.testing.assert_allclose(losses, expected, rtol=1e-4 if network.dtype == "float32" else 1e-10)
    assert (ours.stats.compiles, ours.stats.body_runs) == (1, 2), ours.explain()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"eps": 1e-3}),
        ("AdamW", {"betas": (0.8, 0.9)}),
        ("Adagrad", {"lr_decay": 0.1, "eps": 0}),  # PyTorch's eps is outside the root.
        ("Adadelta", {"rho": 0.8}),
    ],
)
def test_an_optimizer_under_a_schedule_and_clipping(name, options):
    theirs = torch.randn(7, 3, dtype=torch.float64)
    ours = tj.Parameter(theirs.numpy(), "float64")
    sides = []
    for param, package, schedulers in (
        (ours, tj.optimizer, tj.optimizer),
        (theirs, torch.optim, torch.optim.lr_scheduler),
    ):
        optimizer = getattr(package, name)([param], lr=0.3, weight_decay=0.05, **options)
        sides += [optimizer, schedulers.CosineAnnealingLR(optimizer, 10, 0.01)]
    for _ in range(10):
        theirs.grad = torch.randn_like(theirs)
        ours.grad = tj.Tensor(theirs.grad.numpy(), "float64")
        torch.nn.utils.clip_grad_norm_(theirs, 4.5)
        tj.optimizer.clip_grad_norm(ours, 4.5)
        for each in sides:
            each.step()
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=0, atol=1e-13)
