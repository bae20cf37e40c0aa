"""What `dump` lists and names, and the tools that read it."""

import io
import json

import numpy as np
import pytest
from oracle import assert_same, is_skipped, normal

import tracejit as tj
import tracejit.core.tensor.megbrain_graph as G
import tracejit.functional as F
import tracejit.module as M
import tracejit.utils.comp_graph_tools as cgtools
from tracejit.core._imperative_rt.core2 import apply
from tracejit.core._trace_option import set_symbolic_shape
from tracejit.core.ops import builtin
from tracejit.core.tensor.utils import subgraph_fn

X = normal(4, 3)
ALL_NAMES = {"keep_opr_name": True, "keep_var_name": 2}


def dumped(function, *arrays, level=2, **options):
    traced, file = tj.trace(function, record_only=True, opt_level=level), io.BytesIO()
    traced(*map(tj.Tensor, arrays or [X]))
    result = traced.dump(file, **options)
    file.seek(0)
    return file, result


def operators(function, *arrays, constants=False, **options):
    outputs = G.load_graph(dumped(function, *arrays, **options)[0]).output_vars_list
    return cgtools.get_oprs_seq(outputs, prune_immtensor=not constants)


class Block(M.Module):
    def __init__(self, name=None):
        super().__init__(name)
        self.layers = [M.Linear(3, 3), M.Sequential(M.ReLU(), M.Linear(3, 3, bias=False, name="last"))]
        self.gain = tj.Parameter(2.0, name="g")

    def forward(self, x):
        hidden = F.relu(F.relu(self.layers[0](x)))
        hidden.name = "hidden"
        return self.gain * self.layers[1](hidden)


def test_names_have_scopes_kinds_and_suffixes():
    listed = operators(Block("top"), arg_names="x", constants=True, **ALL_NAMES)
    assert " ".join(op.name.replace("top.", "") for op in listed) == (
        "x layers.0.weight layers.0.MatrixMul layers.0.bias layers.0.ADD RELU[0] RELU[1] layers.1.0.RELU "
        "layers.1.last.weight layers.1.last.MatrixMul g MUL"
    )
    assert [variable.name for variable in listed[-1].inputs] == ["top.layers.1.last.MatrixMul", "top.g"]
    assert listed[6].outputs[0].name == "hidden"


def test_names_that_are_not_kept_are_made_up():
    listed = operators(lambda x: F.exp(2 * x), arg_names="x")
    assert [(op.name, op.outputs[0].name) for op in listed[1:]] == [
        ("MUL(x,const<2>[2])[4]",) * 2,
        ("EXP(MUL[4])[6]", "EXP"),
    ]
    assert listed[1].inputs[1].value == 2


def test_what_dump_returns():
    file, result = dumped(lambda a, b: a + b, X, X + 1)
    assert (result.nr_opr, result.inputs, result.outputs, result.params) == (3, ["arg_0", "arg_1"], ["ADD"], [])
    assert result.tot_bytes == len(file.getvalue())
    layer = M.Linear(3, 2, name="fc")
    first = dumped(layer, keep_param_name=True)[1]
    assert (first.params, first.tensor_value_bytes) == (["fc.weight", "fc.bias"], 32)
    assert dumped(layer, keep_param_name=True)[1].content_hash == first.content_hash
    layer.bias += 1
    assert dumped(layer, keep_param_name=True)[1].content_hash != first.content_hash


WEIGHT, CONV = tj.Tensor(X[0]), M.Conv2d(1, 2, 2)


