"""`trace`. The extension module serves each call that can skip the body, and `_run_body` the others."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import operator
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Self, Unpack, overload

from tracejit import _core
from tracejit._core import TraceError as TraceError
from tracejit._guards import Judge, describe_change
from tracejit._numpy import capture, host
from tracejit._ops import check_option
from tracejit.core._trace_option import use_symbolic_shape
from tracejit.jit import files
from tracejit.jit._typing import Awaited, Options, Other, Parameters, Rest, Result
from tracejit.jit.dtr_config import DTRConfig
from tracejit.jit.graph_opt_config import GraphOptimizationConfig
from tracejit.jit.options import Dim, DynamicAxes
from tracejit.jit.sublinear_memory_config import SublinearMemoryConfig

if TYPE_CHECKING:
    from tracejit.jit.dumping import DumpResult

_STAGES = ("traced", "optimized", "plan", "llvm", "asm", "ptx")
_IS_LAZY = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)

# A judge costs a walk over all that the body reaches. Past this many, one is made only for arguments that come again.
_EAGER_JUDGES = 8
_MAX_JUDGES = 64
_MAX_KINDS_SEEN = 1024
# More than a few dtypes, ranks and branches account for.
_MANY_TRACES = 16


@dataclass(frozen=True)
class Stats:
    """What a traced function has done so far."""

    traces: int
    """Calls that recorded a graph not seen before, or gave one new constants."""
    compiles: int
    """Graphs compiled. A call that is split has several."""
    body_runs: int
    """Calls that ran the Python body."""
    kernels: int
    """Distinct kernels in the latest call's graphs."""
    arena_bytes: int
    """The temporaries that the latest call planned for."""


