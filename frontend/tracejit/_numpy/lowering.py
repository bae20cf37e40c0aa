"""The table of lowerings of `numpy` functions, and what they are written with.

A lowering takes NumPy's arguments, as far as it can serve them. For any others it raises `NoLowering` or `TypeError`
before it has written anything, and the call runs in NumPy. It works on stand-ins, or on Tensors of exactly NumPy's
dtypes to share the ops of `functional`.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tracejit import _core
from tracejit._ops import Axes, DTypeLike

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])

LOWERINGS: dict[Callable[..., Any], Callable[..., Any]] = {}

LEFT_TO_NUMPY = (_core.NoLowering, TypeError, OverflowError, np.exceptions.AxisError)
"""NumPy decides what these mean: it may serve the call, or raise its own error."""


def lowers(*functions: Callable[..., Any] | str) -> Callable[[_Lowering], _Lowering]:
    """A function that only some versions of NumPy have is given by its name."""

    def register(lowering: _Lowering) -> _Lowering:
        for function in functions:
            if found := vars(np).get(function) if isinstance(function, str) else function:
                LOWERINGS[found] = lowering
        return lowering

    return register


def keep_as_written(*functions: Callable[..., Any]) -> None:
    """For functions that NumPy writes in terms of methods and subscripts, which stand-ins have."""
    LOWERINGS.update({function: inspect.unwrap(function) for function in functions})


def expect(condition: object) -> None:
    if not condition:
        raise _core.NoLowering


def holds_traced(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_traced, value))
    return _core.is_traced(value) or isinstance(value, _core.SymIntBase)


def is_integer(value: object) -> bool:
    """Whether it is one whose value is at hand."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool | _core.StandInBase)


def is_weak(value: object) -> bool:
    """Whether it is a Python number, which takes the dtype of the arrays beside it."""
    return value.__class__ in (bool, int, float, complex)


def exact(value: Any, dtype: DTypeLike = None) -> Tensor:
    """A Tensor with the dtype that `numpy.asarray` would give."""
    if isinstance(value, list | tuple | range):
        if not holds_traced(value):
            return _core.cast(np.asarray(value, dtype), None)
        parts = [exact(part, dtype) for part in value]
        common = np.result_type(*(part.dtype for part in parts))
        return _core.concat([_core.cast(part, common)[None] for part in parts], 0)
    if not _core.is_traced(value):
        expect(value.__class__ is np.ndarray or is_weak(value) or isinstance(value, np.generic | _core.TensorBase))
        if dtype is None:
            dtype = value.__class__ if is_weak(value) else value.dtype
    return _core.cast(value, dtype)


def array(value: Any, dtype: DTypeLike = None) -> Any:
    """A stand-in to compute with: the value itself if it is one, of that dtype."""
    if _core.is_traced(value) and (dtype is None or value.dtype == dtype):
        return value
    return as_array(exact(value, dtype), like=value)


def inexact(value: Any) -> Any:
    """Integers and bools become float64."""
    value = array(value)
    return value if value.dtype.kind in "fc" else array(value, np.float64)


def unfused(product: Any) -> Any:
    """It is rounded before anything is added, as NumPy's is. That decides which bin a value falls in."""
    return np.where(product == product, product, np.nan)


def widened_halves(value: Any) -> Any:
    """NumPy's sums of products take float16 as float32."""
    return array(value, np.float32) if value.dtype == np.float16 else value


def real_array(value: Any) -> Any:
    value = array(value)
    expect(value.dtype.kind != "c")
    return value


def in_order(tensor: Tensor, order: Sequence[int]) -> Any:
    """A new array whose axes lie in memory in this order, or in row-major order if it is empty."""
    if not order:
        return _core.stand_in_for(tensor, False)
    stored = _core.stand_in_for(_core.transpose(tensor, order), False)
    return _core.transpose(stored, sorted(range(len(order)), key=order.__getitem__))


def as_array(tensor: Tensor, like: Any = None) -> Any:
    """A new array, laid out as `like` is if that is an array of its rank."""
    is_model = isinstance(like, np.ndarray) and like.ndim == tensor.ndim > 1
    return in_order(tensor, _core.memory_order([like]) if is_model else ())


def as_result(tensor: Tensor) -> Any:
    """A scalar if there are no axes."""
    return _core.stand_in_for(tensor, True)


def as_scalar_if_0d(value: Any) -> Any:
    return value if value.ndim else as_result(exact(value))


def is_fortran(value: Any) -> bool:
    return not _core.is_contiguous(value) and _core.is_contiguous(value.T)


def laid_out(tensor: Tensor, order: str | None, like: Any = None) -> Any:
    """A new array, in the layout that NumPy's `order=` asks for."""
    expect(order in (None, "C", "F", "A", "K"))
    if order == "F" or (order == "A" and _core.is_traced(like) and is_fortran(like)):
        return in_order(tensor, range(tensor.ndim - 1, -1, -1) if tensor.ndim > 1 else ())
    return as_array(tensor, like if order in (None, "K") else None)


def counting(length: Any, dtype: DTypeLike = np.int64) -> Any:
    """0, 1, 2 and so on."""
    return as_array(_core.iota(length, dtype))


def expect_shape(shape: Any) -> None:
    """NumPy allows more axes than a graph does."""
    expect(len(shape) <= _core.max_rank if isinstance(shape, list | tuple) else not isinstance(shape, bool))


def filled(shape: Any, value: Any, dtype: DTypeLike, order: str = "C", like: Any = None) -> Any:
    expect_shape(shape)
    expect(type(value) is not float or math.isfinite(value) or np.dtype(dtype).kind not in "iu")
    return laid_out(_core.broadcast_to(exact(value, dtype), shape), order, like)


def axes_of(a: Any, axis: Axes) -> list[int]:
    expect(not isinstance(axis, list))
    return _core.normalize_axes(axis, a.ndim)


def count_along(a: Any, axis: Axes) -> int:
    shape = a.shape
    return math.prod(shape[reduced] for reduced in axes_of(a, axis))


def along_or_flat(a: Any, axis: int | None) -> tuple[Any, int]:
    """For a function that takes `axis=None` to mean all elements in a row."""
    a = array(a)
    return (a.reshape(a.size), 0) if axis is None else (a, _core.normalize_axis(axis, a.ndim))


def lined_up(vector: Any, axis: int, rank: int) -> Any:
    """A vector, shaped to broadcast along one axis of an array of this rank."""
    return vector[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


def common_dtype(values: Iterable[Any]) -> np.dtype[Any]:
    def plain(value: Any) -> Any:
        return (
            0 if isinstance(value, _core.SymIntBase) else value.dtype if isinstance(value, _core.StandInBase) else value
        )

    return np.result_type(*map(plain, values))


def store_result(out: Any, compute: Callable[[], Any]) -> Any:
    """Serves `out=` for a function that does not broadcast to it. Another dtype may change how NumPy computes."""
    if out is None:
        return compute()
    expect(_core.is_traced(out) and _core.is_writable(out))
    result = compute()
    expect(isinstance(result, _core.StandInBase) and out.shape == result.shape and out.dtype == result.dtype)
    _core.store(out, result)
    return out


def lower(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    lowering = LOWERINGS.get(function)
    if lowering is None:
        raise _core.NoLowering
    if not kwargs:
        return lowering(*args)
    options = {key: value for key, value in kwargs.items() if key != "out" and value is not np._NoValue}
    return store_result(kwargs.get("out"), lambda: lowering(*args, **options))