@pytest.mark.parametrize(
    ("function", "options", "kinds"),
    [
        (lambda x: F.log(F.exp(x)), {"level": 0}, "EXP LOG"),
        (lambda x: F.log(F.exp(x)), {"level": 1}, ""),
        (lambda x: (F.softmax(x) - x.T.sum(0)[:, None], F.floor(x)), {}, "Softmax Dimshuffle SUM Reshape SUB FLOOR"),
        (lambda x: (F.gelu(x), F.gelu(x).astype("int32"), F.tan(x))[:2], {}, "GELU TypeCvt"),
        (lambda x: x / F.exp(WEIGHT), {}, "TRUE_DIV"),
        (lambda x: x / F.exp(WEIGHT), {"optimize_for_inference": False}, "EXP TRUE_DIV"),
        (lambda x: x + tj.random.uniform(size=3), {}, "UniformRNG ADD"),
        (lambda x: F.while_loop(lambda y: y.sum() < 9, lambda y: y + abs(x), x), {}, "While"),
        (lambda x: CONV(x[None, None]), {}, "Reshape ConvolutionForward ADD"),
    ],
)
def test_the_listing_is_the_graph_after_level_1(function, options, kinds):
    listed = [op for op in operators(function, **options) if op.type != "Host2DeviceCopy"]
    assert " ".join(op.params.get("mode", op.type) for op in listed) == kinds


def test_graph_helpers():
    (output,) = G.load_graph(dumped(lambda a, b: F.exp(a) * b - a, X, X + 1, **ALL_NAMES)[0]).output_vars_list
    a, b, exp = cgtools.find_vars_by_name([output], ["arg_0", "arg_1", "EXP"])
    assert (exp.dtype, exp.shape, cgtools.get_owner_opr_inputs(exp)) == (np.float32, (4, 3), [a])
    assert cgtools.get_dep_vars(output, "Host2DeviceCopy") == [a, b]
    assert (cgtools.get_owner_opr_type(a), cgtools.get_opr_type(exp.owner)) == ("Host2DeviceCopy", "Elemwise")
    _, variables, uses, *_ = cgtools.graph_traversal([output])
    assert uses[variables[1].id] == [(exp.owner.id, 0), (output.owner.id, 1)]
    for changed in (cgtools.replace_vars([output], {exp: a}), cgtools.replace_oprs([output], {exp.owner: a.owner})):
        assert [op.name for op in cgtools.get_oprs_seq(changed)] == ["arg_1", "arg_0", "MUL", "SUB"]
    assert len(cgtools.get_oprs_seq(output)) == 5


def test_graph_inference():
    file, _ = dumped(lambda a, unused, k: (a * k, a.sum()), X, X + 1, 2.0, output_names=["scaled", "total"])
    inference = cgtools.GraphInference(file)
    expected = {"scaled": X * 3, "total": X.sum(keepdims=True)[0]}
    assert_same(dict(inference.run(X.astype(float), inp_dict={"arg_2": np.float32([3])})), expected)
    assert_same(dict(inference.run(tj.Tensor(X), X, 3.0)), expected)
    for bad in ({"arg_0": X}, {"arg_0": X, "arg_2": 3.0, "other": X}):
        with pytest.raises(AssertionError, match="the graph takes"):
            inference.run(inp_dict=bad)
    assert list(cgtools.GraphInference(io.BytesIO(file.getvalue()), ["total"]).run(X, 1.0)) == ["total"]


def test_half_precision_halves_the_weights():
    net, x = M.Sequential(M.Linear(64, 256), M.LayerNorm(256), M.GELU()), normal(5, 64) * 300
    (full, _), (half, _) = dumped(net, x), dumped(net, x, enable_io16xc32=True)
    assert len(full.getvalue()) - len(half.getvalue()) > 25_000
    graph, _, (output,), _ = G.load_graph(half)
    assert (output.dtype, output.owner.inputs[0].dtype) == (np.float32, np.float16)
    np.testing.assert_allclose(graph(x), net(x), atol=5e-3)


