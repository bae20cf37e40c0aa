"""`quantize`, against the same rounding in NumPy."""

import numpy as np
import pytest
from quantized_models import (
    Perceptron,
    Residual,
    assert_same_rounding,
    correlate,
    normal,
    on_grid,
    on_row_grids,
    per_channel,
    relative_error,
)

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import GradManager
from tracejit.quantization import calibrate, quantize

BATCHES = [normal(8, 64, seed=seed) for seed in range(3)]
X, W = normal(8, 64, seed=9), normal(64, 20)


@pytest.mark.parametrize("activations", ["static", "dynamic", "float"])
def test_a_perceptron_is_rounded_as_its_report_says(activations):
    net = Perceptron()
    fast, report = quantize(net, iter(BATCHES), activations=activations, method="max", smoothing=0)
    state = net.state_dict()
    seen, expected, exact = np.concatenate(BATCHES), X, X
    for name in ("hidden", "head"):
        layer, weight, bias = report[f"{name}.weight"], state[f"{name}.weight"], state[f"{name}.bias"]
        rounded = {"static": lambda x, r=layer.range: on_grid(x, *r), "dynamic": on_row_grids}.get(
            activations, np.array
        )
        if activations == "static":
            np.testing.assert_allclose(layer.range, (seen.min(), seen.max()), rtol=1e-5)
        error = relative_error(rounded(seen) @ per_channel(weight).T, seen @ weight.T)
        assert layer.error == pytest.approx(error, rel=0.01)
        seen, expected, exact = (
            np.maximum(product + bias, 0 if name == "hidden" else -np.inf)
            for product in (seen @ weight.T, rounded(expected) @ per_channel(weight).T, exact @ weight.T)
        )
    assert_same_rounding(fast(X).numpy(), expected)
    np.testing.assert_allclose(net(X).numpy(), exact, atol=1e-5)
    pairs = [(fast(x).numpy().ravel().astype(float), net(x).numpy().ravel().astype(float)) for x in BATCHES]
    assert report.cosine == pytest.approx(min(a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in pairs), abs=1e-7)


@pytest.mark.parametrize("float_residuals", [False, True])
def test_a_residual_reads_the_rounded_value_unless_told_not_to(float_residuals):
    net, image = Residual(), normal(2, 3, 9, 9)
    fast, report = quantize(net, [image], float_residuals=float_residuals, smoothing=0)
    state = net.state_dict()

    def conv(name, x):
        rounded = on_grid(x, *report[f"{name}.weight"].range)
        return correlate(rounded, per_channel(state[f"{name}.weight"])) + state[f"{name}.bias"], rounded

    x = np.maximum(conv("stem", image)[0], 0)
    inner, rounded = conv("inner", x)
    assert_same_rounding(fast(image).numpy(), inner + (x if float_residuals else rounded))


def test_the_method_chooses_the_range():
    for method in ("percentile", "entropy"):
        report = quantize(lambda x: x @ W, BATCHES, activations="static", method=method, percentile=95).report
        assert report["matmul#1"].range == calibrate(BATCHES, method, 95)


def test_smoothing_is_taken_where_one_channel_is_loud():
    loud = np.where(np.arange(64) == 5, 200, 1).astype(np.float32)
    weight, batches = W / loud[:, None], [x * loud for x in BATCHES]
    plain = quantize(lambda x: x @ weight, batches, smoothing=0).report.layers[0]
    fast, report = quantize(lambda x: x @ weight, batches, activations="static")
    (layer,), factors = report.layers, np.array(report.layers[0].smoothing, np.float32)
    assert factors.argmax() == 5 and layer.error < plain.error / 3
    expected = on_grid(X * loud * (1 / factors), *layer.range) @ per_channel(weight.T * factors).T
    assert_same_rounding(fast(X * loud), expected)


def test_mse_counts_the_errors_of_smoothed_channels_at_their_own_size():
    x = normal(4096, 64)
    x[::256, 5] = np.linspace(100, 400, 16)
    (layer,) = quantize(lambda x: x @ W, [x], activations="static").report.layers
    factors = np.array(layer.smoothing, np.float32)
    low, high = (x / factors).min(), (x / factors).max()

    def error(bound):
        return np.mean((on_grid(x / factors, low, bound) * factors - x) ** 2)

    assert error(layer.range[1]) < 1.05 * min(map(error, np.linspace(high / 2, high, 40)))


