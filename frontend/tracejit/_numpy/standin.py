"""The object that a traced body gets for an ndarray. Its operators and basic indexing are in the extension module."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core, _indexing
from tracejit._numpy import host, ufuncs
from tracejit._numpy.functions import LOWERINGS, as_array, as_result, exact, expect
from tracejit._ops import DTypeLike

# NumPy decides what these mean: it may serve the call, or raise its own error.
_LEFT_TO_NUMPY = (_core.NoLowering, TypeError, OverflowError, np.exceptions.AxisError)


def _lower(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    lowering = LOWERINGS.get(function)
    if lowering is None:
        raise _core.NoLowering
    if not kwargs:
        return lowering(*args)
    out = kwargs.get("out")
    expect(out is None or _core.is_traced(out))
    result = lowering(
        *args, **{key: value for key, value in kwargs.items() if key != "out" and value is not np._NoValue}
    )
    if out is None:
        return result
    expect(out.shape == result.shape and out.dtype == result.dtype)
    _core.store(out, result)
    return out


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._method(name, args, kwargs)


def _reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that only looks at the value."""
    return lambda self, *args: function(_core.peek(self, "an array's value is read"), *args)


def _one_or_all(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _copy(array: StandIn, order: str = "C") -> Any:
    expect(order in "CK")
    return _core.stand_in_for(exact(array), array._is_scalar)


def _astype(array: StandIn, dtype: DTypeLike, *, copy: bool = True) -> Any:
    if not copy and array.dtype == np.dtype(dtype):
        return array
    return _core.stand_in_for(exact(array, np.dtype(dtype)), array._is_scalar)


def _fill(array: StandIn, value: Any) -> None:
    expect(np.isscalar(value) and not array._is_scalar)
    array[...] = value


def _transpose(array: StandIn, *axes: Any) -> Any:
    return LOWERINGS[np.transpose](array, _one_or_all(axes) if axes and array.ndim != 1 else None)


LOWERINGS[np.astype] = _astype

_METHODS: dict[str, Callable[..., Any]] = {
    "copy": _copy,
    "astype": _astype,
    "fill": _fill,
    "transpose": _transpose,
    "reshape": lambda array, *shape, **options: LOWERINGS[np.reshape](array, _one_or_all(shape), **options),
    "flatten": lambda array: _core.reshape(_copy(array), array.size),
    "conj": lambda array: array,
    "conjugate": lambda array: array,
}
# These take the arguments of the function with their name.
for (
    _name
) in """all any argmax argmin clip dot max mean min nonzero prod ravel repeat round squeeze std sum swapaxes take
        var""".split():
    _METHODS[_name] = functools.partial(_lower, getattr(np, _name))


class StandIn(_core.StandInBase):
    """An ndarray or a NumPy scalar whose ops are recorded. Outside its call it acts as its real array."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self._is_scalar else np.ndarray

    def _function(
        self, function: Callable[..., Any], types: Iterable[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        is_plain = all(kind is StandIn or kind is np.ndarray for kind in types)
        if is_plain and _core.is_traced(self):
            try:
                return _lower(function, *args, **kwargs)
            except _LEFT_TO_NUMPY:
                pass
        # A stand-in in an unusual container would bring the dispatcher back here.
        implementation = getattr(function, "__wrapped__", function) if is_plain else function
        return host.run(implementation, args, kwargs, function.__name__)

    def _ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out, *others) = options.get("out", (None,))
        if _core.is_traced(self) and not others and (out is None or _core.is_traced(out)):
            try:
                result = ufuncs.lower(ufunc, method, inputs, {k: v for k, v in options.items() if k != "out"})
                if out is None:
                    return result
                expect(method == "__call__" or (out.shape == result.shape and out.dtype == result.dtype))
                _core.store(out, result)
                return out
            except _LEFT_TO_NUMPY:
                pass
        return host.run(getattr(ufunc, method), inputs, options, ufunc.__name__)

    def _method(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if name in _METHODS and _core.is_traced(self):
            try:
                return _METHODS[name](self, *args, **kwargs)
            except _LEFT_TO_NUMPY:
                pass
        return host.run(lambda real, /, *a, **k: getattr(real, name)(*a, **k), (self, *args), kwargs, name)

    @staticmethod
    def _operate(name: str, operands: tuple[Any, ...]) -> Any:
        return host.run(getattr(operator, name), operands, {}, name)

    def _index(self, key: Any) -> Any:
        if _core.is_traced(self) and not self._is_scalar and not _core.is_basic_index(key):
            try:
                result = _indexing.index(exact(self), key)
                has_ellipsis = isinstance(key, tuple) and any(part is Ellipsis for part in key)
                return as_array(result) if has_ellipsis else as_result(result)
            except _LEFT_TO_NUMPY:
                pass
        return host.run(operator.getitem, (self, key), {}, "a subscript")

    def _assign(self, key: Any, value: Any) -> None:
        if _core.is_traced(self) and not self._is_scalar and not _core.is_basic_index(key):
            try:
                return _indexing.assign(self, key, value)
            except _LEFT_TO_NUMPY:
                pass
        host.run(operator.setitem, (self, key, value), {}, "an assignment to elements")

    def __getattr__(self, name: str) -> Any:
        kind = self.__class__
        if name.startswith("__") or not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute {name!r}")
        if callable(getattr(kind, name)):
            return lambda *args, **kwargs: self._method(name, args, kwargs)
        return host.run(getattr, (self, name), {}, name)

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]:
        real = _core.lend(self, "code outside tracejit takes an array")
        return np.array(real, dtype, copy=copy or (None if self._is_scalar else copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return iter(self[::-1])

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __hash__(self) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(_core.peek(self, "a scalar is hashed"))

    def __pos__(self) -> Any:
        return np.positive(self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def real(self) -> StandIn:
        return self

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    __copy__ = _forwarding("copy")
    __bool__ = _reading(bool)
    __int__ = _reading(int)
    __float__ = _reading(float)
    __complex__ = _reading(complex)
    __index__ = _reading(operator.index)
    __round__ = _reading(round)
    __repr__ = _reading(repr)
    __str__ = _reading(str)
    __format__ = _reading(format)
    __reduce_ex__ = _reading(lambda real, protocol: real.copy().__reduce_ex__(protocol))
    item = _reading(lambda real, *index: real.item(*index))
    tolist = _reading(lambda real: real.tolist())


for _name in _METHODS.keys() - vars(_core.StandInBase).keys():
    setattr(StandIn, _name, _forwarding(_name))
