"""A stand-in for `trace` that has only its guards: where they hold, it repeats the last result."""

import copy

from tracejit._guards import Judge, describe_change


class Skipper:
    def __init__(self, function, constants=False):
        self.function = function
        self.judge = Judge(function, constants)
        self.entries = []
        self.skipped = False

    def __call__(self, *objects, arrays=()):
        for guards, result in self.entries:
            if describe_change(guards, objects, arrays) is None:
                self.skipped = True
                return copy.deepcopy(result)
        self.skipped = False
        trial = self.judge.begin(objects, arrays)
        with trial:
            result = self.function(*objects, *arrays)
        # The outcome is the same for all runs, so that it cannot make up for a missing guard.
        if guards := trial.finish(None):
            self.entries.append((guards, copy.deepcopy(result)))
        return result

    def settle(self, *objects, arrays=(), calls=5):
        """Calls it a few times, and says whether the last call skipped the body."""
        for _ in range(calls):
            self(*objects, arrays=arrays)
        return self.skipped


def load(source, **names):
    """The globals of a new module."""
    namespace = {"__name__": "program", **names}
    exec(PRELUDE + source, namespace)
    return namespace


PRELUDE = """
import abc, collections, contextlib, copy, dataclasses, datetime, enum, functools, io, itertools, math, numbers
import operator, os, random, sys, threading, time, types, typing, weakref
import numpy as np
class Box: pass
"""
