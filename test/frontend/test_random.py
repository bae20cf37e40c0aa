"""`tj.random`: the distributions against SciPy's, and when draws repeat."""

import copy
import io
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.stats as st
from oracle import assert_same, is_skipped

import tracejit as tj
import tracejit.functional as F
from tracejit import random

COUNT = 40_000
ONES = np.ones(64, np.float32)


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        ("uniform", (-1, 3), st.uniform(-1, 4)),
        ("normal", (2, 3), st.norm(2, 3)),
        ("exponential", (4,), st.expon(0, 0.25)),
        ("gamma", (0.3, 2), st.gamma(0.3, 0, 2)),
        ("gamma", (7.5, 1), st.gamma(7.5)),
        ("beta", (0.5, 3), st.beta(0.5, 3)),
    ],
)
def test_continuous_distributions(name, parameters, law):
    first, second = (getattr(random, name)(*(tj.Tensor(float(p)) for p in parameters), COUNT).numpy() for _ in range(2))
    assert (first.dtype, first.shape) == (np.float32, (COUNT,))
    assert st.kstest(first, law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.02


def test_poisson_at_small_and_large_means():
    means = [0.4, 9.9, 10, 37, 1e5]
    for counts, mean in zip(random.poisson(tj.Tensor(means), COUNT).numpy().T, means, strict=True):
        cuts = np.unique(st.poisson(mean).ppf(np.linspace(0.01, 0.99, 30)))
        expected = np.diff([0, *st.poisson(mean).cdf(cuts), 1]) * COUNT
        assert st.chisquare(np.bincount(np.searchsorted(cuts, counts)), expected).pvalue > 1e-3


def test_shapes_and_bad_parameters():
    assert random.uniform().shape == (1,)
    assert random.normal(size=tj.Tensor([2, 0])).shape == (2, 0)
    assert np.isnan(random.poisson(tj.Tensor([-1, 0, np.nan, np.inf, 3]), 1).numpy()).tolist() == [[1, 0, 1, 1, 0]]
    with pytest.raises(ValueError, match=r"test_random\.py:\d+: shape must be positive, not -1"):
        random.gamma(-1)


def test_uniform_stays_below_its_end():
    assert set(random.uniform(2.0**24, 2.0**24 + 2, 100).tolist()) == {2.0**24}


def noisy(x):
    return F.dropout(x, 0.25) + random.normal(size=x.shape)


def five_calls(function):
    random.seed(7)
    return [np.asarray(function(tj.Tensor(ONES))) for _ in range(5)]


def test_one_seed_gives_the_same_draws_eagerly_traced_and_from_a_file(tmp_path):
    expected = five_calls(noisy)
    assert len({draw.tobytes() for draw in expected}) == 5
    traced = tj.trace(noisy, capture_as_const=True)
    assert_same(five_calls(traced), expected)
    assert is_skipped(traced)
    assert traced.stats.kernels == 1
    traced.dump(tmp_path / "noisy.tj", output_names="y")
    assert_same(five_calls(tj.load(tmp_path / "noisy.tj")), expected)

    def tj_run(*options):
        np.save(tmp_path / "x.npy", ONES)
        program = Path(tj.__file__).parent / "bin/tj-run"
        subprocess.run([program, "noisy.tj", "-i", "x.npy", "-o", "y.npy", *options], cwd=tmp_path, check=True)
        return np.load(tmp_path / "y.npy")

    assert_same(tj_run("--seed", "7"), expected[0])
    assert (tj_run() != tj_run()).any()


def test_a_generator_has_its_own_sequence():
    rng = random.RNG(3)
    traced = tj.trace(lambda: rng.uniform(size=9))
    twin = copy.deepcopy(rng)
    for _ in range(5):
        random.normal()
        assert_same(traced(), twin.uniform(size=9).numpy())
    assert is_skipped(traced)


@pytest.mark.parametrize("draw", [lambda: random.RNG(1).normal(), lambda: random.seed(1) or random.normal()])
def test_a_body_that_seeds_always_runs(draw):
    traced = tj.trace(draw, capture_as_const=True)
    assert len({traced().item() for _ in range(5)}) == 1
    with pytest.raises(tj.TraceError, match="a random generator is seeded"):
        traced.dump(io.BytesIO())


def test_threads_never_get_the_same_draw():
    traced, sums = tj.trace(lambda: random.uniform(size=50_000)), []
    threads = [
        threading.Thread(target=lambda: sums.extend(traced().numpy()[:4].tobytes() for _ in range(25)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(sums)) == 100


def test_dropout_keeps_the_mean():
    values = F.dropout(np.ones(COUNT, np.float32), 0.2).numpy()
    assert set(values.tolist()) == {0, 1.25}
    assert abs(values.mean() - 1) < 0.01
    assert_same(F.dropout(ONES, 0.2, training=False), ONES)


def test_all_orders_are_equally_likely():
    orders = F.scan(lambda carry, _: (carry, random.permutation(3)), 0, length=6000)[1].numpy()
    assert_same(np.sort(orders), np.broadcast_to(np.int32([0, 1, 2]), (6000, 3)))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert st.chisquare(counts).pvalue > 1e-3


def test_shuffling_moves_whole_rows():
    rows = np.arange(100, dtype=np.float32).reshape(50, 2)
    x = tj.Tensor(rows)
    copy = random.permutation(x).numpy()
    assert_same(x, rows)
    assert tj.trace(random.shuffle)(x) is None
    for shuffled in (copy, x.numpy()):
        assert (shuffled != rows).any()
        assert_same(shuffled[shuffled[:, 0].argsort()], rows)


def test_multinomial():
    weights = np.float32([[0, 1, 3, 0, 4], [5, 0, 1, 2, 0]])
    once = random.multinomial(np.repeat(weights, COUNT, 0), 3).numpy().reshape(2, COUNT, 3)
    for own, repeated, distinct in zip(weights, random.multinomial(weights, COUNT, True).numpy(), once, strict=True):
        assert (np.sort(distinct) == np.flatnonzero(own)).all()
        for places in (repeated, distinct[:, 0]):
            assert st.chisquare(np.bincount(places, minlength=5)[own > 0], own[own > 0] / 8 * COUNT).pvalue > 1e-3
    for bad, message in (([1, -1, 1], "negative"), ([1, 0, 0], "too few")):
        with pytest.raises(ValueError, match=message):
            random.multinomial(bad, 2)


def walk(x):
    def step(carry, _):
        inner = F.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y + random.normal(size=x.shape)), (0, x * 0))[1]
        return carry, F.cond(carry, lambda: inner + random.normal(size=x.shape), lambda: inner)

    return F.scan(step, True, length=300)[1]


def test_each_round_of_a_loop_draws_afresh():
    expected = five_calls(walk)
    assert st.kstest(np.ravel(expected), st.norm(0, 3**0.5).cdf).pvalue > 1e-3
    assert len({row.tobytes() for draw in expected for row in draw}) == 1500
    traced, file = tj.trace(walk, capture_as_const=True), io.BytesIO()
    assert_same(five_calls(traced), expected)
    assert is_skipped(traced)
    traced.dump(file)
    assert_same(five_calls(tj.load(io.BytesIO(file.getvalue()))), expected)