@pytest.mark.parametrize("activations", ["static", "dynamic"])
def test_channels_far_from_zero_are_centered(activations):
    offsets = 10 * normal(64, seed=5)
    many = normal(256, 64) + offsets
    (few,) = quantize(lambda x: x @ W, [many[:255]], activations=activations).report.layers
    fast, report = quantize(lambda x: x @ W, [many[:100], many[100:]], activations=activations, method="max")
    (layer,), center = report.layers, np.array(report.layers[0].center, np.float32)
    assert not few.center and layer.error < few.error / 4 and "centered" in str(report)
    np.testing.assert_allclose(center, many.mean(0), rtol=1e-3)
    x = X + offsets - center
    if layer.range:
        np.testing.assert_allclose(layer.range, ((many - center).min(), (many - center).max()), rtol=1e-5)
    rounded = on_grid(x, *layer.range) if layer.range else on_row_grids(x)
    assert_same_rounding(fast(X + offsets) - center @ W, rounded @ per_channel(W.T).T)


def test_centering_is_left_where_it_gains_little_or_padding_would_show_it():
    assert not quantize(lambda x: x @ W, [normal(256, 64)]).report.layers[0].center
    kernels = normal(8, 3, 3, 3)
    assert not quantize(lambda x: F.conv2d(x, kernels, padding=1), [normal(1, 3, 20, 20) + 9]).report.layers[0].center


def test_a_grouped_convolution_is_smoothed_and_a_depthwise_one_left():
    loud = np.array([1, 1, 1, 1, 1, 90], np.float32)[:, None, None]
    image, grouped, depthwise = normal(2, 6, 7, 7) * loud, normal(2, 4, 3, 3, 3), normal(8, 1, 1, 3, 3)
    grouped[1, :, 2] /= 90

    def net(x):
        return F.conv2d(F.conv2d(x, grouped, padding=1, groups=2), depthwise, groups=8)

    fast, report = quantize(net, [image])
    assert len(report["conv#1"].smoothing) == 6 and report["conv#2"].stays_float == "it is depthwise"
    factors = np.array(report["conv#1"].smoothing, np.float32)[:, None, None]
    halves = np.split(on_grid(image * (1 / factors), *report["conv#1"].range), 2, 1)
    kernels = map(per_channel, grouped * factors.reshape(2, 1, 3, 1, 1))
    first = np.concatenate(list(map(correlate, halves, kernels)), 1).astype(np.float32)
    assert_same_rounding(fast(image).numpy(), F.conv2d(first, depthwise, groups=8).numpy())


def test_dynamic_scales_are_taken_where_rows_differ():
    sizes = np.float32([[100], *[[1]] * 7])
    weight = np.concatenate([W[:1] * 0, W[1:]])
    spiky = [np.concatenate([x[:, :1] * sizes, x[:, 1:]], 1) for x in BATCHES]
    assert quantize(lambda x: x @ weight, spiky, smoothing=0).report.layers[0].activations == "dynamic"
    even = [np.clip(x, -1, 1) for x in BATCHES]
    assert quantize(lambda x: x @ weight, even, smoothing=0).report.layers[0].activations == "static"


def test_chosen_and_lossy_layers_stay_in_float():
    net = Perceptron()
    fast, report = quantize(net, BATCHES, skip="hid*", max_error=1e-4)
    assert [layer.stays_float for layer in report.layers] == ["it is skipped", "its error is above max_error"]
    np.testing.assert_allclose(fast(X).numpy(), net(X).numpy(), atol=1e-5)
    assert "0 of 2 layers are quantized" in str(report)
    errors = sorted(layer.error for layer in quantize(net, BATCHES, activations="dynamic", smoothing=0).report.layers)
    report = quantize(net, BATCHES, activations="dynamic", smoothing=0, max_error=np.mean(errors)).report
    assert [layer.error for layer in report.layers if not layer.stays_float] == errors[:1]


def test_weights_alone_in_groups_of_four_bits():
    net = Perceptron()
    fast, report = quantize(net, BATCHES, activations="float", bits=4, group_size=32)
    assert report["head.weight"].stays_float == "group_size does not divide its rows"
    assert "int4 in groups of 32" in str(report)
    packed = tj.quantization.quantize_weight(net.hidden.weight.T, 4, 32)
    weight = packed.values.numpy() * packed.scales.numpy().repeat(32, 0)
    assert_same_rounding(fast(X).numpy(), net.head(np.maximum(X @ weight + net.hidden.bias.numpy(), 0)).numpy())


