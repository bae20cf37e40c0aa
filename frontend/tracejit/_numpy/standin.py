"""The objects that a traced body gets for ndarrays and NumPy scalars. Outside its call, each acts as its real value.

Their operators and basic indexing are in the extension module, which calls the private methods here for the rest.
"""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._numpy import host, subscripts, ufuncs
from tracejit._numpy.lowering import LEFT_TO_NUMPY, as_array, as_scalar_if_0d, exact, filled, lower
from tracejit._numpy.methods import METHODS
from tracejit._ops import DTypeLike
from tracejit._sizes import Symbolic
from tracejit._usage import is_calling, is_loading, is_permuting, use_of_attribute

# The extension module leaves these to the package for some integers.
_OPERATORS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "pow": np.power,
}


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._method(name, args, kwargs)


def _reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that only looks at the value."""
    return lambda self, *args: function(_core.peek(self, "an array's value is read"), *args)


def _showing(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, where no gradient could pass through what it gives."""
    return lambda self, *args: _core.call_excused(_reading(function), self, *args)


class _Traced(_core.StandInBase):
    __slots__ = ()
    _is_scalar: ClassVar[bool]

    def _function(
        self, function: Callable[..., Any], types: Iterable[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        is_plain = all(kind is np.ndarray or issubclass(kind, _Traced | Symbolic) for kind in types)
        if is_plain and _core.is_traced(self):
            try:
                return lower(function, *args, **kwargs)
            except LEFT_TO_NUMPY:
                pass
        # A stand-in in an unusual container would bring the dispatcher back here.
        implementation = getattr(function, "__wrapped__", function) if is_plain else function
        return host.run(implementation, args, kwargs, function.__name__)

    def _ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if _core.is_traced(self):
            try:
                return ufuncs.lower(ufunc, method, inputs, options)
            except LEFT_TO_NUMPY:
                pass
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return host.run(getattr(ufunc, method), inputs, options, name)

    def _method(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if name in METHODS and _core.is_traced(self):
            try:
                return METHODS[name](self, *args, **kwargs)
            except LEFT_TO_NUMPY:
                pass
        return host.run(lambda real, /, *a, **k: getattr(real, name)(*a, **k), (self, *args), kwargs, name)

    @staticmethod
    def _operate(name: str, operands: tuple[Any, ...]) -> Any:
        is_bool_power = name == "pow" and getattr(operands[0], "dtype", None) == np.bool_  # Unlike `np.power`.
        if name in _OPERATORS and any(map(_core.is_traced, operands)) and not is_bool_power:
            try:
                return ufuncs.call(_OPERATORS[name], *operands)
            except LEFT_TO_NUMPY:
                pass
        return host.run(getattr(operator, name), operands, {}, name)

    def _index(self, key: Any) -> Any:
        if _core.is_traced(self) and self._is_scalar and _core.is_basic_index(key):
            with contextlib.suppress(IndexError):  # NumPy has its own message for a scalar.
                return as_array(exact(self))[key]
        elif _core.is_traced(self) and not self._is_scalar and not _core.is_basic_index(key):
            try:
                return subscripts.read(self, key)
            except LEFT_TO_NUMPY:
                pass
        return host.run(operator.getitem, (self, key), {}, "a subscript")

    def _assign(self, key: Any, value: Any) -> None:
        if _core.is_traced(self):
            try:
                subscripts.write(self, key, value)
                return
            except LEFT_TO_NUMPY:
                pass
        host.run(operator.setitem, (self, key, value), {}, "an assignment to elements")

    @staticmethod
    def _from_list(items: Sequence[Any]) -> Any:
        try:
            return as_array(exact(items))
        except LEFT_TO_NUMPY:
            return np.asarray(items)

    @staticmethod
    def _look_up(table: NDArray[Any], key: Any) -> Any:
        """`table[key]` for an array that is not traced. None if NumPy must do it."""
        try:
            return subscripts.read(table, key)
        except LEFT_TO_NUMPY:
            return None

    def __getattr__(self, name: str) -> Any:
        kind = self.__class__
        if name.startswith("__") or not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute {name!r}")
        if name == "flat" and is_loading(frame := sys._getframe(1), name) and use_of_attribute(frame) == "subscript":
            return subscripts.FlatElements(self)
        if callable(getattr(kind, name)):
            return lambda *args, **kwargs: self._method(name, args, kwargs)
        return host.run(getattr, (self, name), {}, name)

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]:
        real = _core.lend(self, "code outside tracejit takes an array")
        if is_permuting(sys._getframe(1), real):
            return np.arange(real)
        return np.array(real, dtype, copy=copy or (None if self._is_scalar else copy))

    def __pos__(self) -> Any:
        return np.positive(self)

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def _part(self, name: str) -> Any:
        if self.dtype.kind != "c" and name == "real":
            return self
        if not _core.is_traced(self):
            return host.run(getattr, (self, name), {}, name)
        if self.dtype.kind == "c":
            return _core.complex_part(self, name == "imag")
        nothing = filled(self.shape, 0, self.dtype)
        return as_scalar_if_0d(nothing) if self._is_scalar else _core.broadcast_to(nothing, self.shape)  # Read-only.

    def _set_part(self, name: str, value: Any) -> None:
        if self._is_scalar or (self.dtype.kind != "c" and name == "imag"):
            host.run(setattr, (self, name, value), {}, name)
        else:
            self._part(name)[...] = value

    real = property(lambda self: self._part("real"), lambda self, value: self._set_part("real", value))
    imag = property(lambda self: self._part("imag"), lambda self, value: self._set_part("imag", value))

    __bool__ = _showing(bool)
    __int__ = _reading(int)
    __float__ = _reading(float)
    __complex__ = _reading(complex)
    __index__ = _reading(operator.index)
    __repr__ = _showing(repr)
    __str__ = _showing(str)
    __format__ = _showing(format)
    __reduce_ex__ = _reading(lambda real, protocol: real.copy().__reduce_ex__(protocol))
    item = _reading(lambda real, *index: real.item(*index))
    tolist = _reading(lambda real: real.tolist())


class StandIn(_Traced):
    """An ndarray whose ops are recorded."""

    __slots__ = ()
    _is_scalar = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "flat":
            subscripts.FlatElements(self)[:] = value
        elif name in ("dtype", "strides"):
            raise _core.TraceError(f"{_core.current_line()}: a traced array's {name} cannot be set: take a view")
        else:
            super().__setattr__(name, value)

    def resize(self, *new_shape: Any, refcheck: bool = True) -> None:
        raise _core.TraceError(
            f"{_core.current_line()}: a traced array cannot be resized in place: use `np.resize` or `reshape`"
        )

    def __len__(self) -> int:
        shape = self.shape
        if not shape:
            raise TypeError("len() of unsized object")
        # It takes anything but a real ndarray for a list, and would swap rows through views, which loses one.
        if len(shape) > 1 and is_calling(sys._getframe(1), "shuffle"):
            raise TypeError(f"{_core.current_line()}: for `shuffle`, write `x[...] = permutation(x)`. {host.ADVICE}")
        return int(shape[0])

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return iter(self[::-1])

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)


class ScalarStandIn(_Traced):
    """A NumPy scalar whose ops are recorded. It has a class of its own, as code asks for `__len__` to tell the two."""

    __slots__ = ()
    _is_scalar = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is not None and self.dtype.kind in "iuf":
            return self.round(ndigits)
        return round(_core.peek(self, "an array's value is read"), ndigits)

    __hash__ = _reading(hash)
    __trunc__ = _reading(math.trunc)


for _name in METHODS.keys() - vars(_core.StandInBase).keys():
    setattr(_Traced if hasattr(np.float64, _name) else StandIn, _name, _forwarding(_name))
