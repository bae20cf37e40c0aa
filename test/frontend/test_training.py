"""Whole steps: the loss scaler, accumulation, layers in training, and resuming from a checkpoint."""

import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, integers, is_skipped, normal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
import tracejit.optimizer as O
from tracejit import amp
from tracejit.autodiff import GradManager

X, Y = normal(8, 3), normal(8)


class Regression:
    """Least squares, whose gradient is known."""

    def __init__(self, device=None, **options):
        self.weight = tj.Parameter([1.0, 0.0, -1.0], device=device)
        self.manager, self.scaler = GradManager().attach(self.weight), amp.GradScaler(**options)
        self.optimizer = O.SGD([self.weight], 0.1, momentum=0.5)

    def backward(self, x, y, **options):
        with self.manager:
            self.scaler.backward(self.manager, F.loss.square_loss(x @ self.weight, y, "sum") / len(X), **options)

    def step(self, x, y):
        self.backward(x, y)
        O.clip_grad_norm(self.weight, 100)
        self.optimizer.step().clear_grad()


def gradient(weight):
    return 2 * X.T @ (X @ weight - Y) / len(X)


@pytest.mark.parametrize(("is_traced", "device"), [(False, "cpu0"), (True, "cpu0"), (True, "gpu0")])
def test_an_overflow_skips_the_step_and_the_scale_adapts(is_traced, device):
    model = Regression(device, growth_interval=2)
    step = tj.trace(model.step, symbolic=True) if is_traced else model.step
    weight, velocity = model.weight.numpy().astype(float), 0
    for spoiler, scale in zip([0, 0, 0, np.inf, 0, np.nan, 0, 0], [16, 32, 32, 16, 16, 8, 8, 16], strict=True):
        step(tj.Tensor(X), tj.Tensor(Y + spoiler))
        if spoiler == 0:
            velocity = 0.5 * velocity + gradient(weight)
            weight = weight - 0.1 * velocity
        assert_allclose(model.weight.numpy(), weight, atol=1e-6)
        assert (model.scaler.scale_factor, model.weight.device) == (scale, device)
    if is_traced:
        assert is_skipped(step), step.explain()
        assert step.stats.compiles == 1 or device == "gpu0"  # There the scaler's state moves over in the first step.


@pytest.mark.parametrize("unscales_each", [False, True])
@pytest.mark.parametrize("is_traced", [False, True])
def test_micro_batches_add_up_to_the_batch(unscales_each, is_traced):
    model = Regression(growth_interval=1)

    def step(x, y):
        for start in (0, 3, 6):
            model.backward(x[start : start + 3], y[start : start + 3], unscale_grad=unscales_each or start == 6)
        model.optimizer.step().clear_grad()

    step = tj.trace(step, symbolic=True) if is_traced else step
    first = model.weight.numpy()
    step(tj.Tensor(X), tj.Tensor([np.inf, *Y[1:]]))
    assert_array_equal(model.weight.numpy(), first)
    step(tj.Tensor(X), tj.Tensor(Y))
    assert_allclose(model.weight.numpy(), first - 0.1 * gradient(first), atol=1e-6)


def test_micro_batches_in_calls_of_their_own():
    model = Regression()
    add = tj.trace(lambda x, y: model.backward(x, y, unscale_grad=False))
    for rows in np.split(np.arange(8), 8):
        add(tj.Tensor(X[rows]), tj.Tensor(Y[rows]))
    assert_allclose(model.weight.grad.numpy(), 16 * gradient(model.weight.numpy()), atol=1e-5)
    model.scaler.unscale([model.weight]).unscale(model.weight).update(new_scale=3)
    assert_allclose(model.weight.grad.numpy(), gradient(model.weight.numpy()), atol=1e-6)
    assert (model.scaler.scale_factor, add.stats.compiles) == (3, 2)
    with pytest.raises(RuntimeError, match="cannot add to unscaled ones"):
        model.backward(tj.Tensor(X), Y, unscale_grad=False)


@pytest.mark.parametrize(("scale", "expected"), [(1, 0), (2**20, 2**-30)])
def test_the_scale_keeps_a_gradient_that_float16_would_lose(scale, expected):
    weight, scaler = tj.Parameter([[1.0]]), amp.GradScaler(scale, growth_interval=0)
    with (manager := GradManager().attach(weight)), amp.autocast():
        scaler.backward(manager, (weight @ tj.Tensor([[1.0]])).mean(), tj.Tensor(2.0**-30))
    assert (weight.grad.dtype, weight.grad.item(), scaler.scale_factor) == (np.float32, expected, scale)


@pytest.mark.parametrize("options", [{"init_scale": 0}, {"backoff_factor": 2}, {"growth_interval": -1}])
def test_a_scaler_refuses_bad_options(options):
    with pytest.raises(ValueError, match=r"test_training\.py:\d+: .*(positive|backoff_factor)"):
        amp.GradScaler(**options)


