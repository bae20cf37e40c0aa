"""`Module`, its layers, checkpoints, and what a traced call sees of them."""

import collections
import copy
import importlib
import io
import pickle

import numpy as np
import pytest
from oracle import assert_same, is_skipped, normal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.core.tensor import dtype, utils

X, IMAGE = normal(5, 4), normal(2, 4, 6, 6)


@pytest.fixture(autouse=True)
def seeded():
    tj.random.seed(0)


class Net(M.Module):
    def __init__(self):
        super().__init__()
        self.scale = tj.Tensor(2.0)
        self.body = M.Sequential(M.Linear(4, 3), M.BatchNorm1d(3), M.ReLU())
        self.heads = [M.Linear(3, 2, bias=False), {"b": M.Identity(), "a": M.PReLU()}]
        self.alias = self.body[0].weight

    def forward(self, x):
        return self.heads[0](self.body(x)) * self.scale


def net_in_numpy(net, x):
    state = {key: np.squeeze(value) for key, value in net.state_dict().items()}
    hidden = x @ state["body.0.weight"].T + state["body.0.bias"]
    mean, variance = state["body.1.running_mean"], state["body.1.running_var"]
    if net.training:
        mean, variance = hidden.mean(0), hidden.var(0)
    hidden = (hidden - mean) / np.sqrt(variance + 1e-5) * state["body.1.weight"] + state["body.1.bias"]
    return np.maximum(hidden, 0) @ state["heads.0.weight"].T * state["scale"]


def keys(pairs):
    return " ".join(key for key, _ in pairs)


def test_members_come_once_in_sorted_order():
    net = Net()
    assert keys(net.named_parameters()) == "alias body.0.bias body.1.bias body.1.weight heads.0.weight heads.1.a.weight"
    assert keys(net.named_buffers(prefix="net")) == "net.body.1.running_mean net.body.1.running_var net.scale"
    assert keys(net.named_children()) == "body heads.0 heads.1.a heads.1.b"
    assert keys(net.body.named_modules(prefix="p")) == "p p.0 p.1 p.2"
    assert [*map(id, net.tensors(recursive=False))] == [id(net.alias), id(net.scale)]
    assert "(0): Linear(in_features=4, out_features=3, bias=True)" in repr(net)
    assert net.eval() is None
    assert not any(module.training for module in net.modules())


def test_sequential_is_a_list_and_has_attributes():
    layers = M.Sequential(collections.OrderedDict(first=M.ReLU(), second=M.Sigmoid(), third=M.GELU()))
    assert (len(layers), layers[-2], layers[1:].layer_keys) == (3, layers.second, ["second", "third"])
    layers[0], layers.second = M.Identity(), M.Softmax(1)
    del layers[2]
    assert keys(layers.named_children()) == "first second"
    assert_same(layers(X), np.exp(X) / np.exp(X).sum(1, keepdims=True))


def test_load_state_dict_checks_everything_before_it_changes_anything():
    net, state = Net(), Net().state_dict()
    before = net.state_dict()
    for wrong, error, message in [
        ({**state, "other": X}, KeyError, r"unused keys: \['other'\]"),
        ({**state, "scale": None}, KeyError, r"missing keys: \['scale'\]"),
        ({**state, "heads.0.weight": np.zeros((3, 2))}, ValueError, r"has shape \(2, 3\), but got \(3, 2\)"),
    ]:
        with pytest.raises(error, match=message):
            net.load_state_dict(wrong)
        assert_same(net.state_dict(), before)
    net.load_state_dict({**state, "body.1.running_var": np.ones(3)})
    assert_same(net.state_dict(), state)
    with pytest.warns(UserWarning, match="missing keys"):
        net.load_state_dict(lambda key, tensor: tensor * 2 if key == "scale" else None, strict=False)
    assert net.scale.item() == 4


@pytest.mark.parametrize("options", [{}, {"capture_as_const": True}])
def test_a_traced_module_skips_its_body_and_sees_each_change(options):
    net = Net()
    net.log = tj.get_logger()  # Guards could not cover it, and need not.
    traced, handles = tj.trace(net, **options), []
    changes = [
        (lambda: None, 1),
        (net.eval, 1),
        (lambda: net.load_state_dict(Net().state_dict()), 1),
        (lambda: handles.append(net.heads[0].register_forward_hook(lambda module, inputs, y: y * 3)), 3),
        (lambda: net.body[2].register_forward_pre_hook(lambda module, inputs: inputs[0] * 2), 6),
        (lambda: handles[0].remove(), 2),
        (lambda: net.body.__setitem__(0, M.Linear(4, 3)), 2),
        (net.train, 2),
    ]
    for change, factor in changes:
        change()
        for _ in range(4):
            assert_same(traced(tj.Tensor(X)), net_in_numpy(net, X) * factor)
        runs = traced.stats.body_runs
        traced(tj.Tensor(X))
        assert traced.stats.body_runs == runs, traced.explain()


