"""If, Loop, Scan and functions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_models import assert_close, dumped, load, model
from oracle import normal

import tracejit as tj


def branch(condition, then, otherwise):
    return f"y = If({condition}) <then_branch = a () => (r) {{ {then} }}, else_branch = b () => (r) {{ {otherwise} }}>"


def test_only_the_taken_branch_runs():
    text = (
        f"(bool c, float[n] x, int64 i) => (y) {{ e = Exp(x)  {branch('c', 'r = Gather(e, i)', 'r = Identity(w)')} }}"
    )
    graph, x = dumped(load(text, w=np.float32(7))), normal(3)
    assert_close(graph(True, x, 2), np.exp(x[2]))
    assert graph(False, x, 99) == 7


def test_a_branch_on_a_size_stays_in_the_graph():
    text = f"(float[n] x) => (y) {{ s = Size(x)  c = Greater(s, three)  {branch('c', 'r = Neg(x)', 'r = Abs(x)')} }}"
    graph = dumped(load(text, three=3))
    assert_array_equal(graph(normal(4)), -normal(4))
    assert_array_equal(graph(normal(3)), abs(normal(3)))


def test_the_other_branch_need_not_suit_the_sizes():
    by_size = f"(float[n] x) => (y) {{ s = Size(x)  c = Greater(s, o)  {branch('c', 'r = Div(k, s)', 'r = Neg(k)')} }}"
    imported = load(by_size, o=0, k=12)
    assert [imported(normal(n)) for n in (0, 4, 0)] == [-12, 3, -12]
    by_data = load(f"(bool c, float[n] x) => (y) {{ {branch('c', 'r = Gather(x, k)', 'r = Neg(x)')} }}", k=[4])
    assert_array_equal(by_data(False, normal(2)), -normal(2))
    assert_array_equal(by_data(True, normal(5)), normal(5)[4:])
    with pytest.raises(IndexError):
        by_data(True, normal(2))


def test_branches_of_different_rank_are_chosen_by_size():
    """This is how PyTorch writes `squeeze`."""
    squeeze = branch("c", "r = Squeeze(x, zero)", "r = Identity(x)")
    imported = load(
        f"(float[n, 2] x) => (y) {{ s = Shape<end = 1>(x)  c = Equal(s, one)  {squeeze} }}", zero=[0], one=[1]
    )
    for rows in (1, 3, 1, 4):
        assert_array_equal(imported(normal(rows, 2)), normal(rows, 2).squeeze(), strict=True)
    assert imported.stats.compiles == 2
    with pytest.raises(tj.ShapeError):
        dumped(imported)(normal(1, 2))


def test_branches_of_different_rank_are_chosen_by_data():
    imported = load(
        f"(bool c, float[2, 3] x) => (y) {{ {branch('c', 'r = ReduceMax<keepdims = 0>(x)', 'r = Neg(x)')} }}"
    )
    x = normal(2, 3)
    assert_array_equal(imported(True, x), x.max(), strict=True)
    assert_array_equal(imported(False, x), -x, strict=True)


DOUBLING = """(int64 limit, bool starts, float[n] x) => (last, all) {{
    last, all = Loop({}, starts, x) <body = step (i, going, old) => (goes, new, row) {{
        new = Add(old, old)  f = CastLike(i, x)  row = Mul(new, f)  {} }}> }}"""
WHILE_SMALL = "peak = ReduceMax<keepdims = 0>(new)  goes = Less(peak, bound)"


@pytest.mark.parametrize(
    ("limit", "test", "rounds"),
    [
        ("limit", "goes = Identity(going)", {(7, True): 7, (0, True): 0, (-1, True): 0, (7, False): 0}),
        ("limit", WHILE_SMALL, {(2**63 - 1, True): 4, (2, True): 2, (7, False): 0}),
        ('""', WHILE_SMALL, {(0, True): 4, (0, False): 0}),
    ],
)
def test_loops(limit, test, rounds):
    graph, x = dumped(load(DOUBLING.format(limit, test), bound=np.float32(20))), np.float32([1, 2])
    for arguments, count in rounds.items():
        last, stacked = graph(*arguments, x)
        assert_array_equal(last, x * 2**count)
        assert stacked.tolist() == [(x * 2 ** (i + 1) * i).tolist() for i in range(count)]


def test_a_counted_loop_writes_its_rows_in_place():
    assert "concat" not in load(DOUBLING.format("limit", "goes = Identity(going)")).ir()


def test_a_carried_value_may_grow():
    text = """(int64 n, float[1] x) => (y) {
        y = Loop(n, "", x) <body = step (i, going, old) => (going, new) { new = Concat<axis = 0>(old, x) }> }"""
    assert dumped(load(text))(3, [5]).tolist() == [5] * 4


def test_a_loop_that_builds_a_sequence_is_unrolled():
    text = """(float[2] x) => (y) {
        empty = SequenceEmpty()
        all = Loop(three, "", empty) <body = step (i, going, old) => (going, new) {
            f = CastLike(i, x)  item = Mul(x, f)  new = SequenceInsert(old, item) }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }"""
    assert dumped(load(text, three=3))([1, 2]).tolist() == [[0, 0], [1, 2], [2, 4]]


def test_scan_axes_and_directions():
    text = """(float[3] start, float[3, n] x) => (total, sums) {
        total, sums = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (old, column) => (new, shown) { new = Add(old, column)  shown = Neg(new) }> }"""
    x = normal(3, 5)
    assert_close(dumped(load(text))([0, 0, 0], x), (x.sum(1), -x[:, ::-1].cumsum(1)[:, ::-1]))


FUNCTIONS = """
    <domain: "mine", opset_import: ["": 11]>
    Leak <slope: float = 0.5> (x, bound) => (y, unused) {
        a = LeakyRelu<alpha: float = @slope>(x)  y = Clip(a, bound)  unused = Neg(x) }
    <domain: "mine", opset_import: ["": 11, "mine": 1]>
    Outer <slope> (x) => (y) { a = mine.Leak<slope: float = @slope>(x)  y = Softmax(a) }
    <domain: "mine", opset_import: ["mine": 1]>
    Endless (x) => (y) { y = mine.Endless(x) }"""


def with_functions(body):
    return tj.onnx.load(
        model(f"(float[2, 3, 4] x) => (y) {{ {body} }} {FUNCTIONS}", 11, ', "mine": 1', low=np.float32(-0.1))
    )


def test_functions_bind_attributes_and_optional_inputs():
    x = normal(2, 3, 4)
    assert_close(with_functions("y = mine.Leak(x)")(x), np.maximum(x, 0.5 * x))
    assert_close(with_functions("y = mine.Leak<slope = 0.25>(x, low)")(x), np.maximum(x, 0.25 * x).clip(-0.1))
    for given, slope in (("", 0.5), ("<slope = 0.25>", 0.25)):
        weights = np.exp(np.maximum(x, slope * x))
        assert_close(with_functions(f"y = mine.Outer{given}(x)")(x), weights / weights.sum((1, 2), keepdims=True))


def test_a_function_that_calls_itself():
    with pytest.raises(tj.onnx.ModelError, match=r"mine\.Endless calls itself"):
        with_functions("y = mine.Endless(x)")
