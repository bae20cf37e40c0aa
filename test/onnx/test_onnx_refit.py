"""A file takes the weights of another ONNX model."""

import numpy as np
import onnx
import pytest
from onnx_models import assert_close, dumped, model, reference

import tracejit as tj
from tracejit.onnx.command import main

TEXT = """(float[n, 2, 4, 4] x) => (float[n, 1] y) {
    large = Resize(x, "", scales)
    features = Conv(large, kernel, bias)
    normal = BatchNormalization(features, gain, shift, mean, variance)
    rows = Reshape(normal, shape)
    product = Gemm(rows, matrix, offset)
    y = Mul(product, factor)
}"""
X = np.random.default_rng(9).standard_normal((3, 2, 4, 4), np.float32)


def network(seed, text=TEXT, **changes):
    """With seed 0 the small weights are all ones, which an import would otherwise fold away."""
    rng = np.random.default_rng(seed)
    shapes = dict.fromkeys(["bias", "gain", "shift", "mean", "variance"], 3) | {"offset": 1}
    weights = {name: 1 + seed * rng.random(size, np.float32) for name, size in shapes.items()}
    weights |= {"kernel": rng.random((3, 2, 3, 3), np.float32), "matrix": rng.random((108, 1), np.float32)}
    fixed = {"scales": np.float32([1, 1, 2, 2]), "shape": [-1, 108], "factor": np.float32(0.5)}
    return model(text, **weights | fixed | changes)


@pytest.fixture
def graph():
    return dumped(tj.onnx.load(network(0), refittable=True))


def test_small_and_large_weights_are_replaced(graph):
    assert_close(graph(X), reference(network(0), X), 1e-4)
    tj.onnx.refit(graph, network(1))
    assert_close(graph(X), reference(network(1), X), 1e-4)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (network(1, TEXT.replace("Mul", "Add")), "are not those"),
        (network(1, TEXT.replace("[n, 2, 4, 4]", "[3, 2, 4, 4]")), "are not those"),
        (network(1, scales=np.float32([1, 1, 4, 1])), "'scales' has changed"),
        (network(1, factor=np.float32(2)), "'factor' has changed"),
        (network(1, shape=[3, 108]), "'shape' has changed"),
        (network(1, matrix=np.ones((108, 2), np.float32)), r"'matrix': expected f32\[108, 1\]"),
    ],
)
def test_a_model_that_differs_in_more_is_refused(graph, other, message):
    with pytest.raises(ValueError, match=message):
        tj.onnx.refit(graph, other)
    assert_close(graph(X), reference(network(0), X), 1e-4)


def test_it_must_be_asked_for_at_the_import(tmp_path):
    plain = tj.onnx.load(network(0))
    with pytest.raises(ValueError, match="loaded with refittable=True"):
        plain.dump(tmp_path / "model.tj", refittable=True)
    with pytest.raises(ValueError, match="loaded with refittable=True"):
        tj.onnx.refit(dumped(plain), network(1))


def test_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(0), "old.onnx")
    onnx.save(network(1), "new.onnx", save_as_external_data=True, size_threshold=64)
    choices = ["--target=avx2", "--target=neon", "--profile=n=1", "--profile=n=2:4:8"]
    assert main(["old.onnx", "--refittable", *choices]) == 0
    assert main(["new.onnx", "--refit", "old.tj"]) == 0
    graph = tj.load("new.tj")
    assert [profile["n"].max for profile in graph.profiles] == [1, 8]
    assert_close(graph(X), reference(network(1), X), 1e-4)
    with pytest.raises(SystemExit):
        main(["new.onnx", "--refit", "old.tj", "--target=avx2"])


def test_a_constant_in_another_file_is_compared_by_its_values(tmp_path):
    for name, value in [("old", 1), ("new", 2)]:
        text = (
            f"(float[2] x) => (float[2] y) {{ c = Constant <value = float[2] {{{value}, 3}}> () \n y = Sum(x, c, w) }}"
        )
        proto = model(text, w=np.float32([4, 5]))
        (constant := proto.graph.node[0].attribute[0].t).CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(constant))
        )
        (tmp_path / name).mkdir()
        options = {"location": "data", "size_threshold": 0, "convert_attribute": True}
        onnx.save(proto, tmp_path / name / "model.onnx", save_as_external_data=True, **options)
    graph = dumped(tj.onnx.load(tmp_path / "old/model.onnx", refittable=True))
    tj.onnx.refit(graph, tmp_path / "old/model.onnx")
    with pytest.raises(ValueError, match="constants"):
        tj.onnx.refit(graph, tmp_path / "new/model.onnx")