def test_traced_training_moves_the_statistics_on_each_call():
    norm = M.BatchNorm2d(4, momentum=0.5)
    traced = tj.trace(lambda x: norm(x))
    for _ in range(5):
        traced(tj.Tensor(IMAGE))
    assert is_skipped(traced)
    assert_same(norm.running_mean, IMAGE.mean((0, 2, 3), keepdims=True) * (1 - 0.5**5))


def test_a_linear_weight_is_packed_once():
    traced = tj.trace(M.Linear(40, 48))
    traced(tj.Tensor(normal(8, 40)))
    assert "packed" in traced.ir()
    assert "plan on each call: launches 1," in traced.explain()


@pytest.mark.parametrize(
    ("make", "weight", "expected"),
    [
        (lambda: M.Conv1d(6, 2, 3), (2, 6, 3), None),
        (
            lambda: M.Conv2d(4, 6, 3, 2, 1, groups=2),
            (2, 3, 2, 3, 3),
            lambda m, x: F.conv2d(x, m.weight, m.bias, 2, 1, 1, 2),
        ),
        (
            lambda: M.ConvRelu2d(4, 2, 3, padding=1, padding_mode="reflect"),
            (2, 4, 3, 3),
            lambda m, x: F.relu(F.conv2d(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect"), m.weight)),
        ),
        (
            lambda: M.ConvTranspose2d(4, 3, 2, 2, 0, 1),
            (4, 3, 2, 2),
            lambda m, x: F.conv_transpose2d(x, m.weight, None, 2, 0, 1),
        ),
        (lambda: M.LocalConv2d(4, 2, 6, 6, 3), (1, 4, 4, 4, 3, 3, 2), lambda m, x: F.local_conv2d(x, m.weight)),
        (lambda: M.BatchNorm2d(4, freeze=True), (1, 4, 1, 1), lambda m, x: tj.Tensor(x / np.sqrt(1 + 1e-5))),
        (lambda: M.LayerNorm((6, 6)), (6, 6), lambda m, x: M.InstanceNorm(4)(x)),
        (lambda: M.GroupNorm(4, 4), (4,), lambda m, x: M.InstanceNorm(4)(x)),
        (lambda: M.PReLU(4, 0.5), (1, 4, 1, 1), lambda m, x: M.LeakyReLU(0.5)(x)),
        (lambda: M.Embedding(7, 3), (7, 3), None),
    ],
)
def test_weight_layouts(make, weight, expected):
    layer = make()
    assert layer.weight.shape == weight
    if expected:
        assert_same(layer(tj.Tensor(IMAGE)), expected(layer, IMAGE).numpy())


def test_attention_ignores_padded_keys():
    attention, x = M.MultiHeadAttention(4, 2, kdim=4, vdim=6), normal(1, 3, 4)
    M.init.normal_(attention.io_weight_bias)
    output, weights = attention(x, x, IMAGE[0, :1, :3], key_padding_mask=[[False, False, True]], need_weights=True)
    assert_same(output, attention(x, x[:, :2], IMAGE[0, :1, :2])[0].numpy())
    assert weights.shape == (2, 3, 3)


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (M.init.xavier_uniform_, (2 / 1350) ** 0.5),
        (lambda t: M.init.xavier_normal_(t, 2), 2 * (2 / 1350) ** 0.5),
        (M.init.msra_uniform_, (2 / 450) ** 0.5),
        (lambda t: M.init.msra_normal_(t, mode="fan_out", nonlinearity="tanh"), 5 / 3 / 30),
        (lambda t: None, 450**-0.5),
    ],
)
def test_first_values(fill, std):
    weight = M.Conv2d(50, 100, 3).weight
    fill(weight)
    np.testing.assert_allclose([weight.numpy().mean(), weight.numpy().std()], [0, std], atol=0.02 * std)


