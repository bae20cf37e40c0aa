"""Dynamic axes, and the arithmetic that exporters write on shapes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_models import assert_close, dumped, load, model, reference
from oracle import normal

import tracejit as tj

NUMBERS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "three": [3],
    "minus": [-1],
    "end": [2**63 - 1],
    "first": 0,
    "second": 1,
}
FLOATS = {"half": np.float32(0.5), "third": np.float32(3), "scale": np.float32([1, 1.5])}


@pytest.mark.parametrize(
    "body",
    [
        "n = Gather(s, second)  u = Unsqueeze(n, zero)  t = Concat<axis = 0>(u, minus)  y = Reshape(x, t)",
        "n = ReduceProd(s)  y = Reshape(x, n)",
        "t = Concat<axis = 0>(zero, minus, one)  y = Reshape(x, t)",
        # How PyTorch writes `expand`.
        """t = Concat<axis = 0>(two, minus, columns)  k = Shape(t)  ones = ConstantOfShape<value = int64[1] {1}>(k)
           marks = Mul(ones, minus)  keeps = Equal(t, marks)  u = Where(keeps, ones, t)  y = Expand(x, u)""",
        # Padding to a multiple, as for windows.
        """m = Mod(columns, three)  d = Sub(three, m)  r = Mod(d, three)
           p = Concat<axis = 0>(zero, zero, zero, r)  y = Pad(x, p)""",
        "h = Div(columns, two)  y = Slice(x, h, end, one)",
        "f = Cast<to = 1>(columns)  h = Mul(f, half)  c = Ceil(h)  k = Cast<to = 7>(c)  y = Slice(x, zero, k, one)",
        "f = Cast<to = 1>(columns)  h = Div(f, third)  k = Cast<to = 7>(h)  y = Slice(x, zero, k, one)",
        "f = Cast<to = 1>(s)  h = Mul(f, scale)  c = Floor(h)  k = Cast<to = 7>(c)  y = ConstantOfShape(k)",
        "is = Greater(columns, three)  k = Where(is, three, columns)  y = Slice(x, zero, k, one)",
        "k = Min(columns, three)  y, rest = TopK(x, k)",
        "n = Gather(s, second)  r = Range(first, n, second)  f = CastLike(r, x)  y = Add(x, f)",
        "a, b = Split<num_outputs = 2>(s)  t = Concat<axis = 0>(b, a)  y = Reshape(x, t)",
        "t = Slice(s, minus, low, zero, minus)  y = Tile(x, t)",
    ],
)
def test_shape_arithmetic_leaves_only_symbolic_sizes(body):
    text = f"(float[rows, columns] x) => (y) {{ s = Shape(x)  columns = Shape<start = 1>(x)  {body} }}"
    proto = model(text, low=[-(2**63)], **NUMBERS, **FLOATS)
    imported = tj.onnx.load(proto)
    graph = dumped(imported)
    for shape in [(2, 7), (1, 1), (5, 3), (3, 64), (4, 2)]:
        x = normal(*shape)
        assert_array_equal(imported(x), reference(proto, x), strict=True)
        assert_array_equal(graph(x), reference(proto, x), strict=True)
    assert imported.stats.compiles == 1
    assert "bind_size" not in imported.ir("traced")


def test_sizes_as_results():
    text = """(float[n] x) => (d, q, r, below) {
        s = Shape(x)  d = Sub(three, s)  q = Div(d, two)  r = Mod<fmod = 1>(d, two)  below = Less(d, zero) }"""
    imported = load(text, **NUMBERS)
    for n, expected in {0: [3, 1, 1, False], 3: [0, 0, 0, False], 8: [-5, -2, -1, True]}.items():
        assert [each.item() for each in imported(normal(n))] == expected
    assert dumped(imported)(normal(0))[1].item() == 1


def test_sizes_fix_and_bound_axes():
    proto = model("(float[batch, length, ?] x) => (float[batch, length, ?] y) { y = Neg(x) }")
    graph = dumped(tj.onnx.load(proto, sizes={"batch": 1, "length": tj.Dim("length", max=8)}))
    assert graph.inputs[0].shape == (1, "length", "x.2")
    assert_array_equal(graph(normal(1, 8, 3)), -normal(1, 8, 3))
    with pytest.raises(tj.ShapeError):
        graph(normal(1, 9, 3))
    with pytest.raises(ValueError, match=r"no dynamic axis 'size'; its inputs have \['batch', 'length', 'x.2'\]"):
        tj.onnx.load(proto, sizes={"size": 1})
    with pytest.raises(ValueError, match="must be an int from 0 on or a Dim, not -1"):
        tj.onnx.load(proto, sizes={"batch": -1})


def test_axes_of_one_name_must_agree():
    with pytest.raises(ValueError, match="the axis 'n' has size 3 in one place and 2 in another"):
        load("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }")(normal(2), normal(3))


def test_an_input_of_any_rank():
    imported = load("(float[] x) => (y) { y = Neg(x) }")
    with pytest.raises(ValueError, match="does not give the rank and type of 'x'"):
        imported.ir()
    for x in (normal(2), normal(3, 4), normal(5)):
        assert_array_equal(imported(x), -x)


def test_made_up_inputs_that_do_not_suit_the_model_say_so():
    with pytest.raises(tj.ShapeError) as caught:
        dumped(load("(float[n] x) => (y) { y = Reshape(x, three) }", **NUMBERS))
    assert "Call the model first" in caught.value.__notes__[-1]


def test_a_shape_that_is_data_needs_one_graph():
    imported, x = load("(float[2, 6] x, int64[2] s) => (y) { y = Reshape(x, s) }"), normal(2, 6)
    imported(x, [3, 4])
    for given, shape in {(4, 3): (4, 3), (-1, 2): (6, 2), (0, -1): (2, 6)}.items():
        assert_array_equal(dumped(imported)(x, given), x.reshape(shape))
    with pytest.raises(tj.ShapeError):
        imported(x, [5, 5])
    assert imported.stats.compiles == 1


def test_known_sizes_stay_known_beside_a_count():
    text = """(float[n, 3] x, bool[n] mask) => (y) {
        kept = Compress<axis = 0>(x, mask)  ones = Cast<to = 7>(mask)  count = ReduceSum(ones)
        t = Concat<axis = 0>(count, one, three)  rows = Reshape(kept, t)
        y = Einsum<equation = "nij,nj->ni">(rows, kept) }"""
    graph, x = dumped(load(text, **NUMBERS)), normal(4, 3)
    assert graph.outputs[0].shape[1] == 1
    for mask in (np.bool_([1, 0, 1, 1]), np.bool_([0, 0, 0, 0])):
        assert_close(graph(x, mask), (x[mask] ** 2).sum(1, keepdims=True))


def test_an_input_that_decides_the_structure_is_frozen_and_checked():
    imported, x = load("(float[2, 3] x, int64[1] a) => (y) { b = Neg(a)  y = ReduceSum(x, b) }"), normal(2, 3)
    for axis in (1, 2) * 4:
        assert_close(imported(x, [axis]), x.sum(-axis, keepdims=True))
    assert imported.stats.body_runs == 3  # The first found out.
    graph = dumped(imported)
    assert_close(graph(x + 1, [2]), (x + 1).sum(0, keepdims=True))
    with pytest.raises(ValueError, match=r"compiled for a = \[2\], which decides its structure"):
        graph(x, [1])


def test_structure_that_depends_on_much_data_splits_the_graph():
    text = "(float[2, 100] x) => (y) { s = ReduceSum<keepdims = 0>(x, one)  a = ArgMax(s)  y = ReduceMax(x, a) }"
    imported, x = load(text, **NUMBERS), normal(2, 100)
    for given in (x, x[::-1], x):
        assert_array_equal(imported(given), given.max(given.sum(1).argmax(), keepdims=True))
    assert "<main>:3: the graph is split" in imported.explain()
    with pytest.raises(tj.TraceError, match="not one graph: <main>:3"):
        dumped(imported)


def test_the_maximum_of_what_a_mask_leaves():
    graph = dumped(load("(float[3] x, bool[3] mask) => (y) { kept = Compress(x, mask)  y = ReduceMax(kept) }"))
    assert graph([1, 5, 3], [True, False, True]).tolist() == [3]
    assert graph([1, 5, 3], [False] * 3).tolist() == [-np.inf]


def test_static_sequences():
    text = """(float[n, 6] x) => (y) {
        parts = SplitToSequence<axis = 1>(x, step)  last = SequenceAt(parts, back)  fewer = SequenceErase(parts)
        turned = SequenceInsert(fewer, last, first)  y = ConcatFromSequence<axis = 1>(turned) }"""
    assert_array_equal(dumped(load(text, step=4, back=-1, first=0))(normal(3, 6)), np.roll(normal(3, 6), 2, 1))
