"""Attention, written in the ways that models write it, against NumPy in float64."""

import gpu
import numpy as np
import pytest
from oracle import normal

import tracejit as tj
import tracejit.functional as F


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def scores_of(q, k):
    return q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5


def distances(q, k):
    return np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])


def plain(q, k, v):
    return softmax(scores_of(q, k)) @ v


def causal(q, k, v):
    return softmax(np.where(distances(q, k) >= 0, scores_of(q, k), -np.inf)) @ v


def sliding_with_global_tokens(q, k, v):
    seen = (np.abs(distances(q, k)) <= 4) | (np.arange(k.shape[-2]) < 2) | (np.arange(q.shape[-2])[:, None] < 2)
    return softmax(np.where(seen, scores_of(q, k), -1e9)) @ v


def biased_and_capped(q, k, v):
    return softmax(np.tanh(scores_of(q, k) / 3) * 3 + k[:1, :, None, :, 0]) @ v


def grouped_heads(q, k, v):
    k, v = (np.broadcast_to(x[:, ::2, None], (len(x), 2, 2, *x.shape[2:])).reshape(x.shape) for x in (k, v))
    return plain(q, k, v)


def scaled_before_in_three_axes(q, k, v):
    shape = q.shape
    q, k, v = (x.reshape(-1, *x.shape[2:]) for x in (q, k, v))
    weights = softmax(((q * 0.6) @ (k.swapaxes(1, 2) * 0.4)).reshape(*shape[:3], -1))
    return (weights.reshape(*q.shape[:2], -1) @ v).reshape(*shape[:3], -1).swapaxes(1, 2) + 1


def operands(queries=29, keys=43, depth=16, width=24, dtype=np.float32):
    shapes = (queries, depth), (keys, depth), (keys, width)
    return [normal(2, 4, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def check(traced, function, arrays, tolerance=1e-5):
    expected = function(*(array.astype(np.float64) for array in arrays))
    np.testing.assert_allclose(np.asarray(traced(*arrays)), expected, rtol=tolerance, atol=tolerance)


def assert_fused(traced, kernels=1):
    assert "tj.attend" in traced.ir()
    assert traced.stats.kernels == kernels


@pytest.mark.parametrize("function", [plain, causal, biased_and_capped, grouped_heads, scaled_before_in_three_axes])
def test_is_one_kernel(function):
    traced = tj.trace(function, symbolic=True)
    check(traced, function, operands())
    assert_fused(traced)


@pytest.mark.parametrize(("length", "kernels"), [(40, 2), (260, 1)])
def test_a_dear_mask_is_stored_only_if_small(length, kernels):
    traced = tj.trace(sliding_with_global_tokens, symbolic=True)
    check(traced, sliding_with_global_tokens, [x[:1, :2] for x in operands(length, length, 4, 4)])
    assert_fused(traced, kernels)


@pytest.mark.parametrize(("sizes", "dtype"), [((16,) * 4, "f4"), ((5, 530, 3, 70), "f4"), ((50, 2, 7, 2), "f8")])
def test_shapes(sizes, dtype):
    traced = tj.trace(causal, symbolic=True)
    check(traced, causal, operands(*sizes, dtype), 1e-5 if dtype == "f4" else 1e-13)
    assert_fused(traced)


def test_half_precision():
    traced = tj.trace(lambda q, k, v: F.softmax(F.matmul(q, k, transpose_b=True) / 4, -1) @ v)
    check(traced, plain, operands(dtype=np.float16), 3e-3)
    assert_fused(traced)


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (plain, (16, 64, 64, 64)),
        (causal, (130, 70, 24, 7)),
        (biased_and_capped, (9, 67, 80, 72)),
        (plain, (5, 3, 136, 8)),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)])
