"""The node tests that the `onnx` package ships. As a program, it runs them all in one way and prints the counts."""

import argparse
import collections
import copy
import functools
import io
import warnings

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import tracejit as tj

_NARROW = ("FLOAT8", "FLOAT6", "FLOAT4", "INT4", "INT2", "STRING")
_NARROW_TYPES = {code for name, code in TensorProto.DataType.items() if any(word in name for word in _NARROW)}
_OTHER_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview.training")
_OTHER_OPS = ("Sequence", "Optional", "ImageDecoder", "String")


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def is_in_scope(model):
    """All but strings, sequences, optionals, maps, image decoding, types under 8 bits, float8, training and ML."""
    return all(
        port.type.HasField("tensor_type") and port.type.tensor_type.elem_type not in _NARROW_TYPES
        for port in (*model.graph.input, *model.graph.output)
    ) and not any(
        node.domain in _OTHER_DOMAINS
        or (node.op_type != "ReverseSequence" and any(w in node.op_type for w in _OTHER_OPS))
        for node in _nodes(model.graph)
    )


@functools.cache
def cases():
    with warnings.catch_warnings():  # They compute their answers with NumPy, overflows included.
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node") if is_in_scope(case.model)}


def arrays(values):
    return [numpy_helper.to_array(each) if isinstance(each, TensorProto) else np.asarray(each) for each in values]


def from_dumped_file(model, inputs):
    imported, file = tj.onnx.load(model), io.BytesIO()
    imported(*inputs)
    imported.dump(file)
    file.seek(0)
    return _as_list(tj.load(file)(*inputs))


def _as_list(results):
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def with_constant_inputs(model, inputs):
    """Real models give axes, shapes and weights as initializers, and those take other paths than inputs do."""
    changed = copy.deepcopy(model)
    changed.graph.initializer.extend(map(numpy_helper.from_array, inputs, (port.name for port in model.graph.input)))
    return _as_list(tj.onnx.load(changed)())


def with_dynamic_axes(model, inputs):
    """Each axis has a symbol of its own, except that of a vector which may be a shape."""
    changed = copy.deepcopy(model)
    for port, array in zip(changed.graph.input, inputs, strict=True):
        if array.dtype != np.int64 or array.ndim != 1:
            for dim in port.type.tensor_type.shape.dim:
                dim.Clear()
    return _as_list(tj.onnx.load(changed)(*inputs))


def in_onnxruntime(model, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(zip((port.name for port in model.graph.input), inputs, strict=True)))


WAYS = {
    "file": from_dumped_file,
    "constants": with_constant_inputs,
    "dynamic": with_dynamic_axes,
    "onnxruntime": in_onnxruntime,
}


def outcome(case, run=from_dumped_file):
    """Whether it "passes", is "refused" with an error, or "differs"; and the reason."""
    for inputs, outputs in case.data_sets:
        try:
            results = run(case.model, arrays(inputs))
        except Exception as error:
            return "refused", f"{type(error).__name__}: {error} {getattr(error, '__notes__', '')}"
        try:
            Runner.assert_similar_outputs(arrays(outputs), results, case.rtol, case.atol)
        except AssertionError as error:
            return "differs", str(error)
    return "passes", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tests whose names have one of these")
    parser.add_argument("--way", choices=WAYS, default="file")
    options = parser.parse_args()
    counts = collections.Counter()
    for name, case in cases().items():
        if not options.words or any(word in name for word in options.words):
            verdict, reason = outcome(case, WAYS[options.way])
            counts[verdict] += 1
            if verdict != "passes":
                print(verdict, name, " ".join(reason.split())[:300], flush=True)
    print(f"onnx {onnx.__version__}: {counts.total()} tests in scope: {dict(counts)}")


if __name__ == "__main__":
    main()
