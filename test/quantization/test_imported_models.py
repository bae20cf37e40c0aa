"""ONNX models: those that `quantize` is given, and those that come quantized."""

import io

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from quantized_models import assert_same_rounding, normal, on_cpu, on_row_grids, per_channel, products_of

import tracejit as tj
from tracejit.quantization import quantize

RNG = np.random.default_rng(0)


def proto_of(text, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> main {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return proto


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def test_a_model_keeps_its_names_and_dynamic_axes():
    weight, x = normal(20, 64), normal(8, 64)
    text = "(float[batch, 64] data) => (float[batch, 20] scores) {scores = Gemm<transB = 1>(data, dense)}"
    model = tj.onnx.load(proto_of(text, dense=weight))
    fast, report = quantize(model, [{"data": x}, x[:2]], activations="dynamic")
    assert [layer.name for layer in report.layers] == ["dense"] and fast.inputs == model.inputs
    fast.dump(file := io.BytesIO())
    file.seek(0)
    for each in (fast, tj.load(file)):
        assert_same_rounding(each(data=x[:5]), on_row_grids(x[:5]) @ per_channel(weight).T)
    np.testing.assert_allclose(model(x), x @ weight.T, atol=1e-4)
    file.seek(0)
    with pytest.raises(TypeError, match="a loaded file is compiled code"):
        quantize(tj.load(file), [x])


def _matmul_integer(dtype, zero):
    text = "(uint8[5, 64] x) => (int32[5, 24] y) {y = MatMulInteger(x, w, xz, wz)}"
    return proto_of(text, w=integers(dtype, 64, 24), xz=np.uint8(7), wz=np.asarray(zero, dtype)), integers("u1", 5, 64)


def _dynamic():
    text = """(float[5, 64] x) => (float[5, 24] y) {
        q, step, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero, wz)
        f = Cast<to = 1>(sums)  steps = Mul(step, ws)  y = Mul(f, steps)}"""
    return proto_of(text, w=integers("i1", 64, 24), wz=np.zeros(24, "i1"), ws=abs(normal(24))), normal(5, 64)


def _pairs(columns):
    text = f"""(float[5, 64] x) => (float[5, {columns}] y) {{
        q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
        b = DequantizeLinear<axis = 1>(w, ws, wz)  y = MatMul(a, b)}}"""
    weights = {"w": integers("i1", 64, columns), "ws": abs(normal(columns)), "wz": np.zeros(columns, "i1")}
    return proto_of(text, step=np.float32(1 / 32), zero=np.int8(-3), **weights), normal(5, 64)


def _convolution(op, result):
    text = f"(uint8[1, 8, 6, 6] x) => ({result}[1, 24, 6, 6] y) {{y = {op}}}"
    weights = {
        "w": integers("i1", 24, 8, 3, 3),
        "ws": 2 ** RNG.integers(-9, -6, 24).astype("f4"),
        "wz": np.zeros(24, "i1"),
    }
    numbers = {"step": np.float32(0.5), "zero": np.uint8(9), "ys": np.float32(4), "yz": np.uint8(128)}
    return proto_of(text, bias=integers("i2", 24).astype("i4"), **weights, **numbers), integers("u1", 1, 8, 6, 6)


def _qlinear_matmul():
    text = "(uint8[5, 64] x) => (uint8[5, 24] y) {y = QLinearMatMul(x, step, zero, w, ws, wz, ys, zero)}"
    numbers = {"step": np.float32(0.5), "zero": np.uint8(120), "ws": np.float32(1 / 64), "ys": np.float32(8)}
    return proto_of(text, w=integers("i1", 64, 24), wz=np.int8(0), **numbers), integers("u1", 5, 64)


def _blocks():
    text = """(float[1, 64] x) => (float[1, 24] y) {
        b = DequantizeLinear<axis = 0, block_size = 32>(w, ws)  y = MatMul(x, b)}"""
    return proto_of(text, w=integers("i1", 64, 24), ws=abs(normal(2, 24))), normal(1, 64)


QUANTIZED = {
    "MatMulInteger": _matmul_integer("i1", 0),
    "MatMulInteger, uint8 weights": _matmul_integer("u1", 131),
    "MatMulInteger, zero points": _matmul_integer("i1", np.arange(24)),
    "DynamicQuantizeLinear": _dynamic(),
    "Q/DQ": _pairs(24),
    "Q/DQ, wide": _pairs(1040),
    "QLinearMatMul": _qlinear_matmul(),
    "ConvInteger": _convolution("ConvInteger<pads = [1, 1, 1, 1]>(x, w, zero)", "int32"),
    "QLinearConv": _convolution("QLinearConv<pads = [1, 1, 1, 1]>(x, step, zero, w, ws, wz, ys, yz, bias)", "uint8"),
    "blocks": _blocks(),
}


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_quantized_model_gives_what_onnx_does(name):
    proto, x = QUANTIZED[name]
    (expected,), result = ReferenceEvaluator(proto).run(None, {"x": x}), tj.onnx.load(proto)(x)
    tolerance = 1e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, strict=True)


@on_cpu
@pytest.mark.parametrize("name", QUANTIZED)
def test_a_quantized_model_reads_integers(name):
    assert products_of(tj.onnx.load(QUANTIZED[name][0])) == [("f32" if name == "blocks" else "u8", "i8")]
