"""Arguments, confirmation, hooks, threads and lifetimes."""

import gc
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from skipper import Skipper, load

from tracejit import _core
from tracejit._guards import Judge, describe_change
from tracejit._guards.rows import Kind


class Model:
    def __init__(self, scale):
        self.scale = scale
        self.training = False
        self.layers = [np.ones(2)]

    def forward(self):
        if self.training:
            return self.scale * len(self.layers)
        return -self.scale


def run(judge, function, outcome):
    trial = judge.begin((), ())
    with trial:
        function()
    return trial.finish(outcome)


def test_the_third_call_is_the_first_to_skip():
    skipper = Skipper(lambda: 1)
    assert [skipper.settle(calls=1) for _ in range(4)] == [False, False, True, True]


def test_confirmation_needs_the_same_outcome():
    def function():
        return 1

    judge = Judge(function)
    assert run(judge, function, "a") is None
    assert run(judge, function, "b") is None
    assert "differed" in judge.reason
    assert run(judge, function, "b") is not None


def test_a_trusted_body_needs_no_confirmation():
    model = Model(1)
    trial = Judge(model.forward).begin((), ())
    with trial:
        model.forward()
    guards = trial.finish(None, trusted=True)
    assert describe_change(guards, (), ()) is None
    model.scale = 2
    assert describe_change(guards, (), ()) == "self.scale changed"


def test_module_as_argument():
    skipper = Skipper(lambda xp: xp.tanh(xp.mean(xp.ones(3))))
    assert skipper.settle(np, calls=3), skipper.judge.reason
    assert not Skipper(lambda xp: xp.random.rand()).settle(np)


def test_patched_numpy_function(monkeypatch):
    skipper = Skipper(lambda: np.tanh(0.0))
    assert skipper.settle()
    monkeypatch.setattr(np, "tanh", np.cos)
    assert skipper() == 1


def test_each_argument_object_has_its_own_guards():
    first, second = Model(1), Model(2)
    skipper = Skipper(Model.forward)
    assert [skipper(model) for model in [first, second] * 4] == [-1, -2] * 4
    assert skipper.skipped
    second.scale = 3
    assert (skipper(first), skipper(second)) == (-1, -3)


def test_bound_method_as_argument():
    model = Model(1)
    skipper = Skipper(lambda method: method())
    assert [skipper(model.forward) for _ in range(3)] == [-1] * 3
    assert skipper.skipped
    assert skipper(Model(2).forward) == -2


def test_alternating_modes_are_both_skipped():
    model = Model(2)
    skipper = Skipper(model.forward)
    for call in range(8):
        model.training = call % 2 == 0
        assert skipper() == (2 if model.training else -2)
        assert skipper.skipped == (call >= 4)


def test_argument_that_overlaps_a_captured_array():
    memory = np.ones(8)
    captured = memory[:4]
    skipper = Skipper(lambda x: captured.sum())
    assert skipper.settle(arrays=[memory[4:]])
    assert not skipper.settle(arrays=[memory[3:]])
    assert "also an array that it captures" in skipper.judge.reason


def test_large_constants_are_guarded_by_identity():
    program = load("W = np.ones(100_000)\ndef f(): return W[0]")
    skipper = Skipper(program["f"], constants=True)
    assert skipper.settle()
    program["W"] = np.zeros(100_000)
    assert skipper() == 0


def test_recovers_after_a_long_unsettled_spell():
    model = Model(0)
    skipper = Skipper(model.forward)
    watched = 0
    for model.scale in range(300):
        trial = skipper.judge.begin((), ())
        with trial:
            model.forward()
        assert trial.finish(None) is None
        watched += bool(trial.watch.runs)
    assert watched < 50
    assert skipper.settle(calls=300)


def test_code_that_the_walk_did_not_reach():
    hidden = load("def g(): return 1")["g"]
    judge = Judge(lambda: None)
    assert run(judge, hidden, None) is None
    assert "program.g" in judge.reason


def test_lines_on_other_threads_are_not_watched():
    inside, done = threading.Event(), threading.Event()

    def other():
        inside.wait()
        time.time()
        done.set()

    thread = threading.Thread(target=other)
    thread.start()
    trial = Judge(other).begin((), ())
    with trial:
        inside.set()
        done.wait()
    thread.join()
    assert other.__code__ not in [each.code for each in trial.watch.runs.values()]


@pytest.fixture
def debugger():
    def hook(frame, event, argument):
        return None

    previous = sys.gettrace()
    sys.settrace(hook)
    yield hook
    sys.settrace(previous)


def test_under_a_debugger_whole_functions_count(debugger):
    program = load("K = 1\ndef f(): return K\ndef g():\n if K < 0:\n  print()")
    skipper = Skipper(program["f"])
    assert skipper.settle()
    assert not Skipper(program["g"]).settle()
    assert sys.gettrace() is debugger
    assert sys.getprofile() is None
    program["K"] = 2
    assert skipper() == 2


def test_with_both_hooks_taken_the_body_runs(debugger):
    skipper = Skipper(lambda: 1)
    sys.setprofile(debugger)
    try:
        assert not skipper.settle()
    finally:
        sys.setprofile(None)
    assert "debugger" in skipper.judge.reason


def test_at_a_debugger_prompt_the_body_runs():
    skipper = Skipper(lambda: 1)
    skipped = []
    previous = sys.gettrace()
    sys.settrace(lambda *event: skipped.append(skipper.settle()))
    try:
        (lambda: None)()
    finally:
        sys.settrace(previous)
    assert skipped == [False]


def test_an_exception_gives_the_hook_back():
    before = sys.gettrace()
    with pytest.raises(ZeroDivisionError):
        Skipper(lambda: 1 / 0)()
    assert sys.gettrace() is before


def test_guards_do_not_keep_an_argument_alive():
    model = Model(1)
    model.training = True
    skipper = Skipper(Model.forward)
    assert skipper.settle(model)
    layer = weakref.ref(model.layers[0])
    del model
    assert layer() is None
    [(guards, _)] = skipper.entries
    assert guards.expired
    assert "replaced" in describe_change(guards, [Model(1)], [])


def test_a_cycle_through_guards_is_collected():
    def make():
        holder = []

        def function():
            return len(holder)

        holder.append(skipper := Model(1))
        skipper.guards = _core.Guards(((Kind.LIST, "holder", holder, ((0, skipper),)),), (function,))
        return weakref.ref(function)

    reference = make()
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("kind", list(Kind))
def test_a_row_that_does_not_suit_its_kind_is_refused(kind):
    with pytest.raises(ValueError, match="not a guard"):
        _core.Guards(((kind, "x", 1, ()),), ())