def test_shapes_in_16_bits(function, sizes, dtype, tolerance):
    tensors = [tj.Tensor(x[:1, :2], dtype) for x in operands(*sizes)]

    def attention(q, k, v):
        scores = F.matmul(q, k, transpose_b=True) / sizes[2] ** 0.5
        if function is causal:
            scores = F.where(F.arange(sizes[0])[:, None] >= F.arange(sizes[1]), scores, -np.inf)
        if function is biased_and_capped:
            scores = F.tanh(scores / 3) * 3 + k[:, :, None, :, 0]
        return F.softmax(scores, -1) @ v

    traced, expected = tj.trace(attention), function(*(each.numpy().astype(np.float64) for each in tensors))
    np.testing.assert_allclose(traced(*tensors).numpy().astype(np.float64), expected, rtol=tolerance, atol=tolerance)
    assert_fused(traced)
    assert not gpu.IS_TARGET or ("ex2.approx" in traced.ir("ptx")) == (sizes[2] <= 128)


def test_rows_without_a_finite_logit_in_16_bits():
    bias = np.zeros((29, 70), np.float16)
    bias[0], bias[1, 5], bias[2, 69], bias[3, :66] = -np.inf, np.inf, np.nan, -np.inf
    traced = tj.trace(lambda q, k, v, bias: F.softmax(F.matmul(q, k, transpose_b=True) / 4 + bias, -1) @ v)
    with np.errstate(invalid="ignore"):
        arrays = [*operands(29, 70, dtype=np.float16), bias]
        check(traced, lambda q, k, v, bias: softmax(scores_of(q, k) + bias) @ v, arrays, 4e-3)
    assert_fused(traced)


def test_memory_is_linear_in_a_symbolic_length():
    axes = {"q": {2: "queries"}, "k": {2: "keys"}, "v": {2: "keys"}}
    traced = tj.trace(sliding_with_global_tokens, symbolic=True, dynamic_axes=axes)
    for queries, keys in [(30, 40), (2, 3), (49, 300)]:
        check(traced, sliding_with_global_tokens, operands(queries, keys))
    assert traced.stats.compiles == 1
    assert_fused(traced)
    assert traced.stats.arena_bytes == 0


@pytest.mark.parametrize("drops_nan", [False, True])
def test_rows_without_a_finite_logit(drops_nan):
    def attention(q, k, v, bias):
        weights = softmax(scores_of(q, k) + bias)
        return (np.where(weights != weights, 0, weights) if drops_nan else weights) @ v

    bias = np.zeros((29, 43), np.float32)
    bias[0], bias[1, 5], bias[2, 42], bias[3, :40] = -np.inf, np.inf, np.nan, -np.inf
    traced = tj.trace(attention, symbolic=True)
    with np.errstate(invalid="ignore"):
        check(traced, attention, [*operands(), bias])
    assert_fused(traced)


def test_scores_that_are_needed_elsewhere_are_stored():
    def both(q, k, v):
        scores = scores_of(q, k)
        return (softmax(scores) @ v).sum() + scores

    check(tj.trace(both, symbolic=True), both, operands(), 1e-4)


def test_weights_that_are_returned_are_not_fused():
    def both(q, k, v):
        weights = softmax(scores_of(q, k))
        return np.concatenate([weights, weights @ v], -1)

    traced = tj.trace(both, symbolic=True)
    check(traced, both, operands())
    assert "tj.attend" not in traced.ir()


def test_projections_merge():
    weights, biases = normal(3, 32, 32) / 6, (normal(32), None, normal(32, seed=1))
    weights = [weight.copy() for weight in weights]

    def layer(x):
        projected = (x @ w if bias is None else x @ w + bias for w, bias in zip(weights, biases, strict=True))
        heads = (each.reshape(2, 11, 4, 8).swapaxes(1, 2) for each in projected)
        return plain(*heads).swapaxes(1, 2).reshape(2, 11, 32)

    traced = tj.trace(layer, symbolic=True, capture_as_const=True)
    check(traced, layer, [normal(2, 11, 32)])
    assert traced.ir().split("@main")[1].count("tj.matmul") == 2
    assert_fused(traced, 2)


