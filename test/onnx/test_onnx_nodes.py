"""ONNX's node tests. docs/importing.md explains those that fail, and each explanation is tested here."""

import numpy as np
import pytest
from node_suite import arrays, cases, from_dumped_file, outcome, with_constant_inputs, with_dynamic_axes
from onnx_models import reference

import tracejit as tj


def _named(*beginnings):
    return [name for name in cases() if name.removeprefix("test_").startswith(beginnings)]


RANDOM = [name for name in _named("bernoulli", "training_dropout") if "zero_ratio" not in name]
UNREACHABLE = [name for name in _named("logsoftmax_small_log_probability") if "expanded" in name]
ROUNDING = _named("dft_inverse", "attention_4d_causal_fp16_expanded")
DISPUTED = _named("averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True")
REFUSED = _named("dequantizepacked")
PASSING = sorted(cases().keys() - {*RANDOM, *UNREACHABLE, *ROUNDING, *DISPUTED, *REFUSED})


def _run(name):
    ((inputs, outputs),) = cases()[name].data_sets
    return from_dumped_file(cases()[name].model, arrays(inputs)), arrays(inputs), arrays(outputs)


def test_97_percent_pass():
    assert len(PASSING) >= 0.97 * len(cases())


@pytest.mark.parametrize("name", PASSING)
def test_from_a_dumped_file(name):
    assert outcome(cases()[name]) == ("passes", "")


@pytest.mark.parametrize("name", PASSING[::6])
def test_with_constant_inputs(name):
    assert outcome(cases()[name], with_constant_inputs) == ("passes", "")


@pytest.mark.parametrize("name", PASSING[3::6])
def test_with_dynamic_axes(name):
    assert outcome(cases()[name], with_dynamic_axes) == ("passes", "")


@pytest.mark.parametrize("name", RANDOM)
def test_a_draw_is_one_that_the_op_allows(name):
    (result, *_), (x, *others), (expected, *_) = _run(name)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert np.all((result == 0) | np.isclose(result, x / (1 - others[0]) if others else 1))


@pytest.mark.parametrize("name", UNREACHABLE)
def test_an_expansion_that_loses_digits_agrees_with_onnx_own_evaluator(name):
    (result,), inputs, _ = _run(name)
    case = cases()[name]
    np.testing.assert_allclose(result, reference(case.model, *inputs), rtol=case.rtol, atol=case.atol, strict=True)


@pytest.mark.parametrize("name", ROUNDING)
def test_the_others_are_within_one_rounding_of_the_largest_value(name):
    (result,), _, (expected,) = _run(name)
    assert np.abs(result - expected).max() <= np.finfo(expected.dtype).eps * np.abs(expected).max()


@pytest.mark.parametrize("name", DISPUTED)
def test_what_ceil_mode_adds_does_not_count(name):
    """As in PyTorch and ONNX Runtime. The last window of each axis has four of its five taps in the input."""
    (result,), _, (expected,) = _run(name)
    share = np.float32([1] * 8 + [4 / 5])
    np.testing.assert_allclose(result * share * share[:, None] * share[:, None, None], expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    with pytest.raises(tj.onnx.UnsupportedError, match="the op DequantizePacked"):
        tj.onnx.load(cases()[name].model)
