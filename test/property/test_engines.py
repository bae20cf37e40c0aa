"""Random programs give NumPy's results in every way that they can be run."""

import io
import os
from unittest import mock

import numpy as np
import pytest
import references
from hypothesis import given, note
from hypothesis import strategies as st
from programs import Program, margin

import tracejit as tj
import tracejit.functional as F

# An empty name is this machine's own target. test_targets.py runs this file again for the GPU.
TARGETS = (
    [os.environ["TRACEJIT_TARGET"]] if "TRACEJIT_TARGET" in os.environ else ["", "", "x86-64", "avx2", "avx512-split"]
)


def run_eagerly(program, random):
    arguments = program.make_arguments()
    return [*program.function()(*arguments), *arguments]


def tracing(**options):
    def run(program, random):
        chosen = {"capture_as_const": random.random() < 0.5, "symbolic_shape": random.random() < 0.3} | options
        traced = tj.trace(program.function(), symbolic=True, strict_math=program.strict_math, **chosen)
        for _ in range(random.choice([1, 3])):  # The third call skips the body.
            arguments = program.make_arguments()
            results = traced(*arguments)
        return [*results, *arguments]

    return run


def run_from_file(program, random):
    function = program.function()

    def on_copies(*arguments):  # A file cannot change its arguments.
        copies = [array[...] if program.of_tensors else array.copy(order="K") for array in arguments]
        return (*function(*copies), *copies)

    options = {"opt_level": random.choice([2, 2, 1, 0]), "symbolic_shape": random.random() < 0.5}
    traced = tj.trace(on_copies, capture_as_const=True, strict_math=program.strict_math, **options)
    traced(*program.make_arguments())
    traced.dump(file := io.BytesIO())
    return tj.load(io.BytesIO(file.getvalue()))(*program.make_arguments())


ENGINES = {
    "eager": run_eagerly,
    "level 0": tracing(opt_level=0),
    "level 1": tracing(opt_level=1),
    "level 2": tracing(symbolic_shape=False),
    "symbolic sizes": tracing(symbolic_shape=True),
    "file": run_from_file,
}


def check(engine, program, random):
    arguments = program.make_arguments(twin=True)
    if engine == "file":
        arguments = [array.copy(order="K") for array in arguments]
    with np.errstate(all="ignore"):
        expected = [*program.function(twin=True)(*arguments), *arguments]
    with mock.patch.dict(os.environ, TRACEJIT_TARGET=random.choice(TARGETS)):
        actual = ENGINES[engine](program, random)

    for name, got, wanted in zip([*program.results, *program.arguments], actual, expected, strict=True):
        if not program.of_tensors and engine != "file":
            assert type(got) is type(wanted), name
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if name in program.approximate:
            with np.errstate(all="ignore"):
                got = np.where(np.isfinite(wanted) & (np.abs(got - wanted) <= margin(wanted)), wanted, got)
        np.testing.assert_array_equal(got, wanted, err_msg=name)


def draw_program(engine, random):
    return Program(random, of_tensors=engine == "eager" or random.random() < 0.3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ENGINES)
@given(random=st.randoms(use_true_random=False))
def test_programs_agree_with_numpy(engine, random):
    program = draw_program(engine, random)
    note(str(program))
    check(engine, program, random)


@given(st.integers(1, 150), st.integers(1, 30), st.sampled_from([0, 0.25, 0.5, 1]))
def test_suppression_of_boxes(count, spread, threshold):
    data = np.random.default_rng([count, spread])
    corners, scores = data.integers(0, spread, (count, 2)), data.integers(0, 50, count).astype(np.float32)
    boxes = np.hstack([corners, corners + data.integers(1, 9, (count, 2))]).astype(np.float32)
    assert F.nn.nms(boxes, scores, threshold).tolist() == references.nms(boxes, scores, threshold)
