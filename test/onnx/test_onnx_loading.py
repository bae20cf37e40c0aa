"""Reading files, calling a model, and refusing what is wrong."""

import gc
import io
import re
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from onnx_models import assert_close, dumped, load, model
from oracle import normal

import tracejit as tj

X, W = normal(3, 100), normal(100, 80)
LINEAR = "(float[batch, 100] x) => (float[batch, 80] y) { y = MatMul(x, w) }"
PAIR = "(float[n] a, float[n] b) => (float[n] sum, float[n] index) { sum = Add(a, b)  index = Sub(a, b) }"


def save_with_side_file(folder, location="weights.bin", offset=13):
    proto = model(LINEAR)
    weight = proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=W.shape, data_location="EXTERNAL")
    for key, value in {"location": location, "offset": offset, "length": W.nbytes}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir()
    (folder / "weights.bin").write_bytes(bytes(13) + W.tobytes())
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_each_kind_of_source(tmp_path):
    proto = model(LINEAR, w=W)
    onnx.save(proto, path := tmp_path / "model.onnx")
    for source in (path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), proto):
        assert_close(tj.onnx.load(source)(X), X @ W)
    assert proto == model(LINEAR, w=W)


def test_a_side_file_is_found_from_another_folder(tmp_path, monkeypatch):
    save_with_side_file(tmp_path / "saved")
    monkeypatch.chdir(tmp_path)
    assert_close(tj.onnx.load("saved/model.onnx")(X), X @ W)


def test_a_side_file_is_beside_a_link_and_not_its_target(tmp_path):
    path = save_with_side_file(tmp_path / "saved")
    path.symlink_to(path.rename(tmp_path / "blob"))
    assert_close(tj.onnx.load(path)(X), X @ W)


def test_a_missing_side_file_is_named(tmp_path):
    path = save_with_side_file(tmp_path / "saved", "gone.bin")
    with pytest.raises(FileNotFoundError, match=re.escape(f"'w' is in {path.parent / 'gone.bin'}")):
        tj.onnx.load(path)
    with pytest.raises(tj.onnx.ModelError, match="load the model by its path"):
        tj.onnx.load(path.read_bytes())


def test_a_short_side_file(tmp_path):
    with pytest.raises(tj.onnx.ModelError, match=r"needs 32000 bytes at offset 14 .* has 31999"):
        tj.onnx.load(save_with_side_file(tmp_path / "saved", offset=14))


def test_a_side_file_must_be_in_the_folder(tmp_path):
    outside = save_with_side_file(tmp_path / "other").with_name("weights.bin")
    for number, location in enumerate(["../other/weights.bin", "a/../../other/weights.bin", outside]):
        with pytest.raises(tj.onnx.ModelError, match="not a file in the model's folder"):
            tj.onnx.load(save_with_side_file(tmp_path / str(number), location))


def test_only_one_weight_at_a_time_is_held_outside_its_tensor(tmp_path):
    weights = {f"w{i}": np.full((512, 512), i, np.float32) for i in range(8)}
    onnx.save(model(f"() => (y) {{ y = Sum({', '.join(weights)}) }}", **weights), path := tmp_path / "model.onnx")
    proto, _ = tj.onnx.reading.read_model(path)
    assert proto.ByteSize() < 2000
    tracemalloc.start()
    imported = tj.onnx.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * weights["w0"].nbytes
    path.unlink()
    assert_array_equal(imported(), sum(weights.values()))


def test_weights_in_typed_fields_and_sparse_ones(tmp_path):
    proto = model("(float[3, 100] x) => (y) { p = MatMul(x, w)  y = Add(p, b) }")
    proto.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, W.shape, W.ravel().tolist()))
    values, places = (
        numpy_helper.from_array(np.float32([5, 7]), "b"),
        numpy_helper.from_array(np.int64([[0, 1], [2, 3]])),
    )
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3, 80]))
    onnx.save(proto, path := tmp_path / "model.onnx")
    expected = X @ W
    expected[[0, 2], [1, 3]] += [5, 7]
    assert_close(tj.onnx.load(path)(X), expected)


def test_a_damaged_file(tmp_path):
    contents, path = model(LINEAR, w=W).SerializeToString(), tmp_path / "model.onnx"
    for damaged in (b"", b"not a model at all", contents[:40], contents[:-1000], b"\xff" * 100):
        path.write_bytes(damaged)
        for source in (path, damaged):
            with pytest.raises(tj.onnx.ModelError, match="is not an ONNX model"):
                tj.onnx.load(source)
    with pytest.raises(FileNotFoundError):
        tj.onnx.load(tmp_path / "none.onnx")
    with pytest.raises(TypeError, match="not int"):
        tj.onnx.load(3)


