"""Random programs have the values of their NumPy twins, and the slopes that central differences give for those."""

import numpy as np
from hypothesis import assume, given, note
from hypothesis import strategies as st
from smooth_programs import SmoothProgram

import tracejit as tj
import tracejit.functional as F
from tracejit.autodiff import GradManager

STEP = 1e-6
TOLERANCES = {"float32": 1e-3, "float64": 1e-5}


def by_manager(function):
    def run(*arguments):
        with GradManager().attach(arguments) as manager:
            manager.backward(loss := function(*arguments))
        return loss, [F.zeros_like(each) if each.grad is None else each.grad for each in arguments]

    return run


def slope(function, arrays, place, direction, step):
    ends = [function(*arrays[:place], arrays[place] + s * direction, *arrays[place + 1 :]) for s in (step, -step)]
    return (ends[0] - ends[1]) / (2 * step)


@given(random=st.randoms(use_true_random=False))
def test_gradients_agree_with_differences(random):
    program = SmoothProgram(random, of_tensors=random.random() < 0.7)
    dtype, arrays = random.choice(list(TOLERANCES)), list(program.arguments.values())
    options = {"opt_level": random.choice([2, 2, 2, 1, 0]), "symbolic_shape": random.random() < 0.3}
    uses_manager = program.of_tensors and random.random() < 0.2
    note(f"# {dtype}, {'GradManager' if uses_manager else options}\n{program}")

    def convert(array):
        array = array.astype(dtype if array.dtype.kind == "f" else array.dtype)
        return tj.Tensor(array, dtype=array.dtype) if program.of_tensors else array

    function, twin = program.function(convert), program.function()
    both = by_manager(function) if uses_manager else tj.value_and_grad(function, range(len(arrays)), **options)
    value, gradients = both(*map(convert, arrays))

    tolerance, scale = TOLERANCES[dtype], max(array.size for array in program.constants.values()) ** 0.5
    assert abs(float(value) - twin(*arrays)) <= tolerance * scale
    for place, (array, gradient) in enumerate(zip(arrays, map(np.asarray, gradients), strict=True)):
        assert (gradient.shape, gradient.dtype) == (array.shape, dtype)
        direction = program.normal(array.shape)
        margin = tolerance * (np.linalg.norm(gradient * direction) + 0.1 * scale)
        expected, again = (slope(twin, arrays, place, direction, step) for step in (STEP, STEP / 4))
        assume(abs(expected - again) < margin / 4)  # Or a step has crossed a corner.
        assert abs((gradient * direction).sum() - expected) <= margin, f"a{place}"
