"""The recurrent layers, against loops in NumPy."""

import io

import numpy as np
import pytest
from oracle import assert_same, is_skipped, normal
from scipy.special import expit

import tracejit as tj
import tracejit.module as M

INPUTS, HIDDEN = 3, 4


@pytest.fixture(autouse=True)
def seeded():
    tj.random.seed(0)


def step(kind, x, state, weight_ih, weight_hh, *biases):
    gates = x @ weight_ih.T + state[0] @ weight_hh.T + sum(biases)
    if kind != "lstm":
        return (np.tanh(gates) if kind == "tanh" else np.maximum(gates, 0),)
    admit, keep, candidate, show = np.split(gates, 4, 1)
    memory = expit(keep) * state[1] + expit(admit) * np.tanh(candidate)
    return expit(show) * np.tanh(memory), memory


def in_numpy(layer, kind, x, first=None):
    flat = iter(layer.state_dict()["_flatten_weights"].ravel())
    x = x.swapaxes(0, 1) if layer.batch_first else x
    gates, lasts = HIDDEN * (4 if kind == "lstm" else 1), []
    for _ in range(layer.num_layers):
        outputs = np.zeros((*x.shape[:2], 1 + layer.bidirectional, HIDDEN), np.float32)
        for direction in range(1 + layer.bidirectional):
            shapes = [(gates, x.shape[2]), (gates, HIDDEN), *[(gates,)] * 2 * layer.bias]
            weights = [np.fromiter(flat, np.float32, np.prod(shape)).reshape(shape) for shape in shapes]
            zeros = [np.zeros((x.shape[1], HIDDEN), np.float32)] * (2 if kind == "lstm" else 1)
            state = [part[len(lasts)] for part in first] if first else zeros
            for t in range(len(x))[:: -1 if direction else 1]:
                state = step(kind, x[t], state, *weights)
                outputs[t, :, direction] = state[0]
            lasts.append(state)
        x = outputs.reshape(*x.shape[:2], outputs.shape[2] * HIDDEN)
    last = tuple(np.stack(parts) for parts in zip(*lasts, strict=True))
    return x.swapaxes(0, 1) if layer.batch_first else x, last if kind == "lstm" else last[0]


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind", ["relu", "lstm"])
def test_cells(kind, bias):
    cell = M.LSTMCell(INPUTS, HIDDEN, bias) if kind == "lstm" else M.RNNCell(INPUTS, HIDDEN, bias, kind)
    weights = [getattr(cell, name).numpy() for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    assert (len(list(cell.parameters())), weights[2].any()) == ((4, True) if bias else (2, False))
    state, expected = None, np.zeros((2, 5, HIDDEN), np.float32)
    for x in normal(2, 5, INPUTS):
        state, expected = cell(tj.Tensor(x), state), step(kind, x, expected, *weights)
        assert_same(state, expected if kind == "lstm" else expected[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("tanh", {"bias": False, "batch_first": True}),
        ("relu", {"num_layers": 2, "dropout": 0.5}),
        ("lstm", {"num_layers": 2, "bidirectional": True}),
    ],
)
def test_layers(kind, options):
    layer = M.LSTM(INPUTS, HIDDEN, **options) if kind == "lstm" else M.RNN(INPUTS, HIDDEN, nonlinearity=kind, **options)
    layer.eval()
    x = normal(5, 5, INPUTS)
    assert_same(layer(tj.Tensor(x)), in_numpy(layer, kind, x))
    first = list(normal(2 if kind == "lstm" else 1, layer.num_layers * layer.num_directions, 5, HIDDEN))
    given = [*map(tj.Tensor, first)]
    traced = tj.trace(layer, symbolic=True)
    for _ in range(3):
        assert_same(traced(tj.Tensor(x), given if kind == "lstm" else given[0]), in_numpy(layer, kind, x, first))
    assert is_skipped(traced)


def test_dropout_comes_between_layers_in_training():
    x = tj.Tensor(normal(5, 2, INPUTS))
    for count in (1, 2):
        layer = M.RNN(INPUTS, HIDDEN, count, dropout=0.5)
        assert np.array_equal(layer(x)[0], layer(x)[0]) == (count == 1)


@pytest.mark.parametrize("is_half", [False, True])
def test_an_lstm_over_a_dynamic_length_is_one_file(is_half):
    layer, file = M.LSTM(INPUTS, HIDDEN, bidirectional=True), io.BytesIO()
    traced = tj.trace(lambda x: layer(x), record_only=True, dynamic_axes={"x": {0: "length", 1: "batch"}})
    traced(tj.Tensor(normal(5, 2, INPUTS)))
    traced.dump(file, enable_io16xc32=is_half)
    graph = tj.load(io.BytesIO(file.getvalue()))
    for x in (normal(37, 3, INPUTS), normal(1, 1, INPUTS), normal(0, 2, INPUTS)):
        output, state = in_numpy(layer, "lstm", x)
        for actual, expected in zip(graph(x), (output, *state), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-3 if is_half else 2e-6, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([normal(5, INPUTS)], "takes a batch of sequences"),
        ([normal(5, 2, INPUTS + 1)], "for 4 input features"),
        ([normal(5, 2, INPUTS), normal(1, 3, HIDDEN)], r"shape \(1, 2, 4\)"),
    ],
)
def test_bad_shapes_name_the_line(arguments, message):
    with pytest.raises(ValueError, match=rf"test_recurrent\.py:\d+: .*{message}"):
        M.RNN(INPUTS, HIDDEN)(*arguments)
