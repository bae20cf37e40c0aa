"""While a module is traced, ops and Tensor methods are replaced by hooks, in every imported module. A hook passes the
call on, unless its thread has a tracer."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tracejit import functional, random
from tracejit._locks import fork_safe_lock
from tracejit._tensor import Tensor
from tracejit.autodiff import Function
from tracejit.core._imperative_rt import core2
from tracejit.functional import recurrent
from tracejit.module.module import Module

if TYPE_CHECKING:
    from tracejit.traced_module.tracer import Tracer

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
IN_PLACE_METHODS = frozenset({"__setitem__", "_reset", "reset_zero", *(f"__i{name}__" for name in _ARITHMETIC)})
TENSOR_METHODS = (
    *IN_PLACE_METHODS,
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
    *(f"__{name}__" for name in "neg pos abs invert eq ne lt le gt ge getitem".split()),
    *"astype reshape transpose flatten detach to conj sum prod min max mean _broadcast".split(),
)


class _State(threading.local):
    tracer: Tracer | None = None


_state = _State()
_lock = fork_safe_lock()
_is_patched = False


def current_tracer() -> Tracer | None:
    return _state.tracer


def require_tracer() -> Tracer:
    if _state.tracer is None:
        raise RuntimeError("a node can be computed with only within `with graph.insert_exprs():`")
    return _state.tracer


@contextlib.contextmanager
def using(tracer: Tracer | None) -> Iterator[None]:
    outer, _state.tracer = _state.tracer, tracer
    try:
        yield
    finally:
        _state.tracer = outer


@functools.cache
def _ops() -> dict[int, Callable[..., Any]]:
    """The functions that are recorded as one call, by their ids."""
    packages = (functional, functional.nn, random)
    values = [getattr(package, name) for package in packages for name in package.__all__]
    values += [core2.apply, recurrent.cell, recurrent.layers]
    return {id(value): value for value in values if callable(value) and not isinstance(value, type)}


def is_op(function: object) -> bool:
    return id(function) in _ops()


def original(function: Any) -> Any:
    return getattr(function, "_hooked", function)


def hook(plain: Callable[..., Any], traced: Callable[[Tracer, tuple[Any, ...], dict[str, Any]], Any]) -> Any:
    @functools.wraps(plain, updated=())
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if not _is_patched:  # A line of its own, as guards cannot cover the state of a thread.
            return plain(*args, **kwargs)
        tracer = _state.tracer
        return plain(*args, **kwargs) if tracer is None else traced(tracer, args, kwargs)

    return hooked


def _function_hook(function: Callable[..., Any]) -> Any:
    hooked = hook(function, lambda tracer, args, kwargs: tracer.call_function(function, args, kwargs))
    hooked._hooked = function
    return hooked


def differentiable(function: Function, *inputs: Tensor) -> Any:
    """One step of a graph, so that the function's own `backward` serves. Each run keeps its state on a copy."""
    return copy.copy(function)(*inputs)


def _class_hooks() -> Iterator[tuple[type, str, Any]]:
    def method(name: str) -> Any:
        return hook(getattr(Tensor, name), lambda tracer, args, kwargs: tracer.call_method(name, args, kwargs))

    def attribute(name: str) -> property:
        return property(hook(getattr(Tensor, name).__get__, lambda tracer, args, _: tracer.read(args[0], name)))

    def unseen(tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        with using(None):
            return repr(args[0])

    def exported(tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tracer.fix(args[0])
        with using(None):
            return args[0].__dlpack__(**kwargs)

    yield from ((Tensor, name, method(name)) for name in TENSOR_METHODS)
    yield from ((Tensor, name, attribute(name)) for name in ("shape", "T", "real", "imag"))
    yield Tensor, "numpy", hook(Tensor.numpy, lambda tracer, args, _: tracer.fix(args[0]))
    yield Tensor, "__dlpack__", hook(Tensor.__dlpack__, exported)
    yield Tensor, "__repr__", hook(Tensor.__repr__, unseen)
    yield Tensor, "__init__", hook(Tensor.__init__, lambda tracer, args, kwargs: tracer.construct(args, kwargs))
    yield (
        Function,
        "__call__",
        hook(Function.__call__, lambda tracer, *given: tracer.call_function(differentiable, *given)),
    )
    yield Module, "__call__", hook(Module.__call__, lambda tracer, args, kwargs: tracer.call_module(args, kwargs))


@contextlib.contextmanager
def patched(objects: Iterable[object]) -> Iterator[None]:
    """Also replaces the ops that are attributes of `objects`."""
    global _is_patched
    with _lock, contextlib.ExitStack() as undo:
        if not _is_patched:
            hooks = {key: _function_hook(op) for key, op in _ops().items()}
            for owner in (*objects, *sys.modules.values()):
                if not isinstance(namespace := getattr(owner, "__dict__", None), dict):
                    continue
                for name, value in list(namespace.items()):
                    if id(value) in hooks:
                        undo.callback(namespace.__setitem__, name, value)
                        namespace[name] = hooks[id(value)]
            for kind, name, replacement in list(_class_hooks()):
                own = vars(kind).get(name)
                undo.callback(*((delattr, kind, name) if own is None else (setattr, kind, name, own)))
                setattr(kind, name, replacement)
            _is_patched = True
            undo.callback(globals().__setitem__, "_is_patched", False)
        yield