def test_projections_merge_inside_a_loop():
    weights = [normal(32, 32, seed=seed) / 6 for seed in range(3)]

    def layer(x, softmax):
        q, k, v = (x @ w.T for w in weights)
        return softmax(q @ k.T) @ v

    def twice(x):
        return F.scan(lambda state, _: (layer(state, lambda s: F.softmax(s, 1)), ()), x, length=2)[0]

    x, traced = normal(11, 32), tj.trace(twice, capture_as_const=True)
    np.testing.assert_allclose(traced(x), layer(layer(x, softmax), softmax), atol=1e-4)
    assert traced.ir().split("tj.while")[1].count("tj.matmul") == 2


def test_heads_that_are_parts_of_one_large_product_stay_fused():
    def attention(x, w):
        q, k, v = (x @ w).reshape(64, 3, 12, 64).transpose(1, 2, 0, 3)
        return plain(q, k, v).transpose(1, 0, 2).reshape(64, 768)

    traced = tj.trace(attention, symbolic=True)
    check(traced, attention, [normal(64, 8) / 3, normal(8, 2304)])
    assert_fused(traced, kernels=2)


def hidden_by_select(q, k, v, seen, fill):
    return softmax(np.where(seen, scores_of(q, k), fill)) @ v


def hidden_by_sum(q, k, v, seen, fill):
    return softmax(scores_of(q, k) + np.where(seen, 0, fill).astype(q.dtype)) @ v


def hidden_with_low_scores(q, k, v, seen, fill):
    return softmax(np.where(seen, scores_of(q, k) / 64 - 10_000, fill)) @ v


def hidden_by_own_sign(q, k, v, seen, fill):
    scores = scores_of(q, k)
    return softmax(np.where(seen, np.where(scores > -1, scores, -1e4), fill)) @ v


def long_masks(queries, keys):
    apart = np.arange(queries)[:, None] * keys // queries - np.arange(keys)
    one_blind_query, one_far_key = apart >= 0, apart >= 0
    one_blind_query[30] = False
    one_far_key[1, -1] = True
    return [apart >= 0, apart <= 0, abs(apart) < 9, one_blind_query, one_far_key, apart < keys, apart > keys]


@pytest.mark.parametrize("function", [hidden_by_select, hidden_by_sum, hidden_with_low_scores, hidden_by_own_sign])
@pytest.mark.parametrize(("keys", "is_symbolic"), [(256, False), (333, False), (333, True)])
def test_leaving_out_hidden_keys_changes_no_result(function, keys, is_symbolic):
    traced = tj.trace(function, symbolic=True, symbolic_shape=is_symbolic)
    q, k, v = (x[:1, :2] for x in operands(70, keys, 8, 20, np.float64))
    spoilt_k, spoilt_v = k.copy(), v.copy()
    spoilt_k[0, 0, -1, 3], spoilt_v[0, 1, -2, 19], spoilt_v[0, 0, 0, 0] = np.nan, np.nan, np.nan
    for seen in long_masks(70, keys):
        for fill in (-np.inf, -10_000.0):
            for arrays in [(q, k, v, seen, np.array(fill)), (q, spoilt_k, spoilt_v, seen, np.array(fill))]:
                with np.errstate(invalid="ignore"):
                    np.testing.assert_allclose(traced(*arrays), function(*arrays), rtol=1e-9, atol=1e-9)
    assert "tj.attend" in traced.ir()


@pytest.mark.parametrize(("function", "searches"), [(plain, False), (causal, True), (biased_and_capped, True)])
def test_long_masked_attention_searches_for_hidden_keys(function, searches):
    traced = tj.trace(function, symbolic=True)
    check(traced, function, [x[:1, :1] for x in operands(200, 200)])
    assert gpu.IS_TARGET or ("-1.000000e+03" in traced.ir("llvm")) == searches