@pytest.mark.parametrize(
    "product",
    [
        lambda x: x @ W,
        lambda x: np.dot(x, W),
        lambda x: np.einsum("bk,kn->bn", x, W),
        lambda x: (W.T @ x.T).T,
        lambda x: (x.reshape(2, 4, 64) @ W).reshape(8, 20),
    ],
)
def test_numpy_products_stay_numpy(product):
    result = quantize(product, BATCHES, activations="dynamic").model(X)
    assert (type(result), result.dtype) == (np.ndarray, np.float32)
    assert_same_rounding(result, on_row_grids(X) @ per_channel(W.T).T)


def test_only_products_of_data_with_a_weight_are_layers():
    left, right = tj.Tensor(normal(64, 4)), tj.Tensor(normal(4, 20))

    def net(x, *, other):
        y = x @ (left @ right)
        return {"scores": y @ y.T, "given": x @ other, "doubles": x.astype("float64") @ left.astype("float64")}

    report = quantize(net, [{"x": tj.Tensor(X), "other": tj.Tensor(W)}]).report
    assert [layer.shape for layer in report.layers] == [(64, 20)]


def test_a_file_keeps_the_dynamic_axes(tmp_path):
    traced = tj.trace(Perceptron(), dynamic_axes={"x": {0: "batch"}})
    fast = quantize(traced, [(X,), (X[:3],)]).model
    fast.dump(tmp_path / "net.tj")
    np.testing.assert_allclose(tj.load(tmp_path / "net.tj")(X[:5]), fast(X[:5]).numpy(), atol=1e-5)
    assert fast.stats.compiles == 1


def test_the_body_is_skipped_and_changes_are_seen():
    weight, settings = tj.Tensor(W), {"gain": 1.0}
    fast = quantize(lambda x: (x @ weight) * settings["gain"], BATCHES).model
    before = [fast(X).numpy() for _ in range(3)][-1]
    assert "The body is skipped" in fast.explain(), fast.explain()
    settings["gain"] = 2.0
    np.testing.assert_array_equal(fast(X).numpy(), 2 * before)
    weight *= 4
    np.testing.assert_array_equal(fast(X).numpy(), 8 * before)


def test_inside_another_trace_only_its_own_layers_are_rounded(tmp_path):
    quantize(Perceptron(), BATCHES, cache=tmp_path / "cache.json")
    fast, after = quantize(Perceptron(), cache=tmp_path / "cache.json").model, normal(20, 5)

    class Outer(M.Module):
        def forward(self, x):
            return fast(x) @ after

    results = [tj.trace(Outer(name="outer"), capture_as_const=const)(X).numpy() for const in (False, True)]
    np.testing.assert_allclose(results, [fast(X).numpy() @ after] * 2, atol=1e-4)


SQUARE = normal(64, 64) / 6


def _while(step, x):
    return F.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, step(x)), (0, x))[1]


def _scan_that_is_recorded_twice(step, x):
    rounds = F.zeros(())

    def body(x, _):
        rounds[...] += 1
        return step(x), None

    return F.scan(body, x, length=3)[0]


@pytest.mark.parametrize("repeat", [_while, _scan_that_is_recorded_twice])
def test_all_rounds_of_a_loop_are_calibrated_and_a_split_is_no_obstacle(repeat):
    def net(x):
        x = repeat(lambda x: x @ SQUARE, tj.Tensor(x))
        return x @ W if x.max().item() > 0 else x

    fast, report = quantize(net, BATCHES, activations="static", method="max", smoothing=0)
    assert [layer.name for layer in report.layers] == ["matmul#1", "matmul#2"]
    inner, last = report.layers
    inputs = np.concatenate([x @ np.linalg.matrix_power(SQUARE, power) for x in BATCHES for power in range(3)])
    np.testing.assert_allclose(inner.range, (inputs.min(), inputs.max()), rtol=1e-5)
    rounded = on_grid(inputs, *inner.range) @ per_channel(SQUARE.T).T
    np.testing.assert_allclose(inner.error, relative_error(rounded, inputs @ SQUARE), rtol=1e-2)
    x = X
    for _ in range(3):
        x = on_grid(x, *inner.range) @ per_channel(SQUARE.T).T
    assert_same_rounding(fast(X).numpy(), on_grid(x, *last.range) @ per_channel(W.T).T)