class Run:
    def __init__(self, seed):
        tj.random.seed(seed)
        self.net = M.Sequential(M.Linear(3, 16), M.BatchNorm1d(16), M.ReLU(), M.Dropout(0.3), M.Linear(16, 4))
        self.optimizer, self.scaler = O.Adam(self.net.parameters(), 0.05), amp.GradScaler(2.0**17, growth_interval=3)
        self.scheduler = O.WarmupLR(self.optimizer, 2, 0.5, O.CosineAnnealingLR(self.optimizer, 12))
        self.manager = GradManager().attach(self.net.parameters())
        self.parts = {name: vars(self)[name] for name in ("net", "optimizer", "scheduler", "scaler")}

    @tj.trace
    def step(self, labels):
        with self.manager:
            with amp.autocast():
                loss = F.loss.cross_entropy(self.net(tj.Tensor(X) + tj.random.normal(0, 0.1, X.shape)), labels)
            self.scaler.backward(self.manager, loss)
        O.clip_grad_norm(self.net.parameters(), 2)
        self.optimizer.step().clear_grad()
        return loss

    def train(self, steps):
        labels = tj.Tensor(integers(8, low=0, high=4))
        return [(self.step(labels).item(), self.scheduler.step())[0] for _ in range(steps)]

    def state(self):
        return {name: part.state_dict() for name, part in self.parts.items()} | {"random": tj.random.get_state()}


def test_resuming_reproduces_the_uninterrupted_run():
    whole = Run(0)
    losses, final = whole.train(14), whole.state()
    assert (is_skipped(Run.step), Run.step.stats.compiles) == (True, 1), Run.step.explain()
    assert losses[-1] < 0.75 * losses[0]
    assert 0 < final["optimizer"]["state"][0]["step"] < 14  # Some steps overflowed.

    first = Run(0)
    begun = first.train(5)
    tj.save(first.state(), file := io.BytesIO())
    second, state = Run(1), tj.load(io.BytesIO(file.getvalue()))
    for name, part in second.parts.items():
        part.load_state_dict(state[name])
    tj.random.seed(state["random"])
    assert begun + second.train(9) == losses
    assert_same(second.state(), final)


def gradients_through(layer, x, seed):
    x = tj.Tensor(x)
    with GradManager().attach([x, *layer.parameters()]) as manager:
        manager.backward(result := layer(x), tj.Tensor(seed))
    return result.numpy(), x.grad.numpy()


def test_a_body_that_scans_a_module_sees_a_new_parameter():
    net = M.Linear(2, 2)
    count = tj.trace(lambda x: x + sum(F.loss.l1_loss(each, each + 1) for each in net.parameters()))
    assert ([count(tj.Tensor(0.0)).item() for _ in range(4)], count.stats.body_runs) == ([2] * 4, 2)
    net.extra = tj.Parameter(0.0)
    assert count(tj.Tensor(0.0)).item() == 3


def test_dropout_has_one_mask_for_both_passes():
    result, grad = gradients_through(M.Dropout(0.75), np.ones(4000), np.full(4000, 2.0))
    assert_array_equal(grad, 2 * result)
    assert (set(result), result.mean()) == ({0, 4}, pytest.approx(1, abs=0.15))


def test_batch_norm_far_from_zero():
    x, seed = 1000 + normal(64, 3), normal(64, 3, seed=1)
    result, grad = gradients_through(M.BatchNorm1d(3), x, seed)
    deviation = np.sqrt(x.var(0, dtype=float) + 1e-5)
    z = (x - x.mean(0, dtype=float)) / deviation
    assert_allclose(result, z, atol=3e-4)  # The mean itself is rounded to 6e-5.
    assert_allclose(grad, (seed - seed.mean(0) - z * (seed * z).mean(0)) / deviation, atol=3e-4)


def test_a_frozen_batch_norm_learns_nothing():
    layer = M.BatchNorm1d(3, eps=0, freeze=True)
    assert_same(gradients_through(layer, X, 2 * X), (X, 2 * X))
    assert (layer.weight.grad, layer.bias.grad, layer.running_mean.numpy().any()) == (None, None, False)


@pytest.mark.parametrize("wrap", [lambda step: step, tj.trace], ids=["eager", "traced"])
def test_gradients_that_are_zeroed_in_place_recover_from_an_overflow(wrap):
    weight, scaler = tj.Parameter([1.0]), amp.GradScaler()
    manager, optimizer = GradManager().attach(weight), O.SGD([weight], 0.125)

    @wrap
    def step(x):
        with manager:
            scaler.backward(manager, (weight * x).sum())
        optimizer.step()
        weight.grad[...] = 0
        return weight * 8

    assert [step(tj.Tensor(x)).item() for x in (1.0, np.inf, 1.0, 1.0, 1.0)] == [7, 7, 6, 5, 4]


def test_a_copied_manager_serves_the_copies_and_leaves_a_callback_s_tensor():
    weight, given = tj.Parameter([1.0]), tj.Tensor([7.0])
    copied, manager = copy.deepcopy((weight, GradManager().attach(weight, lambda *_: given)))
    for _ in range(2):
        with manager:
            manager.backward(copied.sum())
    assert (copied.grad.item(), given.item(), weight.grad) == (14, 7, None)
