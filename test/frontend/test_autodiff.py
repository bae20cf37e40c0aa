"""GradManager, Function and grad."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from oracle import is_skipped, normal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import Function, GradManager
from tracejit.core.tensor.utils import subgraph_fn
from tracejit.jit import SublinearMemoryConfig


def parameter(*values):
    return tj.Parameter(np.array(values, np.float32))


@pytest.fixture(params=["eager", "traced", "symbolic"])
def run(request):
    if request.param == "eager":
        return lambda function: function()
    return lambda function: tj.trace(function, symbolic=request.param == "symbolic")()


def test_gradients_are_added_and_others_are_kept(run):
    x, unused = parameter(1, 2), parameter(3)
    unused.grad = old = tj.Tensor([7.0])
    manager = GradManager().attach([x, unused])

    def twice():
        with manager:
            manager.backward(x * x)
        with manager:
            manager.backward([x * 3, x.sum()], [tj.Tensor([1.0, 10.0]), None])

    run(twice)
    assert x.grad.tolist() == [2 + 3 + 1, 4 + 30 + 1]
    assert unused.grad is old
    assert old.tolist() == [7]


def test_only_what_is_recorded_counts(run):
    x, manager = parameter(2), GradManager()

    def body():
        before = x * x
        manager.record()
        early = x * 5
        manager.attach(x)
        manager.backward(before + early + x * 3 + x.detach() * 100)

    run(body)
    assert x.grad.tolist() == [3]


def test_tensors_of_one_value_have_gradients_of_their_own(run):
    x, manager = parameter(2), GradManager()

    def body():
        with manager.attach(x):
            same = x.reshape(1)
            manager.attach(same)
            manager.backward(x * 2 + same * 3)
        return same.grad

    assert run(body).tolist() == [3]
    assert x.grad.tolist() == [5]


def test_a_write_does_not_change_what_was_computed_from_the_old_value(run):
    x = parameter(3)
    manager = GradManager().attach(x)

    def body():
        with manager:
            y = x * x
            x[...] = 10
            with tj.exclude_from_trace():
                assert y.item() == 9
            manager.backward(y)

    run(body)
    assert (x.item(), x.grad.item()) == (10, 6)


def test_attachments_are_weak_and_callbacks_chain():
    x, manager = parameter(1), GradManager()
    manager.attach([x, parameter(2)], lambda _, grad: grad + 1).attach(x, [lambda tensor, grad: grad * 10 * tensor])
    gc.collect()
    assert [tensor is x for tensor in manager.attached_tensors()] == [True]
    with manager:
        manager.backward(x * 2)
    assert x.grad.item() == 30


def test_a_callback_can_take_all_at_once():
    class Reverse:
        def apply_all(self, tensors, grads):
            return grads[::-1]

    x, y = parameter(1), parameter(1)
    with GradManager().attach([x, y], Reverse()) as manager:
        manager.backward(x * 2 + y * 3)
    assert (x.grad.item(), y.grad.item()) == (3, 2)


def test_higher_order(run):
    x = parameter(0.5)
    outer, inner = GradManager().attach(x), GradManager().attach(x)

    def body():
        with outer | inner:
            inner.backward(F.sin(x))
            slope, x.grad = x.grad, None
            with tj.exclude_from_trace():
                assert_allclose(slope.numpy(), np.cos(0.5), 1e-6)
            outer.backward(slope)

    run(body)
    assert_allclose(x.grad.numpy(), -np.sin(0.5), 1e-6)


@pytest.mark.parametrize("config", [None, SublinearMemoryConfig()])
def test_higher_order_across_splits(config):
    def cubed(x):
        y = F.exp(F.log(x * x) * 0.5) * x
        with tj.exclude_from_trace():
            return F.exp(F.log(y * x))

    second = tj.grad(tj.grad(cubed), sublinear_memory_config=config)
    assert_allclose([second(tj.Tensor(2.0)).item(), tj.grad(second)(tj.Tensor(2.0)).item()], [12, 6], 1e-4)


def test_a_manager_outside_a_traced_function():
    w = parameter(1, 2)
    manager, forward = GradManager().attach(w), tj.trace(lambda x: (x * w**2).sum(), symbolic=True)
    for scale in range(1, 5):
        x, w.grad = tj.Tensor([1.0, 3.0]) * scale, None
        assert forward(x).item() == 13 * scale
        with manager:
            loss = forward(x)
            assert loss.item() == 13 * scale
            manager.backward(loss)
        assert w.grad.tolist() == [2 * scale, 12 * scale]


def test_eager_steps_compile_nothing_more():
    layer, counts = M.Linear(5, 3), []
    manager = GradManager().attach(layer.parameters())
    for batch in (4, 4, 4, 6, 7, 9):
        x = tj.Tensor(normal(batch, 5, seed=len(counts)))
        with manager:
            manager.backward(layer(x).sum())
        assert_allclose(layer.weight.grad.numpy(), np.tile(x.numpy().sum(0), (3, 1)), 1e-5, 1e-6)
        layer.weight.grad = layer.bias.grad = None
        counts.append(tj.compiled_kernel_count())
    assert counts[0] == counts[2]
    assert counts[3] == counts[5]


def test_a_step_is_one_graph_whose_body_is_skipped():
    layer, x = M.Linear(5, 3), tj.Tensor(normal(8, 5))
    manager, expected = GradManager().attach(layer.parameters()), layer.weight.numpy()

    @tj.trace
    def step(x):
        with manager:
            manager.backward(F.matmul(x, layer.weight, transpose_b=True) ** 2)
        layer.weight -= 0.01 * layer.weight.grad
        layer.weight.grad = None

    for _ in range(6):
        step(x)
        expected -= 0.02 * (x.numpy() @ expected.T).T @ x.numpy()
    assert_allclose(layer.weight.numpy(), expected, 1e-5, 1e-6)
    assert is_skipped(step)
    assert step.stats.compiles == 1
    manager.attach(layer.weight, lambda _, grad: grad * 0)
    step(x)
    assert_allclose(layer.weight.numpy(), expected, 1e-5, 1e-6)


def test_misuse_is_named():
    x, manager = parameter(1), GradManager()
    with pytest.raises(AssertionError, match="only floats have gradients, not int32"):
        manager.attach(tj.Tensor([1]))
    with pytest.raises(RuntimeError, match="needs a recording"):
        manager.backward(x)
    with manager.attach(x):
        with pytest.raises(RuntimeError, match="already recording"):
            manager.record()
        with pytest.raises(tj.ShapeError, match=r"its shape is \(2,\)"):
            manager.backward(x, tj.Tensor([1.0, 2.0]))
    with pytest.raises(tj.TraceError, match="still being recorded"):
        tj.trace(manager.record)()
    with pytest.raises(tj.TraceError, match="a traced call that has ended"):
        manager.backward(x)
    with manager, pytest.raises(tj.TraceError, match="the size of a carried value changes"):
        manager.backward(F.while_loop(lambda s: s.sum() < 9, lambda s: F.concat([s, s]), x))
    assert x.grad is None
    assert not tj._core.is_recording()


def test_a_dropped_manager_ends_its_recording():
    GradManager().record()
    assert not tj._core.is_recording()


def test_threads_record_apart():
    found, meet = {}, threading.Barrier(2, timeout=60)

    def work(scale):
        x = parameter(1)
        with GradManager().attach(x) as manager:
            y = x * scale
            meet.wait()
            manager.backward(y)
        found[scale] = x.grad.item()

    threads = [threading.Thread(target=work, args=(scale,)) for scale in (2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == {2: 2, 3: 3}


def test_no_gradient_passes_through_the_host():
    x, w = parameter(1), parameter(2)
    with (
        GradManager().attach([x, w]) as manager,
        pytest.raises(tj.TraceError, match=r"test_autodiff\.py.*value is read"),
    ):
        manager.backward(tj.Tensor((x * 2).numpy()) * w)
    for through_host in (scipy.special.gamma, lambda x: float(x[0]) * x, lambda x: np.linalg.eigvalsh(np.diag(x))):
        with pytest.raises(tj.TraceError, match="no gradient can pass through"):
            tj.grad(lambda x, f=through_host: (f(x) + x).sum())(np.ones(2))


def test_printing_and_branching_are_no_obstacle(capsys):
    def loss(x):
        y = x * x
        print(y, f"{y[0]:.1f}", tj.Tensor(y))
        return y.sum() if y[0] > 2 else -y.sum()

    assert [tj.grad(loss)(np.array([start])).item() for start in (1.0, 3.0)] == [-2, 6]
    assert "9.0" in capsys.readouterr().out


class Cube(Function):
    """On the host, and with a second result."""

    def forward(self, x, ignored):
        self.x = x.numpy()
        return tj.Tensor(self.x**3), tj.Tensor(self.x * 2)

    def backward(self, of_cube, of_double):
        return tj.Tensor(3 * self.x**2 * of_cube.numpy() + 2 * of_double.numpy()), None


def test_a_function_may_work_on_the_host():
    def loss(x):
        cube, _ = Cube()(F.sin(x), x)
        return (Cube()(cube, x)[1] * x).sum()

    x = np.array([0.3, 1.1], np.float32)
    assert_allclose(tj.grad(loss)(tj.Tensor(x)).numpy(), 2 * np.sin(x) ** 3 + 6 * x * np.sin(x) ** 2 * np.cos(x), 1e-5)
    with pytest.raises(TypeError, match=r"Cube\.forward must take Tensors, not int"):
        Cube()(tj.Tensor(x), 1)


def test_a_function_fuses_and_serves_in_a_loop():
    class Rounded(Function):
        def forward(self, x):
            return F.round(x)

        def backward(self, grad):
            return grad

    slope = tj.grad(lambda x: (Rounded()(x) ** 2).sum())
    assert slope(tj.Tensor([1.2, 2.7])).tolist() == [2, 6]
    assert slope.stats.kernels == 1
    looped = tj.grad(lambda x: F.scan(lambda s, _: (Rounded()(s * 2), None), x, length=3)[0])
    assert looped(tj.Tensor(0.3)).item() == 8


@pytest.mark.parametrize("interpret", [False, True])
def test_subgraphs(interpret):
    @subgraph_fn("Flagged", "float32", None, 1, interpret=interpret)
    def flagged(inputs, f, c):
        return (f("*", inputs[0], c(2)), f("exp", inputs[0])), (True, False)

    @subgraph_fn("Own", "float32", None, 1, custom_grad=True, interpret=interpret)
    def own(inputs, f, c):
        (grad,) = yield (f("exp", inputs[0]),)
        yield (f("*", grad, inputs[0]),)

    assert tj.grad(lambda x: sum(flagged(x)) + own(x)[0])(tj.Tensor(5.0)).item() == 7


def test_grad_keeps_the_kinds_and_structure_of_its_arguments():
    def loss(weights, x, *, power):
        return (weights["a"][0] * x**power).sum() * weights["b"], {"x": x * 2}

    weights = {"a": [np.array([1, 2], np.float32), np.ones((2, 1))], "b": 3.0}
    both = tj.value_and_grad(loss, (0, 1), has_aux=True)
    for _ in range(4):
        (value, aux), (grads, of_x) = both(weights, np.array([2.0, 3.0]), power=2)
        assert (value, grads["b"], type(grads["b"])) == (66, 22, np.float64)
        assert_array_equal(grads["a"][0], np.array([12, 27], np.float32), strict=True)
        assert_array_equal(grads["a"][1], np.zeros((2, 1)), strict=True)
        assert (of_x.tolist(), aux["x"].tolist()) == ([12, 36], [4, 6])
    assert is_skipped(both)


def test_grad_sees_a_changed_global_and_leaves_its_argument_alone():
    state = {"scale": 2}

    def loss(x):
        x *= state["scale"]
        return x.sum()

    slope, x = tj.grad(loss), np.ones(2)
    for scale in (2, 2, 2, 2, 5):
        state["scale"] = scale
        assert slope(x).tolist() == [scale, scale]
    assert x.tolist() == [1, 1]


def test_grad_is_always_traced(monkeypatch):
    monkeypatch.setenv("TRACEJIT_DISABLE", "1")
    with np.errstate(all="raise"):
        assert tj.grad(tj.grad(lambda x: x**3))(np.float64(2)) == 12
        assert tj.grad(np.sum)(np.ones(1)).tolist() == [1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tj.grad(np.sum)(np.arange(3)), TypeError, "only floats have gradients, not int64"),
        (lambda: tj.grad(np.sin)(np.ones(3)), tj.ShapeError, r"one number, not an array of shape \(3,\)"),
        (lambda: tj.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: tj.grad(np.sum, has_aux=True)(np.ones(1)), TypeError, "must give a pair"),
        (lambda: tj.grad(np.sum, 1)(np.ones(1)), TypeError, "argnums"),
    ],
)
def test_misuse_of_grad_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_training_loop_inside_one_graph():
    @tj.trace(symbolic=True)
    def descend(w):
        return F.scan(lambda w, _: (w - 0.25 * tj.grad(lambda v: ((v - 8) ** 2).sum())(w), None), w, length=3)[0]

    assert descend(tj.Tensor([0.0])).tolist() == [7]


def test_dropout_passes_gradients_where_it_passed_values():
    x = tj.Parameter(np.ones(100, np.float32))
    with GradManager().attach(x) as manager:
        y = F.dropout(x, 0.5)
        kept = y.numpy()
        manager.backward(y)
    assert_array_equal(x.grad.numpy(), kept)


def test_half_precision_weights_get_float32_gradients():
    x = normal(4, 8)
    slope = tj.grad(lambda w: (F.matmul(x.astype("f2"), w.astype("f2")).astype("f4") * 2).sum())
    found = slope(tj.Tensor(normal(8, 3))).numpy()
    assert found.dtype == np.float32
    assert_allclose(found, np.tile(2 * x.sum(0)[:, None], 3), atol=1e-2)


def test_a_gradient_is_on_the_device_of_its_tensor():
    on_host, on_gpu = parameter(2), tj.Parameter([3.0], device="gpu0")
    with GradManager().attach([on_host, on_gpu]) as manager:
        manager.backward(on_host * on_host * on_gpu + on_gpu.to("cpu0"))
    assert (on_host.grad.item(), on_host.grad.device) == (12, on_host.device)
    assert (on_gpu.grad.item(), on_gpu.grad.device) == (5, on_gpu.device)


def test_a_gradient_can_be_dumped(tmp_path):
    slope = tj.grad(lambda x: (np.sin(x) * x).sum(), capture_as_const=True, dynamic_axes={"x": {0: "n"}})
    slope(np.ones(3))
    slope.dump(tmp_path / "slope.tj")
    x = normal(5, dtype="f8")
    assert_allclose(tj.load(tmp_path / "slope.tj")(x), np.sin(x) + x * np.cos(x))


@pytest.mark.parametrize("rows", [4, 100_000])
def test_small_updates_of_one_row_are_summed_before_they_are_added(run, rows):
    table = tj.Parameter(np.ones((rows, 1), np.float32))
    manager = GradManager().attach(table)

    def step():
        with manager:
            manager.backward(table[F.zeros(4096, dtype="int32")].mean())
        table[...] -= 2**-16 * table.grad

    run(step)
    assert table.numpy()[:2, 0].tolist() == [1 - 2**-16, 1]


def test_a_failed_step_leaves_the_gradients_as_they_were():
    w = parameter(2, 3)
    manager = GradManager().attach(w)

    def step(index):
        with manager:
            manager.backward(w[tj.Tensor([index])] ** 2)

    for expected in [4, 0], [8, 0]:
        with pytest.raises(IndexError):
            step(7)
        step(0)
        assert w.grad.tolist() == expected


def test_no_gradient_passes_through_another_thread():
    with ThreadPoolExecutor(1) as pool:
        for x in np.ones(1), F.ones(1):
            with pytest.raises(tj.TraceError, match="another thread"):
                tj.grad(lambda x: pool.submit(lambda: (x * 2).sum()).result())(x)
        w = parameter(2)
        with GradManager().attach(w) as manager, pytest.raises(tj.TraceError, match="another thread"):
            manager.backward(pool.submit(lambda: w * w).result())
