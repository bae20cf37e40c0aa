"""Small models, from ONNX's text syntax."""

import io

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import tracejit as tj


def model(text, opset=18, imports="", **weights):
    """`text` begins with the graph's signature, and may go on to define functions."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{imports}]> main {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return proto


def load(text, opset=18, **weights):
    return tj.onnx.load(model(text, opset, **weights))


def reference(proto, *arrays):
    """What ONNX's own evaluator, in NumPy, gives."""
    results = ReferenceEvaluator(proto).run(None, dict(zip((p.name for p in proto.graph.input), arrays, strict=True)))
    return results[0] if len(results) == 1 else tuple(results)


def dumped(imported):
    file = io.BytesIO()
    imported.dump(file)
    file.seek(0)
    return tj.load(file)


def assert_close(results, expected, tolerance=1e-5):
    pairs = zip(results, expected, strict=True) if isinstance(expected, tuple) else [(results, expected)]
    for result, wanted in pairs:
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance, strict=True)