def test_an_initializer_that_is_listed_as_an_input():
    imported = load("(float[1] w, float[1] x) => (float[1] y) { y = Add(x, w) }", w=np.float32([10]))
    assert [port.name for port in imported.inputs] == ["x"]
    assert imported([1]).tolist() == dumped(imported)([1]).tolist() == [11]
    assert imported([1], w=[20]).tolist() == dumped(imported)(x=[1], w=[20]).tolist() == [21]
    assert imported(x=[1]).tolist() == [11]


def test_inputs_and_outputs_by_position_and_name():
    imported, (a, b) = load(PAIR), normal(2, 5)
    for results in (imported(a, b), imported(a, b=b), imported(b=b, a=a), dumped(imported)(b=b, a=a)):
        assert_close((results.sum, results["index"]), (a + b, a - b))
        assert results.index is results[1]
    assert repr(imported) == "Model(a: float32[n], b: float32[n]) -> (sum: float32[n], index: float32[n])"


def test_kinds_of_arrays():
    imported, a = load(PAIR), normal(6)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1)
    for given in (a, a.tolist(), np.repeat(a, 2)[::2], unaligned, a.view(np.recarray)):
        result = imported(given, a).sum
        assert type(result) is np.ndarray
        assert_array_equal(result, 2 * a)
    result = imported(tj.Tensor(a), a).sum
    assert type(result) is tj.Tensor
    assert_array_equal(result.numpy(), 2 * a)


def test_bfloat16_arrays_are_read_on_each_call():
    imported, x = load("(bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }"), np.zeros(2, ml_dtypes.bfloat16)
    for value in range(3):
        x[:] = value
        assert_array_equal(imported(x), -x, strict=True)


def test_results_are_the_callers_own():
    imported = load("(float[2] x) => (same, weight) { same = Identity(x)  weight = Identity(w) }", w=np.float32([1, 2]))
    x = np.float32([3, 4])
    for _ in range(3):
        results = imported(x)
        assert [each.tolist() for each in results] == [[3, 4], [1, 2]]
        for each in results:
            each[:] = 0


def test_the_body_runs_once_and_its_nodes_fuse():
    imported = load("(float[n] x) => (y) {\n a = Exp(x)  b = Add(a, x)  y = Relu(b) }")
    for length in (1, 5, 700, 0):
        x = normal(length)
        assert_close(imported(x), np.maximum(np.exp(x) + x, 0))
    assert (imported.stats.compiles, imported.stats.body_runs, imported.stats.kernels) == (1, 1, 1)
    assert "tj.exp" in imported.ir()
    assert "<main>:1" in imported.explain()


def test_a_report_is_timed_on_zeros_or_on_its_arguments(tmp_path):
    imported, page = load("(float[9] x) => (y) { a = Exp(x)  y = Sin(a) }"), tmp_path / "report.html"
    imported.report(page)
    assert all(text in page.read_text() for text in ("exp, sin", "on zeros"))
    imported.report(page, normal(9))
    assert "on the arguments of report()" in page.read_text()


def test_options_reach_the_trace():
    imported = tj.onnx.load(model("(float[9] x) => (y) { a = Exp(x)  y = Sin(a) }"), opt_level=0, profiling=True)
    imported(normal(9))
    assert [launch["line"] for launch in imported.get_profile()["profiler"]] == ["<main>:1", "<main>:2"]
    with pytest.raises(TypeError, match="no option 'symbolic'"):
        tj.onnx.load(model(PAIR), symbolic=False)


def test_inside_another_trace():
    imported = load(LINEAR, w=W)
    traced = tj.trace(lambda x: np.tanh(imported(x * 2)), capture_as_const=True)
    assert_close(traced(X), np.tanh(2 * X @ W), 1e-4)
    assert_close(dumped(traced)(X), np.tanh(2 * X @ W), 1e-4)


