import numpy as np
import pytest

import tracejit as tj
from tracejit.quantization import QuantizedWeight, quantize_weight


@pytest.fixture
def weight():
    rng = np.random.default_rng(0)
    return (rng.standard_normal((96, 20)) * rng.uniform(0.01, 10, (3, 20)).repeat(32, 0)).astype(np.float32)


@pytest.mark.parametrize(("bits", "group_size"), [(8, None), (8, 32), (4, None), (4, 32)])
def test_each_value_is_within_half_a_step_of_its_group(weight, bits, group_size):
    weight[:, 3] = 0
    packed = quantize_weight(weight, bits, group_size)
    values, scales, rows = packed.values.numpy(), packed.scales.numpy(), group_size or 96
    assert (values.dtype, scales.dtype, scales.shape) == (np.int8, np.float32, (96 // rows, 20))
    assert (values.min(), values.max()) == {8: (-127, 127), 4: (-8, 7)}[bits]
    restored = values * scales.repeat(rows, 0)
    np.testing.assert_array_equal(packed.dequantize().numpy(), restored)
    step = np.abs(weight).reshape(-1, rows, 20).max(1).repeat(rows, 0) / (2 ** (bits - 1) - 1)
    assert np.all(np.abs(restored - weight) <= 0.5001 * step)
    x = np.random.default_rng(1).standard_normal((3, 96), np.float32)
    np.testing.assert_allclose(tj.trace(packed)(x).numpy(), x @ restored.astype(np.float64), rtol=1e-4, atol=1e-3)


def test_bad_arguments_are_named(weight):
    with pytest.raises(ValueError, match="bits must be one of 8, 7, 4"):
        quantize_weight(weight, 3)
    with pytest.raises(ValueError, match="multiple of 32"):
        quantize_weight(weight, 4, 48)
    with pytest.raises(ValueError, match="does not divide the 96 rows"):
        quantize_weight(weight, 4, 64)
    with pytest.raises(ValueError, match="needs a matrix"):
        quantize_weight(weight[0])
    with pytest.raises(TypeError, match="needs floats"):
        quantize_weight(weight.astype(np.int32))
    with pytest.raises(ValueError, match="do not suit"):
        QuantizedWeight(tj.Tensor(weight.astype(np.int8)), tj.Tensor(weight[:5]))


def test_a_trace_skips_its_body_and_sees_a_new_weight(weight):
    packed, x = quantize_weight(weight, 4, 32), tj.Tensor(np.ones((1, 96), np.float32))
    traced = tj.trace(lambda x: packed(x))
    before = [traced(x).numpy() for _ in range(4)][-1]
    assert "The body is skipped" in traced.explain()
    packed.scales = packed.scales * 2
    np.testing.assert_array_equal(traced(x).numpy(), 2 * before)
