"""The collector may run at any point of a body."""

import gc

import numpy as np
from oracle import is_skipped

import tracejit as tj


def test_its_callbacks_and_finalizers_are_no_part_of_the_body():
    events = []

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            events.append("finalized")

    @tj.trace
    def body(x):
        rows = [[] for _ in range(3000)]  # Enough to set off the collector.
        return x * len(rows)

    def callback(phase, _):
        events.append(phase)

    others = list(gc.callbacks)
    gc.callbacks.append(callback)
    try:
        for _ in range(3):
            Cycle()
            np.testing.assert_array_equal(body(np.ones(4)), 3000)
    finally:
        gc.callbacks.remove(callback)
    assert {"finalized", "start"} <= set(events)
    assert is_skipped(body), body.explain()
    assert gc.callbacks == others