def test_on_a_gpu():
    text = "(float[batch, 100] x) => (y) { p = MatMul(x, w)  y = Mul(p, two) }"
    imported = tj.onnx.load(model(text, w=W, two=np.float32(2)), device="gpu0")
    assert_close(imported(X), X @ W * 2, 1e-4)
    assert ".entry" in imported.ir("ptx")
    assert imported(tj.Tensor(X)).device == "gpu0"
    assert_close(dumped(imported)(X[:2]), X[:2] @ W * 2, 1e-4)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, r"takes \['x'\], but got 0 by position"),
        ((X, X), {}, TypeError, "got 2 by position"),
        ((X,), {"x": X}, TypeError, r"\['x'\] by name"),
        ((X,), {"w": W}, TypeError, r"\['w'\] by name"),
        ((None,), {}, TypeError, "'x' must be an array, not NoneType"),
        ((X.astype(float),), {}, TypeError, r"'x' must be float32\[batch, 100\], not float64\[3, 100\]"),
        ((X.astype(">f4"),), {}, TypeError, "not >f4"),
        ((X[:, :7],), {}, tj.ShapeError, r"not float32\[3, 7\]"),
        ((X[0],), {}, tj.ShapeError, r"not float32\[100\]"),
        ((X[0, 0],), {}, tj.ShapeError, r"not float32\[\]"),
    ],
)
def test_a_bad_call(args, kwargs, error, message):
    imported = load(LINEAR, w=W)
    imported(X)
    with pytest.raises(error, match=message):
        imported(*args, **kwargs)
    assert_close(imported(X), X @ W)


def test_all_that_is_unsupported_is_listed():
    proto = model(
        """(float[2] x, bool c, seq(float[2]) s) => (y) {
            a = com.example.Fancy(x)
            b = com.example.Fancy(a)
            d = Cast<to = 17>(b)
            e = Relu<leak = 1>(d)
            y = If(c) <then_branch = t () => (r) { r = StringSplit(e) }, else_branch = f () => (r) { r = Unknown(w) }>
        }""",
        21,
        ', "com.example": 1',
        w=np.zeros(2, ml_dtypes.int4),
    )
    with pytest.raises(tj.onnx.UnsupportedError) as caught:
        tj.onnx.load(proto)
    assert str(caught.value).split("\n  ")[1:] == [
        "an input or output of sequence type",
        "the attribute leak of Relu",
        "the op StringSplit of opset 21",
        "the op Unknown of opset 21",
        "the op com.example.Fancy of opset 1, 2 times",
        "the type float8e4m3fn",
        "the type int4",
    ]


@pytest.mark.parametrize(("op", "opset"), [("Add", 6), ("Add", 999), ("Gelu", 19), ("Swish", 999)])
def test_an_op_is_not_taken_from_another_opset(op, opset):
    with pytest.raises(tj.onnx.UnsupportedError, match=f"the op {op} of opset {opset}"):
        load(f"(float[2] x) => (y) {{ y = {op}({'x, x' if op == 'Add' else 'x'}) }}", opset)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, nothing)", "reads 'nothing' before"),
        ("y = Neg(later)  later = Neg(x)", "reads 'later' before"),
        ("y = other.Op(x)", "imports no opset"),
        ("y = Add(x)", "Add takes 2 inputs, but has 1"),
        ("y = Concat(x, x)", "Concat needs the attribute axis"),
    ],
)
def test_a_broken_graph(body, message):
    with pytest.raises(tj.onnx.ModelError, match=message):
        load(f"(float[2] x) => (y) {{ {body} }}")


def test_an_error_names_its_node():
    imported = load("(float[3, 100] x) => (y) { a = Neg(x)  [bad] y = MatMul(a, a) }")
    with pytest.raises(tj.ShapeError, match="<main>:2: matmul: inner sizes differ") as caught:
        imported(X)
    assert caught.value.__notes__ == ["in node 2, MatMul 'bad'"]


def test_a_file_names_the_node_of_a_bad_index():
    graph = dumped(load("(int64[n] i) => (y) { j = Abs(i)  y = Gather(w, j) }", w=W))
    assert_array_equal(graph([-3, 99]), W[[3, 99]])
    with pytest.raises(IndexError, match="<main>:2"):
        graph([100])


def test_a_dropped_model_is_freed():
    imported = load(LINEAR, w=W)
    imported(X)
    alive = weakref.ref(imported)
    del imported
    gc.collect()
    assert alive() is None


def test_threads_share_a_cold_model():
    imported, batches = load(LINEAR, w=W), [normal(rows, 100) for rows in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        assert_close(tuple(pool.map(imported, batches)), tuple(x @ W for x in batches), 1e-4)
