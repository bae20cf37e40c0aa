"""`trace_module`, and the graphs that it makes."""

import copy
import io
import pickle
import threading

import numpy as np
import pytest
from oracle import assert_same, is_skipped, normal

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit import traced_module
from tracejit.core._imperative_rt.core2 import apply
from tracejit.core.ops import builtin
from tracejit.functional import tanh
from tracejit.traced_module import TracedModule, trace_module

X, OTHER = normal(5, 4), normal(3, 4)
OUTSIDE = tj.Tensor(X[0])


class Block(M.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = M.Linear(4, 4), M.BatchNorm1d(4)

    def forward(self, x, gain=1):
        return F.relu(self.norm(self.fc(x))) * gain


class Net(M.Module):
    def __init__(self):
        super().__init__()
        self.first, self.rest = Block(), M.Sequential(Block(), M.Sigmoid())
        self.offsets = [tj.Parameter(X[1])]
        self.eval()

    def forward(self, x):
        return self.rest(self.first(x) + self.first(x, gain=2)) - self.offsets[0]


class Calls(M.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def run(module, *arrays):
    return module(*map(tj.Tensor, arrays))


def test_the_graph_lists_module_function_and_method_calls():
    traced = trace_module(Block(), tj.Tensor(X))
    assert [expr.statement() for expr in traced.graph.exprs()] == [
        "fc = getattr(self, 'fc')",
        "fc_out = fc(x)",
        "norm = getattr(self, 'norm')",
        "norm_out = norm(fc_out)",
        "relu_out = relu(norm_out)",
        "mul_out = relu_out.__mul__(1)",
    ]
    (output,) = traced.graph.outputs
    assert (output.shape, output.dtype, output.expr.inputs[0].users) == ((5, 4), np.float32, [output.expr])
    assert not traced.norm.running_mean.numpy().any()


@pytest.mark.parametrize(
    "change",
    [
        lambda traced: traced,
        TracedModule.flatten,
        copy.deepcopy,
        lambda traced: pickle.loads(pickle.dumps(traced)),
        lambda traced: pickle.loads(pickle.dumps(traced.flatten())),
        lambda traced: trace_module(M.Sequential(traced), tj.Tensor(X)).flatten(),
    ],
)
def test_it_computes_what_the_module_does_also_when_traced_and_dumped(change):
    net = Net()
    traced, expected = change(trace_module(net, tj.Tensor(X))), run(net, OTHER).numpy()
    assert_same(run(traced, OTHER), expected)
    assert_same([*traced.state_dict().values()], [*net.state_dict().values()])
    compiled, file = tj.trace(traced, capture_as_const=True), io.BytesIO()
    for _ in range(3):
        assert_same(run(compiled, OTHER), expected)
    assert is_skipped(compiled), compiled.explain().splitlines()[1]
    compiled.dump(file)
    assert_same(tj.load(io.BytesIO(file.getvalue()))(OTHER), expected)


def test_flatten_leaves_only_layers():
    graph = trace_module(Net(), tj.Tensor(X)).flatten().graph
    called = [expr.inputs[0].module_type for expr in graph.get_method_by_type("__call__")]
    assert called == [M.Linear, M.BatchNorm1d] * 3 + [M.Sigmoid]
    for items in (graph.nodes(), graph.exprs()):
        assert len(items.as_dict()) == len(items)


def update(x):
    y = F.zeros_like(x)
    y[1:, ::2] = x[:-1, 1::2]
    y += tj.Tensor([1.0])
    x *= 2
    return y


@traced_module.wrap
def in_numpy(x):
    return tj.Tensor(np.sort(x.numpy()))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: {"a": (tanh(x), None, 3), "b": [1 - x.T, x > 0, -x @ OUTSIDE]},
        lambda x: x.reshape(x.shape[0] * 2, -1)[: x.shape[0] - 1] / x.size + F.ones((*x.shape[:1], 1, 1)),
        lambda x: F.concat(F.split(x, 2, 1)[::-1], 1).astype("int32").sum(0) + tj.Tensor(x.shape[0]),
        lambda x: F.vision.interpolate(x[None, None], scale_factor=2) + F.nn.square_loss(x, OUTSIDE),
        lambda x: apply(builtin.Elemwise("add"), x, X[0])[0] + in_numpy(x),
        lambda x: x * 2 if x.shape[1] == 4 and x.ndim == 2 else x,
        lambda x: x + (x.shape[0] > 3),
        update,
    ],
)
def test_a_graph_serves_other_shapes(function):
    traced = pickle.loads(pickle.dumps(trace_module(Calls(function), tj.Tensor(X))))
    for array in (normal(7, 4), normal(7, 4)):
        ours, theirs = tj.Tensor(array), tj.Tensor(array)
        expected = traced_module.pytree.mapped(lambda y: y.numpy() if type(y) is tj.Tensor else y, function(theirs))
        assert_same((traced(ours), ours), (expected, theirs.numpy()))


@pytest.mark.parametrize(
    "function", [lambda x: x if x.sum() > 0 else -x, lambda x: x / len(x), lambda x: sum(row for row in x)]
)
def test_a_value_that_was_looked_at_is_checked(function):
    traced = trace_module(Calls(function), tj.Tensor(abs(X)))
    assert_same(run(traced, abs(X) * 2), run(function, abs(X) * 2).numpy())
    with pytest.raises(tj.TraceError, match=r"test_traced_module\.py:\d+: the module was traced where"):
        run(traced, -abs(OTHER))


