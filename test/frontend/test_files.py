"""`dump` and `load`."""

import numpy as np
import pytest
from oracle import assert_same, normal

import tracejit as tj
import tracejit.functional as F

A, W = normal(4, 6), normal(6, 20)


def dumped(function, path, *arguments, dump_options=None, **options):
    traced = tj.trace(function, capture_as_const=True, **options)
    traced(*arguments)
    traced.dump(path / "graph.tj", **(dump_options or {}))
    return tj.load(path / "graph.tj")


def test_names_weights_and_a_dynamic_axis(tmp_path):
    weight, bias = tj.Tensor(W), W[0].copy()
    names = {"arg_names": ["x", "scale"], "output_names": ["y", "count"]}
    graph = dumped(
        lambda x, s: (F.relu(x @ weight + bias) * s, x.shape[0]),
        tmp_path,
        tj.Tensor(A[:1]),
        tj.Tensor(2.0),
        dump_options=names,
        dynamic_axes={"x": {0: "batch"}},
    )
    weight += 1
    bias += 1
    assert repr(graph) == "Graph(x: float32[batch, 6], scale: float32[]) -> (y: float32[batch, 20], count: int64[])"
    for x in (normal(37, 6), normal(6, 3).T, A[:0]):
        results = graph(x, scale=3.0)
        assert_same(tuple(results), (np.maximum(x @ W + W[0], 0) * 3, np.array(len(x))))
        assert results["y"] is results.y is results[0]
        assert results.count is results[1]
    assert type(graph(tj.Tensor(A), np.float32(1))[0]) is tj.Tensor


def test_a_dict_names_the_outputs_in_sorted_order(tmp_path):
    graph = dumped(lambda x: {"b": x + 1, "a": x}, tmp_path, A)
    assert [port.name for port in graph.outputs] == ["a", "b"]
    assert_same(tuple(graph(arg_0=A)), (A, A + 1))


def test_numbers_are_frozen_at_the_latest_call(tmp_path):
    traced = tj.trace(lambda x, i: x[i] * i, capture_as_const=True)
    for i in (1, 2, 3):
        traced(A, i)
    traced.dump(tmp_path / "graph.tj")
    assert_same(tj.load(tmp_path / "graph.tj")(A), A[3] * 3)


def test_loops_masks_and_updates_run_at_other_sizes(tmp_path):
    def halve_large(x):
        def step(y):
            y[1:] = F.where(y[1:] > 1, y[1:] / 2, y[1:])
            return y

        return F.while_loop(lambda y: (y[1:] > 1).sum() > 0, step, x[F.non_zero(x > 0)[:, 0]])

    graph = dumped(halve_large, tmp_path, tj.Tensor([8.0, -1, 4]), dynamic_axes={"x": {0: "n"}})
    assert graph(np.float32([-1, 5, 0, 3, 0.5, 16, -2])).tolist() == [5, 0.75, 0.5, 1]


def test_a_file_checks_its_inputs_and_conditions(tmp_path):
    graph = dumped(lambda x: x + 1 if x.shape[0] > 2 else x, tmp_path, A, dynamic_axes={"x": {0: "n"}})
    for arguments, error, message in [
        ([A.astype(float)], TypeError, "arg_0.*f32"),
        ([A.T], ValueError, "arg_0"),
        ([A[:2]], ValueError, r"test_files\.py:\d+"),
        ([A, A], TypeError, r"takes \['arg_0'\]"),
    ]:
        with pytest.raises(error, match=message):
            graph(*arguments)


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * float(x.sum()), r"not one graph: .*test_files\.py:\d+"),
        (lambda x: x * float(x[0, 0] if x.tolist() else 0), "not one graph"),
        (add_in_place, r"test_files\.py:\d+: an argument is changed"),
        (lambda x: None, "returned no array"),
        (lambda x: (x, "text"), "returns a str"),
        (lambda x: x / len(x), r"test_files\.py:\d+: the dynamic axis 'n' is fixed to 4"),
    ],
)
def test_a_refused_dump_leaves_the_old_file(tmp_path, function, message):
    (tmp_path / "graph.tj").write_text("old")
    with pytest.raises(ValueError, match=message):
        dumped(function, tmp_path, A.copy(), dynamic_axes={"x": {0: "n"}})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_requests_to_dump(tmp_path):
    with pytest.raises(ValueError, match="capture_as_const"):
        tj.trace(abs).dump(tmp_path / "graph.tj")
    with pytest.raises(ValueError, match="arg_names has 2 names, but the graph needs 1"):
        dumped(abs, tmp_path, A, dump_options={"arg_names": ["a", "b"]})
    with pytest.raises(ValueError, match="one array was passed for two arguments"):
        dumped(np.subtract, tmp_path, A, A)
    with pytest.raises(FileNotFoundError):
        dumped(abs, tmp_path / "missing", A)


def test_bad_files_say_what_they_are(tmp_path):
    dumped(abs, tmp_path, A)
    path = tmp_path / "graph.tj"
    for contents, message in [(path.read_bytes()[:-9], "truncated"), (b"\x93NUMPY" * 40, "not a tracejit")]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            tj.load(path)
    with pytest.raises(FileNotFoundError):
        tj.load(tmp_path / "missing.tj")


def test_a_file_keeps_test_cases(tmp_path, capsys, monkeypatch):
    np.save(tmp_path / "x.npy", A)
    specs = [f"x:{tmp_path / 'x.npy'}; k:#rand(2, 2, 1)", "k:#rand(0, 0); x:#rand(1, 1, 3, ...)"]
    options = {"arg_names": ["x", "k"], "input_data": specs, "repeat": 2, "input_transform": "data + 1", "maxerr": 0.01}
    graph = dumped(lambda x, k: x * k, tmp_path, A, tj.Tensor(1.0), dump_options=options, dynamic_axes={"x": {0: "n"}})
    assert graph.run_test_cases() == capsys.readouterr().out.count("MUL differs by 0,") == 4

    seen = []
    monkeypatch.setattr(type(graph), "__call__", lambda _, x, k: seen.append((x, k)) or x * k * (1 + len(seen) * 0.003))
    with pytest.raises(AssertionError, match=r"test case 3: MUL differs by 0\.012"):
        graph.run_test_cases()
    assert_same(seen[1:3], [(A + 1, np.array(3, "f")), (np.full((3, 6), 2, "f"), np.array(1, "f"))])