class trace(_core.Function, Generic[Parameters, Result]):
    """Compiles a function of Tensors or ndarrays. Use it as `@trace` or `@trace(...)`: see docs/tracing.md."""

    _options: dict[str, Any]

    if TYPE_CHECKING:  # The extension module has these, for any function.

        @overload
        def __call__(self: trace[[], Awaited], function: Callable[Rest, Other], /) -> trace[Rest, Other]: ...
        @overload
        def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
        @overload
        def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
        @overload
        def __get__(
            self: trace[Concatenate[Any, Rest], Result], instance: object, owner: type | None = None, /
        ) -> trace[Rest, Result]: ...
        def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...

    def __new__(cls, function: Callable[..., Any] | None = None, **options: Any) -> Any:
        if function is None:
            return functools.partial(cls, **options)
        self = super().__new__(cls)
        self._options = options
        return self

    @overload
    def __init__(self, function: Callable[Parameters, Result], **options: Unpack[Options]) -> None: ...
    @overload
    def __init__(self: trace[[], Awaited], function: None = None, **options: Unpack[Options]) -> None: ...
    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        *,
        symbolic: bool = False,
        capture_as_const: bool = False,
        opt_level: int = 2,
        symbolic_shape: bool | None = None,
        dynamic_axes: Mapping[str, Mapping[int, str | Dim]] | None = None,
        without_host: bool | None = None,
        strict_math: bool = False,
        check: bool = False,
        profiling: bool = False,
        record_only: bool = False,
        imperative: bool = False,
        graph_opt_config: GraphOptimizationConfig | None = None,
        sublinear_memory_config: SublinearMemoryConfig | None = None,
        dtr_config: DTRConfig | None = None,
    ) -> None:
        symbolic, capture_as_const = symbolic or record_only, capture_as_const or record_only
        if symbolic_shape is None and use_symbolic_shape():
            symbolic_shape = True
        if not callable(function):
            raise TypeError(f"trace takes a function, not {function!r}")
        check_option("opt_level", opt_level, (0, 1, 2, 3))
        for name in ("symbolic", "capture_as_const", "strict_math", "check", "profiling"):
            check_option(name, self._options.get(name, False), (False, True))
        for name in ("symbolic_shape", "without_host"):
            check_option(name, self._options.get(name), (None, False, True))
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        self._capture_as_const = capture_as_const
        self._without_host = without_host
        self._profiling = profiling
        self._dynamic_axes = DynamicAxes(function, dynamic_axes) if dynamic_axes else None
        self._judges: dict[int, Judge] = {}
        self._kinds_seen: set[int] = set()
        self._traces = self._compiling_calls = self._body_runs = 0
        self._body_reason = "it has not run yet"
        self._warned: set[str] = set()
        # These options ask for a graph, whatever it costs.
        self._races_numpy = (
            not (symbolic or capture_as_const or dynamic_axes or check or profiling)
            and without_host is None
            and os.environ.get("TRACEJIT_RACE_NUMPY") != "0"
        )
        level = min(int(opt_level), 2)
        recomputes = sublinear_memory_config is not None
        _core.configure(
            self, function, level, strict_math, symbolic_shape, symbolic, capture_as_const, check, profiling, recomputes
        )
        if os.environ.get("TRACEJIT_DISABLE", "0") not in ("", "0"):
            self._run_plain("TRACEJIT_DISABLE is set")
        elif any(test(function) for test in _IS_LAZY):
            self._run_plain("the body of a generator or coroutine runs after its call; trace the functions it calls")

    def _run_plain(self, reason: str) -> None:
        _core.run_plain(self)
        self._body_reason = f"it is not traced: {reason}"

    def _warn_once(self, topic: str, message: str, stacklevel: int = 3) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, stacklevel=stacklevel)

    def _note_loss(self, reason: str) -> None:
        _core.note(self, f"calls with some arguments run in NumPy: {reason}")
        self._warn_once("slow", f"{reason}, so calls with such arguments now run in NumPy")

    def _judge_for(self, call: _core.Call) -> Judge | None:
        if self._without_host is False:
            self._body_reason = "without_host is False"
            return None
        kind = call.kind()
        if kind in self._judges:
            return self._judges[kind]
        if len(self._judges) >= _EAGER_JUDGES and kind not in self._kinds_seen and not self._without_host:
            if len(self._kinds_seen) >= _MAX_KINDS_SEEN:
                self._kinds_seen.clear()
            self._kinds_seen.add(kind)
            self._body_reason = "the values of its arguments keep changing"
            return None
        if len(self._judges) >= _MAX_JUDGES:
            self._judges.pop(next(iter(self._judges)), None)
        return self._judges.setdefault(kind, Judge(self._function, self._capture_as_const))

    def _run_body(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._body_runs += 1
        call = _core.Call(self, args, kwargs)
        objects, arrays = call.objects, call.arrays
        change = next((describe_change(guards, objects, arrays) for guards in call.rival_guards()), None)
        judge = self._judge_for(call)
        trial = judge.begin(objects, arrays) if judge else None
        compiles = _core.compiles(self)

        axes = self._dynamic_axes.find(args, kwargs) if self._dynamic_axes else []
        names = _argument_names(arrays, kwargs) if self._capture_as_const else []
        capture.begin_capture(self._package)
        try:
            own_args, own_kwargs = call.start(axes, names, bool(self._without_host))
            with trial or contextlib.nullcontext():
                box = [self._function(*own_args, **own_kwargs)]
        except BaseException as error:
            _add_advice(error)
            call.fail()
            raise
        finally:
            capture.end_capture(self._package)
        del own_args, own_kwargs
        result = call.finish(box)

        if _core.compiles(self) > compiles or not self._traces:
            self._note_trace(call.novelty or change or call.divergence())
        elif call.has_new_constants:
            self._traces += 1
            _core.note(self, f"traced again: {change or 'a captured Tensor changed'}")
        if surrender := call.surrender:
            self._run_plain(surrender)
            self._warn_once("slow", f"{surrender}, so tracing would slow this function: it now runs in NumPy")
            return result
        may_be_skipped = False
        if obstacle := call.obstacle or self._escape(call):
            self._body_reason = obstacle
            if trial:
                trial.abandon(obstacle)
        elif judge and trial:
            guards = trial.finish(call.outcome(), trusted=bool(self._without_host))
            if guards or self._without_host:
                call.keep(guards)
            self._body_reason = "" if guards or self._without_host else judge.reason
            may_be_skipped = judge.is_hopeful
        if self._races_numpy:
            call.race(may_be_skipped)
        return result

    def _note_trace(self, reason: str) -> None:
        self._traces += 1
        if self._traces > 1:
            _core.note(self, f"traced again: {reason}")
        self._compiling_calls += 1
        if self._compiling_calls >= _MANY_TRACES:
            message = f"{self._name} has been compiled {self._compiling_calls} times, most recently because {reason}"
            self._warn_once("compiles", f"{message}; explain() gives each reason", stacklevel=4)

    @property
    def _name(self) -> str:
        return getattr(self, "__qualname__", type(self._function).__name__)

    def _escape(self, call: _core.Call) -> str:
        return "it keeps a computed array" if call.has_escaped_value and not self._without_host else ""

    @property
    def stats(self) -> Stats:
        """Counts of traces, compiles and runs of the body, and the latest call's kernels and arena."""
        return Stats(self._traces, _core.compiles(self), self._body_runs, **_core.measure(self))

    def ir(self, stage: str = "optimized") -> str:
        """The latest call's graph as "traced", "optimized", "plan", "llvm", "asm" or "ptx". `tj-opt` reads the first
        three. The graphs of a call that was split are separated by `// -----`."""
        if stage not in _STAGES:
            raise ValueError(f"the stage must be one of {', '.join(_STAGES)}, not {stage!r}")
        return "\n// -----\n".join(_core.print_graphs(self, _STAGES.index(stage)))

    def explain(self) -> str:
        """The latest call's kernels and their source lines, and the reason for each retrace, split and refused fusion,
        and for running the body."""
        stats = self.stats
        lines = [f"{self._name}: traces {stats.traces}, compiles {stats.compiles}, body runs {stats.body_runs}"]
        lines.append(f"The body runs, because {self._body_reason}." if self._body_reason else "The body is skipped.")
        lines += _core.notes(self)
        graphs = _core.explain_graphs(self) if stats.traces else []
        for number, text in enumerate(graphs, 1):
            lines += ["", f"Graph {number} of {len(graphs)}:", text.rstrip()]
        return "\n".join(lines) + "\n"

    def get_profile(self) -> dict[str, Any]:
        """Under "profiler", each kernel launch of the latest call's graphs, with its time over all calls so far."""
        if not self._profiling:
            raise RuntimeError("get_profile needs trace(profiling=True)")
        launches = [
            {"graph": graph, "kernel": kernel, "ops": ops, "line": line, "calls": calls, "seconds": nanoseconds / 1e9}
            for graph, kernel, ops, line, calls, nanoseconds in _core.profile(self)
        ]
        return {"profiler": launches}

    def report(self, file: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes an HTML page on the latest call: its graphs, kernels, times, memory and passes. With arguments, it
        first makes one call with them, and times the kernels on that data; without, on zeros."""
        from tracejit import report

        call = functools.partial(self, *args, **kwargs) if args or kwargs else None
        report.write(self, self._name, file, call, trace)

    def _repr_html_(self) -> str | None:
        """For a notebook: the latest call's graphs, after fusion."""
        from tracejit import report

        return report.picture(self, self._name)

    def dump(self, file: files.File, **options: Any) -> DumpResult:
        """Writes the latest call's graph and its weights. If that fails, a file that was at the path stays whole.
        docs/deployment.md has the options, such as `arg_names` and `output_names`."""
        from tracejit.jit import dumping  # Few programs need it, and importing it takes time.

        if not self._capture_as_const:
            raise ValueError("dump needs trace(capture_as_const=True), as a file holds what the function captures")
        return dumping.dump(self, file, **options)

    def _wrapped(self, wrap: Callable[[Any], Any], options: Mapping[str, Any]) -> trace:
        """One like it, whose body is `wrap(body)`. Imported models have this too."""
        return always_traced(wrap(self._function), **{**self._options, "capture_as_const": True, **options})

    def __repr__(self) -> str:
        return f"<traced {self._name}>"

    def __reduce__(self) -> Any:
        """By name, as a function is, if that leads back to it."""
        with contextlib.suppress(AttributeError, KeyError):
            if operator.attrgetter(self._name)(sys.modules[self.__module__]) is self:
                return self._name
        return self._by_value()

    def _by_value(self) -> Any:
        kind: Callable[..., Any] = type(self)
        return functools.partial(kind, **self._options), (self._function,)

    def __deepcopy__(self, memo: dict[int, Any]) -> trace:
        """A traced method or module follows the copy of its object."""
        function = copy.deepcopy(self._function, memo)
        return self if function is self._function else memo.get(id(self)) or type(self)(function, **self._options)


class always_traced(trace):
    """For a function that cannot run as plain Python."""

    def _run_plain(self, reason: str) -> None:
        pass


def partial_trace(func: Callable[..., Any] | None = None, *, backend: str = "default", **options: Any) -> Any:
    """`trace` with `without_host=True`. There is one compiler, whatever `backend` says."""
    return trace(func, **{"without_host": True, **options})


def _add_advice(error: BaseException) -> None:
    """For C code that has refused one of our objects. It knows a type by more than `__class__`."""
    if host.refuses_stand_in(error):
        error.add_note(host.ADVICE)
    elif type(error) is TypeError and re.search(r"Sym(Int|Float)|type (int|float) is not JSON|^SeedSeq", str(error)):
        error.add_note("This code needs a real number, and got a symbolic size. Pass it int(n) or float(n).")


def _argument_names(arrays: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
    keywords = {id(value): key for key, value in kwargs.items()}
    return [getattr(array, "name", None) or keywords.get(id(array), f"arg_{i}") for i, array in enumerate(arrays)]


class _Pauses(threading.local):
    def __init__(self) -> None:
        self.stack: list[_core.Pause] = []


_pauses = _Pauses()


class exclude_from_trace:
    """Splits the graph, and runs the block as eager code on every call. Outside a trace it does nothing.

    `@exclude_from_trace()` does so for each call of a function."""

    def __enter__(self) -> None:
        _pauses.stack.append(_core.Pause())

    def __exit__(self, *exception: object) -> None:
        _pauses.stack.pop().resume()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def excluded(*args: Any, **kwargs: Any) -> Any:
            with exclude_from_trace():
                return function(*args, **kwargs)

        return excluded