def test_arguments_that_are_not_tensors_are_fixed():
    traced = trace_module(Calls(lambda pair, *, k: pair[0] * k - pair[1]), [tj.Tensor(X), tj.Tensor(X)], k=2)
    assert_same(traced([tj.Tensor(OTHER), OUTSIDE], k=2), OTHER * 2 - X[0])
    assert_same(trace_module(M.ReLU(), OUTSIDE)(inputs=tj.Tensor(X)), np.maximum(X, 0))
    with pytest.raises(TypeError, match="traced only for"):
        traced([OUTSIDE, OUTSIDE], k=3)


def test_a_graph_for_one_tensor_in_two_places_serves_no_other_call():
    class Outer(M.Module):
        def __init__(self):
            super().__init__()
            self.subtract = Calls(lambda a, b: a - 2 * b)

        def forward(self, a, b):
            return self.subtract(a, a) + self.subtract(a, b)

    x = tj.Tensor(X)
    traced = trace_module(Outer(), x, x)
    assert_same((run(traced, X, X[0]), run(traced.subtract, X, X[0])), (-2 * X[:1].repeat(5, 0), X - 2 * X[0]))


def test_finding_by_id():
    graph = trace_module(Block(), tj.Tensor(X)).graph
    relu = graph.get_function_by_type(F.relu).as_unique()
    assert graph.get_expr_by_id(relu._id).as_list() == [relu]
    assert graph.get_node_by_id([node._id for node in (*relu.inputs, *relu.outputs)]).as_count() == 2


def test_inserting_and_replacing():
    block = Block()
    traced, compiled = (module := trace_module(block, tj.Tensor(X))), tj.trace(module)
    graph = traced.graph
    for _ in range(3):
        run(compiled, X)
    (relu,) = graph.get_function_by_type(F.relu).as_unique().outputs
    traced.extra = [M.Sigmoid()]
    with graph.insert_exprs():
        fresh = graph.inputs[0].extra[0](F.neg(graph.get_node_by_name("fc_out").as_unique()))[:, :2] + 1
    graph.replace_node({relu: fresh})
    graph.compile()
    assert is_skipped(compiled)
    assert not graph.get_module_by_type(M.BatchNorm1d)
    expected = 1 / (1 + np.exp(run(block.fc, X).numpy()))[:, :2] + 1
    assert_same((run(traced, X), run(compiled, X)), (expected, expected))


def test_adding_inputs_and_outputs():
    traced = trace_module(Calls(F.exp), tj.Tensor(X))
    graph = traced.graph
    extra = graph.add_input_node((4,), name="extra")
    with graph.insert_exprs():
        total = graph.outputs[0] + extra
    graph.add_output_node(total)
    assert_same(run(traced, X, X[0]), (np.exp(X), np.exp(X) + X[0]))
    graph.reset_outputs({"total": total})
    assert_same(run(traced, X, X[0]), {"total": np.exp(X) + X[0]})


def test_a_builtin_class_is_one_call():
    opaque = traced_module.register_as_builtin(type("Opaque", (Block,), {}))
    assert len(trace_module(M.Sequential(opaque()), tj.Tensor(X)).graph.exprs()) == 2


def test_other_threads_and_later_code_are_not_recorded():
    def forward(x):
        thread = threading.Thread(target=lambda: F.exp(OUTSIDE) + 1)
        thread.start()
        thread.join()
        return tanh(x)

    before = (dict(vars(tj.Tensor)), F.exp, tanh)
    assert len(trace_module(Calls(forward), tj.Tensor(X)).graph.exprs()) == 1
    assert (dict(vars(tj.Tensor)), F.exp, tanh) == before


@pytest.mark.parametrize("checker", [None, "enable_expr_checker", "disable_default_checker"])
def test_checkers(checker, monkeypatch):
    monkeypatch.setattr(traced_module.traced_module, "_checks", {"result": True, "exprs": False})
    calls = []
    changing = Calls(traced_module.wrap(lambda x: x * (1 if calls.append(0) or len(calls) == 1 else 2)))
    getattr(traced_module, checker)() if checker else None
    assert len(trace_module(M.Sequential(Block(), M.Dropout(0.5)), tj.Tensor(X)).graph.exprs()) == 10
    if checker == "disable_default_checker":
        assert_same(run(trace_module(changing, tj.Tensor(X)), X), X * 2)
    else:
        with pytest.raises(tj.TraceError, match="gives other values"):
            trace_module(changing, tj.Tensor(X))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.cond(x.sum() > 0, lambda: x, lambda: -x), "cannot see into what cond calls"),
        (lambda x: tj.from_dlpack(X) + x, "code that it cannot see"),
        (lambda x: {x}, "cannot see into the set"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(tj.TraceError, match=message):
        trace_module(Calls(function), tj.Tensor(X))


class Reversal(tj.autodiff.Function):
    def forward(self, x):
        return x * 1

    def backward(self, grad):
        return -grad


def module_of(forward):
    return type("Model", (M.Module,), {"forward": lambda self, x: forward(x)})()


def test_a_function_keeps_its_own_gradient():
    traced = trace_module(module_of(lambda x: Reversal()(x)), F.ones(2))
    assert tj.grad(lambda x: traced(x).sum())(F.ones(2)).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("forward", "other"),
    [
        (lambda x: F.concat(F.split(x, x.shape[0])), (3, 2)),
        (lambda x: x.sum() / (x.shape[-1] >> 1), (2, 1, 3)),
        (lambda x: x * np.from_dlpack(x).sum(), (2, 2)),
    ],
)
def test_what_was_taken_apart_or_read_is_checked(forward, other):
    traced = trace_module(module_of(forward), F.ones((2, 2)))
    assert_same(traced(F.ones((2, 2))), forward(F.ones((2, 2))))
    with pytest.raises(tj.TraceError, match="was traced"):
        traced(F.zeros(other))
