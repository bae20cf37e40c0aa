"""Experts, windows and padding removal."""

import re

import numpy as np
import pytest
import tiny_models
from numpy.testing import assert_allclose
from scipy.special import softmax

import tracejit as tj
from tracejit.models import MixtureOfExperts, window_attention

rng = np.random.default_rng(0)


@pytest.mark.parametrize("normalize", [False, True])
def test_an_expert_computes_only_the_tokens_that_chose_it(normalize):
    router, matrices = rng.standard_normal((8, 4), np.float32), rng.standard_normal((4, 8, 8), np.float32)
    seen = {}

    @tj.custom_op(outputs=lambda x, number: x)
    def counted(x, *, number: int):
        seen[number] = len(x)
        return x

    experts = [lambda x, number=number: counted(x, number=number) @ matrices[number] for number in range(4)]
    layer = tj.trace(MixtureOfExperts(lambda x: x @ router, experts, 2, normalize), symbolic=True, symbolic_shape=True)
    for shape in [(2, 9, 8), (1, 1, 8)]:
        x = rng.standard_normal(shape, np.float32)
        shares = softmax(x.astype(np.float64) @ router, -1)
        shares *= shares >= np.sort(shares)[..., -2:-1]
        shares /= shares.sum(-1, keepdims=True) if normalize else 1
        assert_allclose(layer(tj.Tensor(x)).numpy(), np.einsum("ble,bli,eio->blo", shares, x, matrices), atol=1e-5)
        assert [seen[number] for number in range(4)] == np.count_nonzero(shares, (0, 1)).tolist()
    with pytest.raises(ValueError, match="from 1 to the 4 experts, not 5"):
        MixtureOfExperts(print, experts, 5)


@pytest.mark.parametrize(("window", "global_tokens"), [(4, 0), (3, 5)])
def test_window_attention(window, global_tokens):
    axes = {name: {1: "length"} for name in ("q", "k", "v", "mask")}
    traced = tj.trace(lambda q, k, v, mask: window_attention(q, k, v, window, global_tokens, mask), dynamic_axes=axes)
    for length in (22, 2, 12, 1500):
        q, k, v = rng.standard_normal((3, 2, length, 2, 8), np.float32)
        at = np.arange(length)
        mask = at < np.array([[length], [length // 2]])
        sees = (np.abs(at[:, None] - at) <= window) | (np.minimum(at[:, None], at) < global_tokens)
        scores = q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1) / np.sqrt(8)
        wanted = softmax(np.where(sees & mask[:, None, None], scores, -1e9), -1) @ v.transpose(0, 2, 1, 3)
        got = traced(q, k, v, mask).numpy()
        assert_allclose(got[mask], wanted.transpose(0, 2, 1, 3)[mask], atol=1e-5)
        assert np.isfinite(got).all()
    assert traced.stats.compiles == 1
    assert not re.search(r"s0, s0\]", traced.ir())  # Nothing has a pair of all tokens.


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tj.models.load(tiny_models.write(tmp_path_factory.mktemp("bert"), "bert"))


def test_removing_padding_changes_no_real_token(bert):
    rows = []
    count = tj.custom_op(lambda x: rows.append(x.size // x.shape[-1]), outputs=lambda x: None)
    hook = bert.layers[0].feed_forward.register_forward_pre_hook(lambda _, inputs: count(*inputs))
    packed, padded = (tj.trace(lambda *a, on=on: bert(*a, remove_padding=on), symbolic=True) for on in (True, False))
    ids = tiny_models.tokens(3, 9)
    for lengths in ([9, 2, 5], [1, 0, 9], [9, 9, 9]):
        mask = np.arange(9) < np.array(lengths)[:, None]
        got, wanted = (function(ids, mask).last_hidden_state.numpy() for function in (packed, padded))
        assert_allclose(got, wanted * mask[..., None], atol=1e-5)
        assert rows[-2:] == [sum(lengths), 27]
    assert not packed(ids, mask & False).last_hidden_state.numpy().any()
    assert packed.stats.compiles == 1
    hook.remove()


def test_a_window_limits_what_bert_sees(bert):
    ids = tiny_models.tokens(1, 12).repeat(2, 0)
    ids[1, 8] = 0
    first, second = tj.trace(lambda ids: bert(ids, window=2, global_tokens=1))(ids).last_hidden_state.numpy()
    assert np.flatnonzero(np.abs(first - second).max(1) > 1e-5).tolist() == [0, 6, 7, 8, 9, 10]