def test_only_the_arm_that_ran_is_calibrated():
    def net(x):
        return F.cond(F.max(x) < 100, lambda: F.matmul(x, W), lambda: F.matmul(x / 100, W))

    fast, report = quantize(net, BATCHES, smoothing=0)
    taken, other = report.layers
    assert taken.error > 0 and (other.activations, other.error) == ("dynamic", None)
    assert_same_rounding(fast(X * 100).numpy(), on_row_grids(X) @ per_channel(W.T).T)
    assert [each.stays_float for each in quantize(net, BATCHES, max_error=1).report.layers] == ["", "no batch ran it"]


def test_a_convolution_in_a_loop_is_quantized():
    block, images = Residual(), normal(2, 16, 5, 5)
    fast, report = quantize(lambda x: _while(lambda x: block.inner(x) / 2 + x, x), [images], method="max", smoothing=0)
    x, kernels = images, per_channel(block.inner.weight.numpy())
    for _ in range(3):
        x = (correlate(on_grid(x, *report.layers[0].range), kernels) + block.inner.bias.numpy()) / 2 + x
    assert_same_rounding(fast(images).numpy(), x)


def test_a_product_that_calibration_missed_warns():
    fast = quantize(lambda x, is_long: x @ W @ W.T if is_long else x @ W, [(X, False)]).model
    with pytest.warns(UserWarning, match=r"test_quantize.py:\d+: matmul#2 was not seen in calibration"):
        np.testing.assert_allclose(fast(X, True), fast(X, False) @ W.T, atol=1e-3)


def test_two_weights_of_one_name_are_not_taken_for_one_layer():
    first, second = M.Linear(X.shape[-1], 4), M.Linear(X.shape[-1], 4)
    with pytest.raises(ValueError, match="weight has one weight for one batch and a different one for another"):
        quantize(lambda x, is_first: first(x) if is_first else second(x), [(X, True), (X, False)])


def test_a_module_is_refitted_by_its_names_and_must_not_be_training(tmp_path):
    net = M.Sequential(M.Linear(X.shape[-1], 4), M.BatchNorm1d(4))
    with pytest.raises(ValueError, match="call eval"):
        quantize(net, BATCHES)
    net.eval()
    fast = quantize(net, BATCHES).model
    fast(X)
    fast.dump(tmp_path / "net.tj", refittable=True)
    assert tj.load(tmp_path / "net.tj").weights[0].name == "0.weight"


def test_gradients_pass_straight_through():
    weight, x, seed = tj.Parameter(W), tj.Tensor(X * 1.5), normal(8, 20)
    fast, report = quantize(lambda x: x @ weight, BATCHES, activations="static", smoothing=0)
    with GradManager().attach([weight, x]) as manager:
        manager.backward(fast(x), seed)
    rounded = on_grid(X * 1.5, *report.layers[0].range)
    is_inside = np.abs(rounded - X * 1.5) <= np.ptp(report.layers[0].range) / 510 + 1e-6
    assert not is_inside.all()
    np.testing.assert_allclose(weight.grad.numpy(), rounded.T @ seed, atol=1e-4)
    np.testing.assert_allclose(x.grad.numpy(), seed @ per_channel(W.T) * is_inside, atol=1e-4)


@pytest.mark.parametrize(
    "arguments, options, error, message",
    [
        ([], {}, TypeError, "needs batches"),
        ([[]], {}, ValueError, "at least one batch"),
        ([X], {}, TypeError, "put a single one in a list"),
        ([[X * np.inf]], {}, ValueError, r"test_quantize.py:\d+: the input of matmul#1 is infinite or NaN"),
        ([[X.astype(np.float64)]], {}, ValueError, "nothing to quantize"),
        ([[X[:, :9]]], {}, ValueError, "inner sizes differ|mismatch"),
        ([BATCHES], {"skip": ["head"]}, ValueError, "skip names 'head', but the layers are matmul#1"),
        ([BATCHES], {"group_size": 32}, ValueError, 'needs activations="float"'),
        ([BATCHES], {"activations": "int8"}, ValueError, "activations must be one of"),
        ([BATCHES], {"smoothing": 2}, ValueError, "smoothing must be from 0 to 1"),
        ([BATCHES], {"max_error": -1}, ValueError, "max_error must be"),
        ([], {"cache": "cache.json", "bits": 4}, TypeError, "other settings need batches"),
    ],
)
def test_bad_arguments_are_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        quantize(lambda x: x @ W, *arguments, **options)