def test_metadata_appending_and_strip_info(tmp_path):
    path, info = tmp_path / "both.tj", tmp_path / "info.json"
    for op, options in ((F.exp, {"user_info": {"at": X}, "enable_nchw4": True}), (F.sin, {"enable_metadata": False})):
        traced = tj.trace(op, capture_as_const=True)
        traced(X)
        traced.dump(path, append=True, strip_info_file=info, append_json=True, **options)
    with path.open("rb") as file:
        first, second = G.load_graph(file), G.load_graph(file)
    flags = {"graph_modified": False, "optimized_for_inference": True, "enable_nchw4": True}
    assert_same((dict(first.metadata), second.metadata), ({"user_info": {"at": X}, **flags}, None))
    assert_same((tj.load(path)(X), second.graph(X)), (np.exp(X), np.sin(X)))
    assert json.loads(info.read_text())["elemwise_modes"] == ["EXP", "SIN"]


class Noisy:
    def __reduce__(self):
        return print, ("unpickled",)


def test_user_info_is_unpickled_only_when_it_is_read(capsys):
    contents = dumped(F.exp, user_info=Noisy())[0].getvalue()
    tj.load(io.BytesIO(contents))(X), cgtools.GraphInference(io.BytesIO(contents)).run(X)
    metadata = G.load_graph(io.BytesIO(contents)).metadata
    assert ("user_info" in metadata, "user_info" in repr(metadata), capsys.readouterr().out) == (True, True, "")
    assert (metadata["user_info"], capsys.readouterr().out) == (None, "unpickled\n")


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (M.BatchNorm1d(3), {}, RuntimeError, "training mode"),
        (F.exp, {"enable_magic": True}, ValueError, "an inference option must be one of"),
        (F.exp, {"input_data": ["cat.jpg"]}, ValueError, r"takes \.npy files"),
        (F.exp, {"input_data": ["y:#rand(0,1)"]}, ValueError, "one source for each of"),
        (lambda x: F.dropout(x, 0.5), {"input_data": ["#rand(0,1)"]}, ValueError, "need no_assert"),
        (lambda x: {"y": x}, {"output_names": "z"}, TypeError, "returns a dict"),
    ],
)
def test_refusals(function, options, error, message):
    with pytest.raises(error, match=message):
        dumped(function, **options)


def test_the_global_symbolic_shape_is_a_default_for_trace():
    former = set_symbolic_shape(True)
    try:
        file, _ = dumped(lambda x: x / x.shape[0])
    finally:
        set_symbolic_shape(former)
    assert_same(tj.load(file)(X[:2]), X[:2] / 2)


@pytest.mark.parametrize("interpret", [False, True])
def test_subgraph_fn(interpret):
    builds = []

    @subgraph_fn("Center", "float32", "cpux", 2, jit_fusion=True, interpret=interpret)
    def center(inputs, f, c):
        builds.append(1)
        x, gain = inputs
        rows = f("[:?]", f(builtin.GetVarShape(), x), c(1, dtype="int32"))
        total = f(builtin.Reduce(mode="sum"), x, c((1, 3), dtype="int32"))
        mean = f("/", total, f(builtin.TypeCvt(dtype="float32"), rows))
        return (f("fma3", f("switch_gt0", x, f("-", x, mean)), gain, c(1)), mean), (True, False)

    traced = tj.trace(center, symbolic=True)
    for x in (X, normal(7, 3), normal(9, 3), normal(5, 3)):
        mean = x.mean(0, keepdims=True)
        for op in (center, traced):
            assert_same(op(tj.Tensor(x), tj.Tensor(X[0])), (np.where(x > 0, x - mean, 0) * X[0] + 1, mean))
    assert (len(builds), is_skipped(traced)) == ((8, False) if interpret else (1, True))


def test_operator_objects():
    @subgraph_fn("Softplus", "float32", None, 1, custom_grad=True)
    def softplus(inputs, f, c):
        (gradient,) = yield [f("log1p", f(builtin.Elemwise("exp"), *inputs))]
        yield [gradient]

    assert_same(softplus(X), (np.logaddexp(X, 0),))
    assert_same(apply(builtin.Elemwise(builtin.Elemwise.Mode.NEGATE), X), (-X,))
    assert_same(M.Elemwise("fuse_add_relu")(tj.Tensor(X), 1), np.maximum(X + 1, 0))
