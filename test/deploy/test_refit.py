"""New weights for a file, with no compiler."""

import copy

import numpy as np
import pytest
from deployed import Network, normal

import tracejit as tj
import tracejit.module as M


@pytest.fixture
def path(tmp_path):
    profiles = [{"batch": (1, 2, 4)}, {"batch": (5, 8, 9)}]
    Network(0).traced().dump(tmp_path / "model.tj", targets=["avx2", "cuda"], refittable=True, profiles=profiles)
    return tmp_path / "model.tj"


@pytest.mark.parametrize("target", ["avx2", "cuda"])
def test_folded_and_packed_weights_are_replaced(path, target):
    graph, other = tj.load(path, target=target), Network(1)
    assert {port.name for port in graph.weights} == set(other.state_dict())
    Network(0).check(graph)
    compiled = tj._core.kernels_compiled()
    state = other.state_dict()
    graph.refit(state)
    for array in state.values():
        array[...] = 0
    other.check(graph, batch=2)
    other.check(graph, batch=6)
    graph.save(path)
    for each in ("avx2", "cuda"):
        other.check(tj.load(path, target=each))
    assert tj._core.kernels_compiled() == compiled


def test_some_weights_in_any_layout(path):
    graph, net = tj.load(path, target="avx2"), Network(0)
    changes = {"hidden.weight": normal(576, 128).T, "hidden.bias": normal(256)[::-2], "head.bias": np.float32([3])}
    net.load_state_dict(net.state_dict() | changes)
    graph.refit({"hidden.weight": changes["hidden.weight"], "step": 7}, strict=False)
    graph.refit({"hidden.bias": tj.Tensor(changes["hidden.bias"], device="gpu0"), "head.bias": [3]})
    net.check(graph)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("head.bias", normal(2), ValueError, r"weight 'head.bias': expected f32\[1\], got f32\[2\]"),
        ("head.bias", np.zeros(1), TypeError, r"expected f32\[1\], got f64\[1\]"),
        ("head.bias", np.array(["a"]), TypeError, "which no graph takes"),
        ("tail.bias", normal(1), ValueError, "no weight named 'tail.bias'"),
    ],
)
def test_one_wrong_weight_changes_none(path, name, value, error, message):
    graph = tj.load(path, target="avx2")
    with pytest.raises(error, match=message):
        graph.refit(Network(1).state_dict() | {name: value})
    Network(0).check(graph)


def test_a_plain_file_says_how_to_get_one_that_can(tmp_path):
    Network(0).traced().dump(tmp_path / "model.tj")
    graph = tj.load(tmp_path / "model.tj")
    assert graph.weights == []
    with pytest.raises(ValueError, match="dump it with refittable=True"):
        graph.refit(Network(1).state_dict())


def test_weights_that_are_equal_or_numbers_stay_apart(tmp_path):
    a, b, scale = (tj.Tensor(value, name=name) for name, value in [("a", [0.0, 0]), ("b", [0.0, 0]), ("scale", 1.0)])
    function = tj.trace(lambda x: (x + a) * scale - b + tj.Tensor([1.0, 2]), capture_as_const=True)
    function(tj.Tensor([0.0, 0]))
    function.dump(tmp_path / "model.tj", refittable=True)
    graph = tj.load(tmp_path / "model.tj")
    graph.refit({"a": [1, 2], "scale": 10})
    assert graph([1, 1]).tolist() == [21, 32]


@pytest.mark.parametrize("read", [lambda w: w.item(), lambda w: w.numpy(), lambda w: 2 if w > 0 else 3, float])
@pytest.mark.parametrize("symbolic", [False, True])
def test_a_weight_that_the_body_reads_is_not_frozen_unseen(tmp_path, read, symbolic):
    weight = tj.Tensor(2.0, name="weight")
    function = tj.trace(lambda x: x + read(weight), capture_as_const=True, symbolic=symbolic)
    with pytest.raises(tj.jit.TraceError):
        function(tj.Tensor([1.0]))
        function.dump(tmp_path / "model.tj", refittable=True)


COPIES = [tj.Tensor, tj.Tensor.detach, copy.copy, copy.deepcopy, lambda w: w[...], lambda w: w.astype("f4").to("cpu0")]


@pytest.mark.parametrize("make", COPIES)
def test_a_copy_that_the_body_makes_follows_its_weight(tmp_path, make):
    weight = tj.Tensor([2.0], name="weight")
    function = tj.trace(lambda x: x * weight + make(weight), capture_as_const=True)
    function(tj.Tensor([1.0]))
    function.dump(tmp_path / "model.tj", refittable=True)
    graph = tj.load(tmp_path / "model.tj")
    graph.refit({"weight": [5]})
    assert graph([10]) == [55]


class Pair(M.Module):
    def __init__(self):
        super().__init__(name="pair")
        self.first, self.second, self.rest = M.Linear(3, 3, name="fc"), M.Linear(3, 3), [M.Linear(3, 3), M.Linear(3, 3)]
        self.first, self.second = self.second, self.first
        self.rest[1].weight = self.first.weight

    def forward(self, x):
        return self.rest[1](self.rest[0](self.second(self.first(x))))

    def infer(self, x):
        return self.forward(x)


@pytest.mark.parametrize("way", ["module", "method", "closure", "given"])
def test_names_are_the_keys_of_the_state_dict(tmp_path, way):
    net, other, x = Pair(), Pair(), tj.Tensor(normal(2, 3))
    hidden = {"net": net}
    body = {"module": net, "method": net.infer, "closure": lambda x: net.infer(x), "given": lambda x: hidden["net"](x)}
    (function := tj.trace(body[way], capture_as_const=True))(x)
    if way == "given":
        with pytest.raises(ValueError, match="pass the module"):
            function.dump(tmp_path / "model.tj", refittable=True)
    function.dump(tmp_path / "model.tj", refittable=net if way == "given" else True)
    graph = tj.load(tmp_path / "model.tj")
    graph.refit(other.state_dict())
    np.testing.assert_allclose(graph(x), other(x), atol=1e-5)
    with pytest.raises(ValueError, match="tied to another weight"):
        graph.refit(other.state_dict() | {"first.weight": normal(3, 3)})
    with pytest.raises(ValueError, match="none of these"):
        graph.refit({"weight": normal(3, 3)}, strict=False)


def test_several_modules_are_told_apart_and_equal_names_refused(tmp_path):
    encoder, decoder, x = M.Linear(3, 3, bias=False), M.Linear(3, 3, bias=False), tj.Tensor(normal(2, 3))
    (function := tj.trace(lambda x: decoder(encoder(x)), capture_as_const=True))(x)
    function.dump(tmp_path / "model.tj", refittable=True)
    assert [port.name for port in tj.load(tmp_path / "model.tj").weights] == ["encoder.weight", "decoder.weight"]
    a, b = tj.Tensor([1.0], name="w"), tj.Tensor([2.0], name="w")
    (function := tj.trace(lambda x: x * a + b, capture_as_const=True))(x)
    with pytest.raises(ValueError, match="2 weights are named 'w'"):
        function.dump(tmp_path / "model.tj", refittable=True)
    with pytest.raises(ValueError, match="outdate the results"):
        function.dump(tmp_path / "model.tj", refittable={"a": a, "b": b}, input_data="#rand(0, 1)")
