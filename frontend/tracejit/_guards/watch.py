"""Records which lines run on this thread, outside NumPy and tracejit."""

import gc
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from tracejit._guards.purity import is_trusted_module

_Hook = Callable[[FrameType, str, Any], Any]


@dataclass
class Run:
    """What ran of one code object."""

    code: CodeType
    module: str
    lines: set[int] | None  # None stands for all of them.


class Watch:
    """A context that fills `runs`, keyed by the id of each code object, since equal code may have other globals."""

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self.blind = True
        """Whether lines may have run unseen: others had the hooks, or hooks were off, as at a debugger's prompt."""
        self._line_hooks: dict[int, _Hook] = {}
        self._collector: int | None = None
        """The thread that is collecting garbage. Callbacks and finalizers are no part of what they interrupt."""

    def __enter__(self) -> None:
        gc.callbacks.insert(0, self._before_collecting)
        gc.callbacks.append(self._after_collecting)
        if sys.gettrace() is None:
            sys.settrace(self._on_call)
        elif sys.getprofile() is None:
            sys.setprofile(self._on_profile_event)

    def __exit__(self, *exception: object) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)
        elif sys.getprofile() == self._on_profile_event:
            sys.setprofile(None)
        else:
            self.blind = True
        for own in self._before_collecting, self._after_collecting:
            if own in gc.callbacks:
                gc.callbacks.remove(own)

    def _before_collecting(self, phase: str, _: object) -> None:
        self._collector = threading.get_ident()

    def _after_collecting(self, phase: str, _: object) -> None:
        if phase == "stop":
            self._collector = None

    def _on_call(self, frame: FrameType, event: str, argument: object) -> _Hook | None:
        self.blind = False
        if self._collector is not None and self._collector == threading.get_ident():
            return None
        module = frame.f_globals.get("__name__")
        if type(module) is not str:
            module = ""
        elif is_trusted_module(module):
            return None
        code = frame.f_code
        if id(code) not in self.runs:
            lines: set[int] = set()
            self.runs[id(code)] = Run(code, module, lines)
            self._line_hooks[id(code)] = _line_recorder(lines)
        hook = self._line_hooks[id(code)]
        hook(frame, event, argument)
        return hook

    def _on_profile_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and self._on_call(frame, event, argument):
            self.runs[id(frame.f_code)].lines = None


def _line_recorder(lines: set[int]) -> _Hook:
    def record(frame: FrameType, event: str, argument: object) -> _Hook:
        lines.add(frame.f_lineno)
        return record

    return record