def saved(value):
    tj.save(value, file := io.BytesIO(), allow_pickle=True)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.load(saved(x)), lambda x: tj.load(saved(x), allow_pickle=True)]
)
def test_copies_keep_classes_attributes_and_sharing(duplicate):
    net = Net()
    net.scale = tj.Tensor(2, "int64", name="k")
    net.ops = [F.relu, F.tanh, F.tan, F.linear, F.nn.l1_loss, tj.random.normal]
    net.scale.note, net.alias.grad = ["mine"], tj.Tensor(X[:3])
    twin = duplicate(net)
    net.scale += 1
    assert twin.ops == net.ops
    assert twin.alias is twin.body[0].weight is not net.alias
    assert (type(twin.alias), twin.scale.name, twin.scale.note) == (tj.Parameter, "k", ["mine"])
    assert_same((twin.scale, twin.alias.grad), (np.int64(2), X[:3]))


def test_all_names_of_a_cpu_are_one_device():
    x = tj.Tensor(X, None, "cpu1")
    assert x.device == x.to("xpux").device == tj.device.CompNode("cpu0") == tj.get_default_device()
    assert (tj.get_device_count("cpu"), x.grad) == (1, None)
    with pytest.raises(ValueError, match="no device 'tpu0'"):
        tj.set_default_device("tpu0")


@pytest.mark.parametrize(
    "path",
    """tensor:Tensor logger:get_logger module.module:Module module.normalization:LayerNorm module.batchnorm:_BatchNorm
    jit.graph_opt_config:GraphOptimizationConfig functional.math:topk functional.tensor:cumsum functional.nn:pad
    module.identity:Identity jit.tracing:TraceError core.tensor.dtype:is_quantize core._trace_option:use_symbolic_shape
    core._imperative_rt.core2:apply functional.nn:conv2d utils.naming:AutoNaming""".split(),
)
def test_deep_paths(path):
    module, name = path.split(":")
    assert callable(getattr(importlib.import_module(f"tracejit.{module}"), name))
    assert tj.tensor is tj.Tensor


def test_helpers_at_deep_paths():
    assert [dtype.get_dtype_bit(each) for each in ("bool", "uint8", "bfloat16", np.float64)] == [1, 8, 16, 64]
    assert [dtype.is_differentible_dtype(each) for each in ("int32", "bfloat16", "float32")] == [False, True, True]
    assert dtype.is_dtype_equal("float32", np.float32) and not dtype.is_dtype_equal("float16", "bfloat16")
    assert dtype.is_bfloat16("bfloat16") and not dtype.is_bfloat16("float16")
    assert [utils.make_shape_tuple(each) for each in (3, [2, 3], tj.Tensor([4, 5]))] == [(3,), (2, 3), (4, 5)]
    assert utils.astensor1d([1, tj.Tensor([2, 3])], dtype="int32").tolist() == [1, 2, 3]


def test_the_logger_also_writes_to_a_file(tmp_path):
    tj.set_log_file(tmp_path / "log")
    tj.get_logger("model").info("loaded %d", 3)
    tj.get_logger("model").debug("hidden")
    assert (tmp_path / "log").read_text().endswith("INFO loaded 3\n")


def test_an_empty_batch_leaves_the_statistics():
    norm = M.BatchNorm1d(2)
    for run in (norm, tj.trace(norm, symbolic_shape=True)):
        run(F.zeros((0, 2)))
        assert (norm.running_mean.flatten().tolist(), norm.running_var.flatten().tolist()) == ([0, 0], [1, 1])


def test_a_child_may_refer_to_its_parent():
    parent = M.Sequential(M.Linear(2, 2))
    parent[0].owner = parent
    assert sorted(parent.state_dict()) == ["0.bias", "0.weight"]


def test_inputs_that_only_have_the_right_count_are_refused():
    queries, keys = F.ones((2, 3, 4)), F.ones((2, 5, 4))
    for mask in ({"key_padding_mask": F.zeros((5, 2))}, {"attn_mask": F.zeros((5, 3))}):
        with pytest.raises(tj.ShapeError, match="must end in"):
            M.MultiHeadAttention(4, 2)(queries, keys, keys, **mask)
    with pytest.raises(tj.ShapeError, match="batch of vectors"):
        M.LSTMCell(4, 3)(F.ones(4))
    with pytest.raises(TypeError, match="one by one"):
        M.Sequential([M.ReLU()])
