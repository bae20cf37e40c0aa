"""Guards as a user meets them: a traced function and its plain twin go through the same calls and changes."""

import gc
import weakref

import numpy as np
import pytest
from skipper import Skipper, load

import tracejit as tj

# The source of f(x), whether its body can be skipped, and a change to make between calls.
PROGRAMS = {
    "global": ("K = 2\ndef f(x): return x * K", True, "K = 5"),
    "array": ("W = np.ones(3, 'f4')\ndef f(x): return x * (W * 2)", True, "W[0] += 1"),
    "large_array": ("W = np.ones((3, 9000), 'f4')\ndef f(x): return x @ W", False, "W[0] += 1"),
    "made_array": ("N = 1\ndef f(x): return x + np.arange(3, dtype='f4') * np.float32(N)", True, "N = 2"),
    "tensor_value": ("T = tj.Tensor([1.0, 2, 3])\ndef f(x): return T * x", True, "T += 1"),
    "tensor_replaced": ("T = tj.Tensor([1.0, 2, 3])\ndef f(x): return T * x", True, "T = T * 2"),
    "tensor_shape": ("T = tj.Tensor([1.0])\ndef f(x): return x * T.shape[0]", True, "T += tj.Tensor([1.0, 2])"),
    "tensor_dtype": ("T = tj.Tensor([1])\ndef f(x): return x * (T.dtype == np.int32)", True, "T += 0.5"),
    "tensor_name": ("T = tj.Parameter([1.0])\nT.name = 'a'\ndef f(x): return x * len(T.name)", True, "T.name = 'bb'"),
    "tensor_updated": ("T = tj.Tensor([1.0, 2, 3])\ndef f(x):\n T[0] += 1\n return T * x", True, "T *= 2"),
    "functional": ("K = 2\ndef f(x): return F.softmax(F.relu(x) * K, axis=0) + F.zeros((3,))", True, "K = 3"),
    "callback": (
        "K = 2\ndef f(x): return F.while_loop(lambda y: y.sum() < 99, lambda y: y * K, F.abs(x))",
        True,
        "K = 3",
    ),
    "inner_trace": ("K = 2\n@trace\ndef g(x): return x * K\ndef f(x): return g(x) + 1", True, "K = 3"),
    "method": (
        "class C:\n k = 2\n @trace\n def g(self, x): return x * self.k\no = C()\nf = o.g",
        True,
        "o.k = 3",
    ),
    "attribute_of_a_trace": ("@trace\ndef f(x): return x * f.k\nf.k = 2", True, "f.k = 3"),
    "captured_shape": ("S = tj.Tensor([1, 2]).shape\ndef f(x): return x * S[0]", True, "S = (3,)"),
    "counter": ("n = 0\ndef f(x):\n global n\n n += 1\n return x * n", False, "n = 0"),
    "idle_counter": ("n = 0\ndef f(x):\n global n\n n += 1\n return x * (n > 9)", False, "pass"),
    "draw": ("g = np.random.default_rng(0)\ndef f(x): return x + g.random(3)", False, "pass"),
    "rare_branch": ("r = random.Random(2)\ndef f(x): return x * 0 if r.random() < 0.2 else x", False, "pass"),
    "kept_result": ("o = Box(); o.last = 0\ndef f(x):\n o.last = x + o.last\n return o.last", False, "o.last = 0"),
    "kept_argument": (
        "o = Box(); o.last = 0\ndef f(x):\n y = x + o.last\n o.last = x\n return y",
        False,
        "o.last = 0",
    ),
}


def load_with(trace, source):
    program = load("import tracejit as tj, tracejit.functional as F\n", trace=trace)
    exec(source, program)
    return program


@pytest.mark.parametrize("name", PROGRAMS)
def test_returns_what_the_plain_function_does(name):
    source, skippable, change = PROGRAMS[name]
    plain, program = load_with(lambda function: function, source), load_with(tj.trace, source)
    traced = tj.trace(program["f"])
    for _ in range(2):
        for call in range(6):
            runs = traced.stats.body_runs
            x = np.arange(3, dtype=np.float32) + call
            np.testing.assert_allclose(traced(x), plain["f"](x), rtol=1e-6, strict=True)
        assert (traced.stats.body_runs == runs) == skippable, traced.explain()
        exec(change, plain)
        exec(change, program)


def test_explain_gives_the_reason():
    traced = tj.trace(load("def f(x): return x * (time.time() > 0)")["f"])
    traced(np.ones(2))
    assert "it reaches time.time, which is not known to be pure" in traced.explain()


@pytest.mark.parametrize("name", tj.functional.__all__)
def test_functional_is_pure(name):
    skipper = Skipper(load(f"def f(): return F.{name} is None", F=tj.functional)["f"])
    assert skipper.settle(), skipper.judge.reason


def test_a_captured_tensor_passed_as_the_argument():
    captured = tj.Tensor([1.0])
    traced = tj.trace(lambda x: x * (2 if x is captured else 3))
    assert [traced(tj.Tensor([1.0])).item() for _ in range(4)] == [3] * 4
    assert traced(captured).item() == 2


def test_dropped_closures_and_their_arrays_are_freed():
    def make():
        weight = np.ones(4)

        @tj.trace
        def function(x, again=False):
            return function(x) if again else x * weight

        for _ in range(4):
            function(np.ones(4), again=True)
        return weakref.ref(weight)

    reference = make()
    gc.collect()
    assert reference() is None
