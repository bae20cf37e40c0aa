"""Proposes guards after one run of the body, and confirms them on a later one."""

import contextlib
import weakref
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._guards.rows import Kind, UnguardableError
from tracejit._guards.walk import make_rows
from tracejit._guards.watch import Watch

_MAX_PROPOSALS = 4  # Enough for a function that alternates between a few modes, as between training and evaluation.

# Watching and walking cost more than the body. So after this many calls in a row that confirm nothing, the judge
# pauses, each time for twice as many calls.
_PATIENCE = 6
_FIRST_PAUSE = 16
_LONGEST_PAUSE = 4096

_UNCONFIRMED = "a second run must confirm its guards"


class _Constant:
    """An array that is too large for guards to compare. It is compared once, to see that the body does not write it."""

    def __init__(self, path: str, array: Any) -> None:
        self.path = path
        self._array = weakref.ref(array)
        self._checksum = self._sum()

    def _sum(self) -> int:
        array = self._array()
        return 0 if array is None else zlib.crc32(np.ascontiguousarray(array.ravel("K")).view(np.uint8).data)

    def has_changed(self) -> bool:
        return self._sum() != self._checksum


@dataclass(eq=False)
class _Proposal:
    guards: _core.Guards
    lines: dict[int, set[int] | None]
    outcome: object
    constants: list[_Constant]


class Judge:
    """Finds the guards under which a function's body may be skipped, for one signature of arguments."""

    def __init__(self, function: object, constants: bool = False) -> None:
        self.reason = "it has not run yet"
        """Why the latest call confirmed no guards. It completes "the body runs because ..."."""
        self._function = function
        self._constants = constants
        self._refusal = ""
        self._proposals: list[_Proposal] = []
        self._patience = _PATIENCE
        self._pause = 0
        self._next_pause = _FIRST_PAUSE

    def begin(self, objects: Iterable[object], arrays: Iterable[object]) -> "Trial":
        """Starts a call. `arrays` are its ndarrays and Tensors; `objects` are the arguments that guards must cover."""
        if self._pause > 0:
            self._pause -= 1
            return Trial(None, (), ())
        self._patience -= 1
        if self._patience <= 0:
            self._rest()
        return Trial(self, tuple(objects), tuple(arrays))

    @property
    def is_hopeful(self) -> bool:
        """Whether the latest call confirmed its guards, or a later one may well do so."""
        return self.reason in ("", _UNCONFIRMED)

    def _rest(self) -> None:
        self._patience, self._pause = _PATIENCE, self._next_pause
        self._next_pause = min(2 * self._next_pause, _LONGEST_PAUSE)

    def _refuse(self, reason: str) -> None:
        """One such call may have been a first one that sets things up. The same again is the body's nature."""
        if reason == self._refusal and not self._pause:
            self._rest()
        self.reason = self._refusal = reason

    def _conclude(self, trial: "Trial", outcome: object, trusted: bool) -> _core.Guards | None:
        if trial.watch.blind:
            self.reason = "a debugger or a profiler keeps its lines from being watched"
            return None
        lines = {key: run.lines for key, run in trial.watch.runs.items()}
        self.reason = trial.doubt
        if proposal := trial.proposal:
            self._proposals = [other for other in self._proposals if other is not proposal]
            if change := describe_change(proposal.guards, trial.objects, trial.arrays):
                self.reason = f"{change} while it ran"
            elif written := next(filter(_Constant.has_changed, proposal.constants), None):
                self.reason = f"{written.path} changed"
            elif not _covers(proposal.lines, lines) or proposal.outcome != outcome:
                self.reason = "two runs from the same state differed"
            else:
                return self._accept(proposal.guards)
        try:
            rows = make_rows(self._function, trial.objects, trial.watch.runs, self._constants)
        except UnguardableError as error:
            self._refuse(str(error))
            return None
        guards = _core.Guards(tuple(rows), trial.objects)
        if trusted:
            return self._accept(guards)
        constants = [_Constant(path, owner) for kind, path, owner, _ in rows if kind == Kind.LAYOUT]
        self._proposals = [_Proposal(guards, lines, outcome, constants), *self._proposals][:_MAX_PROPOSALS]
        return None

    def _accept(self, guards: _core.Guards) -> _core.Guards:
        self.reason = self._refusal = ""
        self._patience, self._pause = _PATIENCE, 0
        return guards


class Trial:
    """One call that runs the body. Enter it around the body alone, and finish it once recording has ended."""

    def __init__(self, judge: Judge | None, objects: tuple[object, ...], arrays: tuple[object, ...]) -> None:
        self.objects = objects
        self.arrays = arrays
        self.watch = Watch()
        self.proposal: _Proposal | None = None
        """Guards from an earlier run that hold at the start of this one."""
        self.doubt = _UNCONFIRMED
        self._judge = judge
        self._context = self.watch if judge else contextlib.nullcontext()
        for proposal in reversed(judge._proposals if judge else ()):
            if change := describe_change(proposal.guards, objects, arrays):
                self.doubt = change
            else:
                self.proposal = proposal

    def __enter__(self) -> None:
        self._context.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._context.__exit__(None, None, None)

    def abandon(self, obstacle: str) -> None:
        """In place of `finish`, for a run that no later call can repeat."""
        if self._judge:
            self._judge._refuse(obstacle)

    def finish(self, outcome: object, trusted: bool = False) -> _core.Guards | None:
        """The guards under which later calls may repeat this one, if it confirmed any. Two runs that recorded the
        same work must have equal outcomes. A run that read a value or raised must not be finished.

        With `trusted`, the user has said that the body is pure, so its guards need no second run."""
        return self._judge._conclude(self, outcome, trusted) if self._judge else None


def describe_change(guards: _core.Guards, objects: Iterable[object], arrays: Iterable[object]) -> str | None:
    """Why guards do not hold for a call, or None if they do."""
    match guards.find_change(tuple(objects), tuple(arrays)):
        case None:
            return None
        case ("expired", _, _):
            return "an object that it reaches was replaced"
        case ("argument", _, _):
            return "an argument is another object"
        case ("alias", _, _):
            return "an argument is also an array that it captures"
        case (_, path, str(key)):
            return f"{path}.{key} changed" if path else f"{key} changed"
        case (_, path, int(key)):
            return f"{path}[{key}] changed"
        case (_, path, _):
            return f"{path} changed"


def _covers(earlier: dict[int, set[int] | None], later: dict[int, set[int] | None]) -> bool:
    """Whether a later run kept to the lines of an earlier one. It may run fewer, once a cache is filled."""
    return all(
        key in earlier and ((seen := earlier[key]) is None or (lines is not None and lines <= seen))
        for key, lines in later.items()
    )
