"""Optimizers, schedulers and clipping, with gradients that are set by hand. test/torch compares with PyTorch."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import is_skipped, normal

import tracejit as tj
import tracejit.module as M
import tracejit.optimizer as O

SHAPES = [(3, 5), (5,), ()]


def parameters(dtype="float32", device=None):
    return [tj.Parameter(normal(*shape), dtype, device) for shape in SHAPES]


def gradients(step):
    return [normal(*shape, seed=step + 1) for shape in SHAPES]


def give(params, grads):
    for param, grad in zip(params, grads, strict=True):
        param.grad = None if grad is None else tj.Tensor(grad, device=param.device)


def sgd(p, g, s, t, lr, momentum=0, nesterov=False, weight_decay=0):
    g = g + weight_decay * p
    s[0] = momentum * s[0] + g
    return p - lr * (g + momentum * s[0] if nesterov else s[0])


def adam_direction(g, s, t, betas=(0.9, 0.999), eps=1e-8, bias_correction=True):
    s[:] = betas[0] * s[0] + (1 - betas[0]) * g, betas[1] * s[1] + (1 - betas[1]) * g**2
    m, v = (s[i] / (1 - betas[i] ** t if bias_correction else 1) for i in range(2))
    return m / (np.sqrt(v) + eps)


def adam(p, g, s, t, lr, weight_decay=0, **options):
    return p - lr * adam_direction(g + weight_decay * p, s, t, **options)


def adamw(p, g, s, t, lr, weight_decay=0.01, **options):
    return p * (1 - lr * weight_decay) - lr * adam_direction(g, s, t, **options)


def lamb(p, g, s, t, lr, weight_decay=0, always_adapt=False, **options):
    r = adam_direction(g, s, t, **options) + weight_decay * p
    return p - lr * r * (np.linalg.norm(p) / np.linalg.norm(r) if weight_decay or always_adapt else 1)


def adagrad(p, g, s, t, lr, lr_decay=0, eps=1e-10, weight_decay=0):
    g = g + weight_decay * p
    s[0] += g**2
    return p - lr / (1 + (t - 1) * lr_decay) * g / np.sqrt(s[0] + eps)


def adadelta(p, g, s, t, lr, rho=0.9, eps=1e-6, weight_decay=0):
    g = g + weight_decay * p
    s[0] = rho * s[0] + (1 - rho) * g**2
    d = g * np.sqrt(s[1] + eps) / np.sqrt(s[0] + eps)
    s[1] = rho * s[1] + (1 - rho) * d**2
    return p - lr * d


RULES = [
    (O.SGD, sgd, {}),
    (O.SGD, sgd, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    (O.Adam, adam, {"betas": (0, 0.9), "eps": 0.1, "weight_decay": 0.1}),
    (O.AdamW, adamw, {}),
    (O.LAMB, lamb, {"weight_decay": 0.1}),
    (O.LAMB, lamb, {"always_adapt": True, "bias_correction": False}),
    (O.LAMB, lamb, {}),
    (O.Adagrad, adagrad, {"lr_decay": 0.3, "eps": 0.1, "weight_decay": 0.1}),
    (O.Adadelta, adadelta, {"rho": 0.5, "eps": 0.01, "weight_decay": 0.1}),
]


def check_rule(kind, rule, options, is_traced=False, device=None):
    params = parameters(device=device)
    optimizer = kind(params, 1, **options)
    expected, states = [param.numpy().astype(float) for param in params], [[0, 0] for _ in params]

    def step(grads):
        give(params, grads)
        optimizer.step().clear_grad()

    step = tj.trace(step, symbolic=True) if is_traced else step
    for t in range(1, 7):
        optimizer.param_groups[0]["lr"] = 0.1 / t
        step([tj.Tensor(grad, device=device) for grad in gradients(t)])
        expected = [rule(*each, t, 0.1 / t, **options) for each in zip(expected, gradients(t), states, strict=True)]
    for param, wanted in zip(params, expected, strict=True):
        assert (param.grad, param.device) == (None, device or "cpu0")
        assert_allclose(param.numpy(), wanted, rtol=2e-6, atol=1e-6)
    if is_traced:
        assert (step.stats.compiles, step.stats.body_runs) == (1, 2), step.explain()
        assert kind is O.LAMB or "copies 0, arena bytes 0" in step.explain()


@pytest.mark.parametrize(("kind", "rule", "options"), RULES)
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_rule_under_a_changing_rate(kind, rule, options, is_traced):
    check_rule(kind, rule, options, is_traced)


@pytest.mark.parametrize("is_traced", [False, True])
def test_a_rule_on_the_gpu(is_traced):
    check_rule(O.LAMB, lamb, {"weight_decay": 0.1}, is_traced, "gpu0")


def test_an_eager_step_is_recorded_once_and_writes_in_place():
    recorded = []

    class Counted(O.SGD):
        @staticmethod
        def _rule(*arguments, **options):
            recorded.append(tj._core.is_recording())
            return O.SGD._rule(*arguments, **options)

    params = parameters()
    optimizer = Counted([{"params": params[:1], "name": object()}, {"params": params[1:], "lr": 0}], 1, momentum=0.5)
    shared, fixed = np.from_dlpack(params[0]), params[1].numpy()
    give(params, gradients(0))
    optimizer.step()
    kernels = tj.compiled_kernel_count()
    for rate in (0.5, 0.25, 0):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    assert (recorded, tj.compiled_kernel_count()) == ([True] * 3, kernels)
    assert_allclose(shared, normal(3, 5) - (1 + 0.5 * 1.5 + 0.25 * 1.75) * gradients(0)[0], atol=1e-6)
    assert_array_equal(params[1].numpy(), fixed)


def test_a_traced_step_clips_and_sees_every_other_change():
    net = M.Linear(40, 30)
    optimizer = O.SGD(net.parameters(), 1)

    @tj.trace
    def step(grad):
        net.bias.grad = grad
        O.clip_grad_norm(net.parameters(), 1e9)
        optimizer.step().clear_grad()

    def moves_by():
        before = net.bias.numpy()
        step(tj.Tensor(np.ones(30)))
        return (before - net.bias.numpy())[0]

    for rate in range(1, 6):
        optimizer.param_groups[0]["lr"] = rate
        assert moves_by() == rate
    assert (step.stats.compiles, is_skipped(step)) == (1, True), step.explain()
    assert step.stats.body_runs == 2
    optimizer.param_groups[0].update(momentum=0.5, lr=1)
    assert [moves_by() for _ in range(5)] == [1, 1.5, 1.75, 1.875, 1.9375]


@pytest.mark.parametrize("how", ["number", "tensor", "scheduler", "itself"])
def test_the_body_may_set_the_rate(how):
    param = tj.Parameter([0.0])
    optimizer = O.SGD([param], 1)
    group, scheduler = optimizer.param_groups[0], O.ExponentialLR(optimizer, 0.5)

    @tj.trace
    def step(next_rate):
        param.grad = tj.Tensor([1.0])
        optimizer.step().clear_grad()
        if how == "scheduler":
            scheduler.step()
        else:
            group["lr"] = group["lr"] / 2 if how == "itself" else next_rate

    for t in range(1, 9):
        step({"number": 0.5**t, "tensor": tj.Tensor(0.5**t)}.get(how))
        assert (param.item(), group["lr"]) == (-2 + 2 * 0.5**t, 0.5**t)
    assert (step.stats.compiles, is_skipped(step)) == (1, how == "tensor")


def test_a_parameter_with_no_gradient_keeps_its_value_and_count():
    params = parameters()
    optimizer = O.AdamW(params, 0.1)
    optimizer.step()
    give(params, [None, gradients(0)[1], None])
    optimizer.step()
    assert_array_equal(params[0].numpy(), normal(3, 5))
    assert [state["step"] for state in optimizer.state_dict()["state"].values()] == [0, 1, 0]
    assert_array_equal(params[1].grad.numpy(), gradients(0)[1])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("bfloat16", 8e-3), ("float64", 1e-14)])
def test_other_dtypes_keep_wide_state(dtype, tolerance):
    param, grad = tj.Parameter([1, 2], dtype), np.array([1, -3]) * 2.0**-14  # Its square is 0 in float16.
    optimizer = O.Adam([param], 0.1)
    param.grad = tj.Tensor(grad, dtype)
    optimizer.step()
    assert param.dtype.name == dtype
    assert_allclose(param.numpy().astype(float), adam(np.array([1, 2]), grad, [0, 0], 1, 0.1), rtol=tolerance)


def test_an_optimizer_in_the_manner_of_megengine():
    class Sign(O.Optimizer):
        def _create_state(self, group):
            for param in group["params"]:
                self._add_state(param, "count", 0.0)

        def _updates(self, group):
            for param in group["params"]:
                self._state[param]["count"] += 1
                param -= group["lr"] * tj.functional.sign(param.grad)

    param = tj.Parameter([1.0, 2.0])
    param.grad = tj.Tensor([5.0, -5.0])
    state = Sign([param], {"lr": 0.5}).step().step().state_dict()
    assert (param.tolist(), state["state"]) == ([0, 3], {0: {"count": 2}})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_is_an_optimizer_of_its_own(duplicate):
    optimizer = O.Adam(parameters(), 0.5)
    twin = duplicate(optimizer)
    twin.param_groups[0]["lr"] *= 2
    give(twin.param_groups[0]["params"], gradients(0))
    assert_allclose(twin.step().param_groups[0]["params"][1].numpy(), normal(5) - np.sign(gradients(0)[1]), atol=1e-5)
    assert (optimizer.param_groups[0]["lr"], optimizer.state_dict()["state"][0]["step"]) == (0.5, 0)


def test_a_state_that_does_not_fit_changes_nothing():
    optimizer, params = O.Adam(parameters(), 0.5), parameters()
    give(params, gradients(0))
    misshapen = O.Adam(params, 1).step().state_dict()
    misshapen["state"][1]["exp_avg"] = np.zeros(4)
    for state, message in [
        (misshapen, r"exp_avg of parameter 1 is \(5,\), but got \(4,\)"),
        (O.Adam(params[:2], 1).state_dict(), r"have \[3\] parameters, but the saved ones have \[2\]"),
        (O.SGD(params, 1).state_dict(), "parameter 0 lacks"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(state)
    assert (optimizer.param_groups[0]["lr"], optimizer.state_dict()["state"][0]["step"]) == (0.5, 0)


def step_with_a_row(params):
    give(params, [normal(5), None, None])
    O.SGD(params, 1).step()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: O.SGD([], 1), ValueError, "SGD got no parameters"),
        (lambda p: O.SGD([tj.Tensor(1.0)], 1), TypeError, "takes Parameters of floats, not Tensor"),
        (lambda p: O.SGD([tj.Parameter(1)], 1), TypeError, "not a Parameter of int32"),
        (lambda p: O.SGD([{"params": p}, {"params": p[0]}], 1), ValueError, "given twice"),
        (lambda p: O.SGD([{"lr": 1}], 1), TypeError, 'the key "params"'),
        (lambda p: O.SGD(p, -1), ValueError, "lr must be finite and at least 0, not -1"),
        (lambda p: O.SGD(p, 1).param_groups[0].update(lr=math.nan), ValueError, "lr must be"),
        (lambda p: O.SGD(p, 1, nesterov=True), ValueError, "nesterov needs a momentum"),
        (lambda p: O.Adam(p, 1, (0.9, 1)), ValueError, "betas must be at least 0 and below 1"),
        (lambda p: O.Adadelta([{"params": p, "rho": 2}]), ValueError, "rho must be"),
        (step_with_a_row, tj.ShapeError, r"shape \(3, 5\) has a gradient of shape \(5,\)"),
        (lambda p: O.MultiStepLR(O.SGD(p, 1), [3, 2]), ValueError, "milestones must rise"),
        (lambda p: O.StepLR(O.SGD(p, 1), 0), ValueError, "step_size must be at least 1"),
        (lambda p: O.StepLR(O.SGD(p, 1), 1, current_epoch=3), KeyError, "first load the optimizer's state"),
        (lambda p: O.clip_grad_norm(p, -1), ValueError, "max_norm >= 0"),
        (lambda p: O.clip_grad_value(p, 1, -1), ValueError, "lower is 1"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(parameters())


@pytest.mark.parametrize(
    ("make", "factors"),
    [
        (lambda o: O.MultiStepLR(o, [1, 3, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125, 0.125]),
        (lambda o: O.StepLR(o, 2), [1, 1, 0.1, 0.1, 0.01, 0.01]),
        (lambda o: O.ExponentialLR(o, 2), [1, 2, 4, 8, 16, 32]),
        (lambda o: O.CosineAnnealingLR(o, 3), [1, 0.75, 0.25, 0, 0, 0]),
        (lambda o: O.LambdaLR(o, [lambda epoch: epoch**2] * 2), [0, 1, 4, 9, 16, 25]),
        (lambda o: O.WarmupLR(o, 4, 0.2), [0.2, 0.4, 0.6, 0.8, 1, 1]),
        (lambda o: O.WarmupLR(o, 2, after=O.CosineAnnealingLR(o, 3)), [0, 0.5, 1, 0.75, 0.25, 0]),
    ],
)
def test_a_schedule_also_when_it_is_resumed(make, factors):
    def start():
        params = parameters()
        return make(O.SGD([{"params": params[0]}, {"params": params[1], "lr": 3}], 2))

    scheduler = start()
    for epoch, factor in enumerate(factors):
        if epoch == 3:
            state, scheduler = scheduler.state_dict(), start()
            scheduler.load_state_dict(state)
        assert_allclose([group["lr"] for group in scheduler.optimizer.param_groups], [2 * factor, 3 * factor])
        scheduler.step()


@pytest.mark.parametrize(("limit", "order"), [(1, 2), (100, 2), (1, 1), (1, math.inf)])
def test_clipping_by_norm(limit, order):
    params, grads = [*parameters(), tj.Parameter(0.0), tj.Parameter(0.0)], gradients(0)
    give(params, [*grads, None, None])
    params[3].grad = params[2].grad  # It counts twice, and is scaled once.
    norm = np.linalg.norm(np.hstack([*map(np.ravel, grads), grads[2]]), order)
    assert_allclose(O.clip_grad_norm(iter(params), limit, order).numpy(), norm, rtol=1e-6)
    for param, grad in zip(params, grads, strict=False):
        assert_allclose(param.grad.numpy(), grad * min(1, limit / norm), rtol=1e-5)


def test_clipping_by_value():
    give(params := parameters(), [*gradients(0)[:2], None])
    O.clip_grad_value(params, -0.25, 0.5)
    assert_array_equal(params[0].grad.numpy(), gradients(0)[0].clip(-0.25, 0.5))
    assert O.clip_grad_norm(params[2], 1).item() == 0
