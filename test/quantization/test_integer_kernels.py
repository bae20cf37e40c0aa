"""What `quantize` records must be what the compiler looks for."""

import io
import re

import numpy as np
import pytest
from quantized_models import Perceptron, Residual, normal, on_cpu, products_of

import tracejit as tj
import tracejit.functional as F
from tracejit.quantization import quantize

pytestmark = on_cpu

LOUD = np.where(np.arange(64) == 5, 50, 1).astype(np.float32)


def results_of_kernels(model):
    return re.findall(r"fusion \d+: (.*)", model.explain().partition("\non each call:")[2])


@pytest.mark.parametrize("activations, data", [("static", "u8"), ("dynamic", "u8"), ("float", "f32")])
def test_every_matmul_reads_integers(activations, data):
    fast = quantize(Perceptron(), [normal(8, 64) * LOUD], activations=activations).model
    assert products_of(fast) == [(data, "i8")] * 2
    if activations == "static":
        assert results_of_kernels(fast) == ["u8[8, 64]", "u8[8, 48]", "f32[8, 20]"]


def test_7_bit_weights_are_known_to_be_small():
    for model, batch in (Perceptron(), normal(8, 64)), (Residual(), normal(2, 3, 9, 9)):
        fast, report = quantize(model, [batch], bits=7)
        assert report.cosine > 0.999
        assert fast.ir().count("packed small") == len(report.layers)


def test_a_residual_stream_is_stored_in_8_bits():
    def floats_stored(**options):
        fast = quantize(Residual(), [normal(2, 3, 9, 9)], **options).model
        assert products_of(fast) == [("u8", "i8")] * 2
        return sum(each.count("f32[2, 9, 9, 16]") + each.count("i32[") for each in results_of_kernels(fast))

    assert floats_stored() < floats_stored(float_residuals=True)


def test_convolutions_with_one_input_round_it_once():
    stem, left, right = normal(16, 3, 1, 1), normal(8, 16, 1, 1), normal(24, 16, 1, 1)

    def net(image):
        x = F.relu(F.conv2d(image, stem))
        return F.conv2d(x, left), F.conv2d(x, right, stride=2)

    fast = quantize(net, [normal(1, 3, 8, 8)]).model
    assert products_of(fast) == [("u8", "i8")] * 3
    assert fast.explain().partition("\non each call:")[2].count("round_even") == 2


@pytest.mark.parametrize("activations", ["static", "dynamic"])
def test_smoothed_matmuls_with_one_input_round_it_once(activations):
    weights = [normal(64, width) / LOUD[:, None] for width in (16, 32, 48)]
    fast, report = quantize(lambda x: [x @ w for w in weights], [normal(8, 64) * LOUD], activations=activations)
    assert all(layer.smoothing for layer in report.layers)
    assert sum(each.count("u8[8, 64]") for each in results_of_kernels(fast)) == 1


def test_centering_adds_no_kernel_and_keeps_no_floats():
    weights, batch = [tj.Tensor(normal(512, width)) for width in (128, 256)], normal(256, 512)

    def quantized(x):
        fast, report = quantize(lambda x: [x @ w for w in weights], [x], activations="static")
        return (
            [bool(each.center) for each in report.layers],
            results_of_kernels(fast),
            fast.dump(io.BytesIO()).tot_bytes,
        )

    plain, centered = quantized(batch), quantized(batch + 10 * normal(512, seed=1))
    assert plain[0] == [False, False] and centered[0] == [True, True]
    assert centered[1] == plain[1] and centered[2] < 1.1 * plain[2]


@pytest.mark.parametrize(
    "options, bytes_per_weight", [({}, 1), ({"activations": "float", "bits": 4, "group_size": 128}, 0.5)]
)
def test_a_file_holds_only_the_integers(options, bytes_per_weight):
    weight = tj.Tensor(normal(1024, 1024))
    size = quantize(lambda x: x @ weight, [normal(1, 1024)], **options).model.dump(io.BytesIO()).tot_bytes
    assert 1 < size / (bytes_per_weight * weight.size) < 1.2
