"""Several ranges of sizes in one file."""

import io

import numpy as np
import pytest
from deployed import Network, inspect, normal

import tracejit as tj
import tracejit.functional as F


def reloaded(function, **options):
    function.dump(file := io.BytesIO(), **options)
    return tj.load(io.BytesIO(file.getvalue()))


def test_each_profile_is_tuned_for_its_own_sizes(tmp_path):
    net = Network(0)
    profiles = [{"batch": (1, 1, 1)}, {"batch": tj.Dim("batch", 4, 300, 512)}]
    net.traced().dump(tmp_path / "model.tj", targets="avx2", profiles=profiles)
    small, large = inspect(tmp_path / "model.tj")["variants"]
    assert large["memory"]["arena_bytes"] > 100 * small["memory"]["arena_bytes"]
    assert small["code_bytes"] != large["code_bytes"]
    graph = tj.load(tmp_path / "model.tj")
    assert graph.profiles == [{"batch": tj.Dim("batch", 1, 1, 1)}, profiles[1]]
    for batch in (1, 4, 512):
        net.check(graph, batch)
    for batch in (0, 3, 513):
        with pytest.raises(ValueError, match=f"batch = {batch}: they take batch from 1 to 1; or batch from 4 to 512"):
            graph(normal(batch, 3, 6, 6))


def test_an_axis_that_a_profile_leaves_out_keeps_its_traced_range():
    total = tj.trace(lambda x: x.sum(1), capture_as_const=True, dynamic_axes={"x": {0: "a", 1: tj.Dim("b", 2, 4, 8)}})
    total(normal(3, 4))
    graph = reloaded(total, profiles=[{"a": (1, 2, 3)}, {"b": (2, 2, 2)}])
    np.testing.assert_array_equal(graph(np.ones((9, 2), np.float32)), np.full(9, 2))
    with pytest.raises(
        ValueError, match="a = 9, b = 3: they take a from 1 to 3 and b from 2 to 8; or a from 0 up and b"
    ):
        graph(normal(9, 3))
    with pytest.raises(ValueError, match=r"a is 9, but must be at most 3 \(from 1 to 3\)"):
        reloaded(total, profiles=[{"a": (1, 2, 3)}])(normal(9, 3))


def test_an_integer_input_decides_sizes_and_rounds():
    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "n"}})
    def repeat(x, count):
        return F.scan(lambda total, _: (total + x, total), x, length=count)[1], x[:count]

    repeat(tj.Tensor(normal(3)), tj.Tensor(2))
    graph = reloaded(repeat, profiles=[{"n": (1, 2, 4)}, {"n": (5, 8, 9)}])
    for size, count in [(2, 1), (7, 5)]:
        multiples, first = graph(x := np.arange(size, dtype=np.float32), count)
        np.testing.assert_array_equal(multiples, np.outer(np.arange(1, count + 1), x))
        np.testing.assert_array_equal(first, x[:count])


@pytest.mark.parametrize(
    ("profiles", "error", "message"),
    [
        ([{"rows": (1, 2, 3)}], ValueError, r"names 'rows', but the graph's dynamic axes are \['batch'\]"),
        ([{"batch": (1, 2, 99)}], ValueError, "within what was traced"),
        ([{"batch": (0, 2, 4)}], ValueError, "within what was traced"),
        ([{"batch": (3, 2, 4)}], ValueError, "min <= opt <= max"),
        ([{"batch": 4}], TypeError, r"a Dim or \(min, opt, max\)"),
        ({"batch": (1, 2, 3)}, TypeError, "must look like"),
        ([], TypeError, "must look like"),
    ],
)
def test_wrong_profiles(profiles, error, message):
    with pytest.raises(error, match=message):
        reloaded(Network(0).traced(tj.Dim("batch", 1, 4, 64)), profiles=profiles)
