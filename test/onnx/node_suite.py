"""The node tests that the `onnx` package ships, each run from a dumped file.

As a program, it runs them all and prints the counts. `--onnxruntime` counts that runtime's instead."""

import argparse
import collections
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


def _arrays(values):
    return [numpy_helper.to_array(each) if isinstance(each, TensorProto) else np.asarray(each) for each in values]


def from_dumped_file(model, inputs):
    imported, file = tj.onnx.load(model), io.BytesIO()
    imported(*inputs)
    imported.dump(file)
    file.seek(0)
    results = tj.load(file)(*inputs)
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def in_onnxruntime(model, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(zip((port.name for port in model.graph.input), inputs, strict=True)))


def outcome(case, run=from_dumped_file):
    """Whether it "passes", is "refused" with an error, or "differs"; and the reason."""
    for inputs, outputs in case.data_sets:
        try:
            results = run(case.model, _arrays(inputs))
        except Exception as error:
            return "refused", f"{type(error).__name__}: {error} {getattr(error, '__notes__', '')}"
        try:
            Runner.assert_similar_outputs(_arrays(outputs), results, case.rtol, case.atol)
        except AssertionError as error:
            return "differs", str(error)
    return "passes", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tests whose names have one of these")
    parser.add_argument("--onnxruntime", action="store_true")
    options = parser.parse_args()
    counts = collections.Counter()
    for name, case in cases().items():
        if not options.words or any(word in name for word in options.words):
            verdict, reason = outcome(case, in_onnxruntime if options.onnxruntime else from_dumped_file)
            counts[verdict] += 1
            if verdict != "passes":
                print(verdict, name, " ".join(reason.split())[:300], flush=True)
    print(f"onnx {onnx.__version__}: {counts.total()} tests in scope: {dict(counts)}")


if __name__ == "__main__":
    main()
