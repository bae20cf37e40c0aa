"""`custom_op`: a user's op, defined by a composite, a Python function or a C function."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._attributes import Attribute, Encoded
from tracejit._ops import as_tensor, shape_error, with_gradient
from tracejit._tensor import Tensor
from tracejit.device import HOST

_Function: TypeAlias = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=_Function)

_host_ops: list[CustomOp] = []
"""A graph names a Python function by its place here, and may outlive every other reference to it."""
_PLACE = "op number"  # No parameter can have this name.


class CustomOp:
    """What `custom_op` makes. Call it as its function is declared."""

    __name__: str
    __qualname__: str
    __wrapped__: _Function
    _guarded = ("_outputs", "_rule")
    """The functions that run while it is recorded, beside the wrapped one."""

    def __init__(
        self, function: _Function, outputs: _Function | None, target: tuple[bytes, str, str] | None, pure: bool
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._outputs, self._target, self._pure = outputs, target, pure
        self._signature = inspect.signature(function)
        self._attributes: dict[str, Attribute] = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                self._attributes[name] = Attribute(self.__name__, parameter, getattr(function, "__globals__", {}))
            elif parameter.kind is parameter.VAR_KEYWORD:
                raise TypeError(f"{self.__name__}: each attribute must be declared, so there can be no **{name}")
            elif parameter.default is not parameter.empty and parameter.default is not None:
                raise TypeError(
                    f"{self.__name__}: the input {name} can only default to None; an attribute follows a `*`"
                )
        self._place = len(_host_ops)
        if outputs and not target:
            _host_ops.append(self)
        self._rule: _Function | None = None
        self._op = _core.eager_function(self._record, self.__name__)

    def gradient(self, rule: _Rule) -> _Rule:
        """Decorates `rule(inputs, outputs, grads, **attributes)`, which takes three lists of Tensors and gives a Tensor
        or None for each input."""
        self._rule = rule
        return rule

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{_core.current_line()}: {self.__name__}: {error}") from None
        bound.apply_defaults()
        inputs = list(bound.args)
        while inputs and inputs[-1] is None:
            inputs.pop()
        if any(value is None for value in inputs):
            raise TypeError(f"{_core.current_line()}: {self.__name__}: only the last inputs may be None")
        return self._op(*inputs, **{name: self._attributes[name].convert(v) for name, v in bound.kwargs.items()})

    def _record(self, /, *operands: Any, **attributes: Any) -> Any:
        inputs = [as_tensor(operand) for operand in operands]
        given = (self._outputs or self.__wrapped__)(*inputs, **attributes)
        is_single = not isinstance(given, tuple | list | None) or (self._outputs is not None and _is_type(given))
        parts = [given] if is_single else list(given or ())
        results = self._call(inputs, parts, attributes) if self._outputs else list(map(as_tensor, parts))
        if self._outputs or self._rule:
            results = with_gradient(inputs, results, functools.partial(self._differentiate, attributes))
        return results[0] if is_single else tuple(results) or None

    def _call(self, inputs: list[Tensor], described: list[Any], attributes: dict[str, Any]) -> list[Tensor]:
        for each in described:
            if not _is_type(each):
                problem = f"outputs must give a Tensor or a pair (shape, dtype) for each output, not {each!r}"
                raise TypeError(f"{_core.current_line()}: {self.__name__}: {problem}")
        types = [(each.shape, each.dtype) if isinstance(each, Tensor) else each for each in described]
        encoded = {name: self._attributes[name].encode(value) for name, value in attributes.items()}
        if not self._target:
            encoded[_PLACE] = [self._place]
        return _core.custom_call(self._target or _core.PYTHON_TARGET, inputs, types, encoded, self._pure, HOST)

    def _differentiate(self, attributes: dict[str, Any], *values: list[Tensor]) -> Any:
        if not self._rule:
            problem = f"{self.__name__} has no gradient; give it one with @{self.__name__}.gradient"
            raise _core.TraceError(f"{_core.current_line()}: {problem}")
        return self._rule(*values, **attributes)

    def _run(self, inputs: list[NDArray[Any]], outputs: list[NDArray[Any]], encoded: dict[str, Encoded]) -> None:
        given = self.__wrapped__(*inputs, **{name: self._attributes[name].decode(v) for name, v in encoded.items()})
        results = () if given is None else given if isinstance(given, tuple) or len(outputs) > 1 else [given]
        if len(results) != len(outputs):
            problem = f"it gives {len(results)} values for {len(outputs)} outputs"
            raise ValueError(f"{_core.current_line()}: {self.__name__}: {problem}")
        for place, (output, result) in enumerate(zip(outputs, map(np.asarray, results), strict=True)):
            if result.shape != output.shape:
                raise shape_error(self.__name__, f"output {place} has shape {result.shape}, not {output.shape}")
            if not np.can_cast(result.dtype, output.dtype, "same_kind"):
                problem = f"output {place} is {result.dtype}, which cannot become {output.dtype}"
                raise TypeError(f"{_core.current_line()}: {self.__name__}: {problem}")
            output[...] = result

    def __repr__(self) -> str:
        return f"<custom op {self.__qualname__}>"

    def __reduce__(self) -> Any:
        """By name if another process can import it."""
        with contextlib.suppress(AttributeError, KeyError):
            if self.__module__ != "__main__" and operator.attrgetter(self.__qualname__)(sys.modules[self.__module__]):
                return self.__qualname__
        return CustomOp, (self.__wrapped__, self._outputs, self._target, self._pure), {"_rule": self._rule}


def _is_type(value: object) -> bool:
    is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], str | type | np.dtype)
    return is_pair or isinstance(value, Tensor)


def run_on_host(inputs: list[NDArray[Any]], outputs: list[NDArray[Any]], attributes: dict[str, Any]) -> None:
    """What a graph calls. It fills `outputs`."""
    _host_ops[attributes.pop(_PLACE)[0]]._run(inputs, outputs, attributes)


def custom_op(
    function: _Function | None = None,
    *,
    outputs: _Function | None = None,
    library: str | os.PathLike[str] | None = None,
    symbol: str | None = None,
    gpu_symbol: str | None = None,
    pure: bool = False,
) -> Any:
    """Makes an op of a function. Its positional parameters are the inputs, and its keyword-only ones typed attributes.

    Alone, the function is a composite of other ops. With `outputs`, which gives the results' types, it runs on ndarrays
    whenever the graph does. With `library` too, it is only the declaration of a C function. See docs/custom-ops.md."""
    if function is None:
        return functools.partial(
            custom_op, outputs=outputs, library=library, symbol=symbol, gpu_symbol=gpu_symbol, pure=pure
        )
    if not callable(function) or not hasattr(function, "__qualname__"):
        raise TypeError(f"custom_op takes a function, not {function!r}")
    if not callable(outputs) and (outputs is not None or library is not None):
        raise TypeError(f"{function.__name__}: outputs must be a function that gives the types of the results")
    if library is None:
        if symbol is not None or gpu_symbol is not None:
            raise TypeError(f"{function.__name__}: a symbol needs a library")
        return CustomOp(function, outputs, None, bool(pure))
    # A bare name is left to the system's search, as for dlopen.
    path = os.fsencode(library)
    path = os.path.abspath(path) if b"/" in path or isinstance(library, os.PathLike) else path
    symbol, gpu_symbol = function.__name__ if symbol is None and not gpu_symbol else symbol or "", gpu_symbol or ""
    if not path or b"\0" in path or "\0" in symbol + gpu_symbol or not symbol + gpu_symbol:
        raise ValueError(f"{function.__name__}: the library and the symbol must be names, without zero bytes")
    return CustomOp(function, outputs, (path, symbol, gpu_symbol), bool(pure))
