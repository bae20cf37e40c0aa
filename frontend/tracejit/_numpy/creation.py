"""Lowerings of the functions that NumPy has no protocol for, as they take no array. capture.py routes calls here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._numpy.joining import concatenate
from tracejit._numpy.lowering import (
    array,
    as_scalar_if_0d,
    common_dtype,
    counting,
    exact,
    expect,
    filled,
    holds_traced,
    is_integer,
    is_weak,
    laid_out,
    lined_up,
    lower,
    unfused,
)
from tracejit._numpy.matrices import above_diagonal
from tracejit._numpy.views import at_least
from tracejit._ops import DTypeLike
from tracejit._sizes import SymInt

REAL = dict(vars(np))


def _computed_by(name: str, *args: Any, **kwargs: Any) -> Any:
    """NumPy makes the array, and the graph takes it as a constant."""
    expect(not any(map(_core.is_traced, (*args, *kwargs.values()))))
    real = REAL[name](*(int(value) if isinstance(value, SymInt) else value for value in args), **kwargs)
    try:
        return array(real) if type(real) is np.ndarray else real
    except (_core.NoLowering, TypeError):
        return real


def _full(shape: Any, fill_value: Any, dtype: DTypeLike = None, order: str = "C") -> Any:
    expect(order in ("C", "F"))
    return filled(shape, fill_value, dtype, order)


def _zeros(shape: Any, dtype: DTypeLike = None, order: str = "C") -> Any:
    return _full(shape, 0, np.dtype(dtype), order)


def _ones(shape: Any, dtype: DTypeLike = None, order: str = "C") -> Any:
    return _full(shape, 1, np.dtype(dtype), order)


def _is_whole(value: Any) -> bool:
    return value.__class__ is int or (_core.is_traced(value) and value.ndim == 0 and value.dtype.kind == "i")


def _arange(*bounds: Any, dtype: DTypeLike = None) -> Any:
    kind = np.dtype(dtype or int)
    is_exact = kind == np.int64 or (holds_traced(bounds) and kind.kind in "if" and kind.itemsize >= 4)
    if not (0 < len(bounds) <= 3 and all(map(_is_whole, bounds)) and is_exact):
        return _computed_by("arange", *bounds, dtype=dtype)
    start, stop, step = map(_core.as_size, (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    expect(step != 0)
    return array(counting(-((start - stop) // step)) * step + start, kind)


def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: DTypeLike = None
) -> Any:
    if not holds_traced((start, stop, num)):
        return _computed_by("linspace", start, stop, num, endpoint, retstep, dtype)
    expect(is_integer(num) and num > 1 and (dtype is None or np.dtype(dtype).kind in "fc"))
    ends = [end if is_weak(end) else array(end) for end in (start, stop)]
    first, last = (array(end, common_dtype((*ends, 1.0))) for end in ends)
    step = (last - first) / (num - bool(endpoint))
    places = lined_up(counting(num), 0, step.ndim + 1)
    points = unfused(array(places, first.dtype) * step) + first
    points = array(np.where(places == num - 1, last, points) if endpoint else points, dtype)
    return (points, step) if retstep else points


def _eye(N: Any, M: Any = None, k: int = 0, dtype: DTypeLike = float) -> Any:
    M = N if M is None else M
    expect(all(map(is_integer, (N, M, k))) and N >= 0 and M >= 0)
    return array(above_diagonal(N, M) == k, np.dtype(dtype))


def _tri(N: Any, M: Any = None, k: int = 0, dtype: DTypeLike = float) -> Any:
    expect(is_integer(N) and is_integer(k) and (M is None or is_integer(M)))
    return array(above_diagonal(N, N if M is None else M) <= k, np.dtype(dtype))


def _grids(vectors: Sequence[Any], sparse: bool) -> Any:
    """A dense grid is a selection and not a stack, so that whoever reads it computes it in place."""
    lines = tuple(lined_up(vector, axis, len(vectors)) for axis, vector in enumerate(vectors))
    if sparse:
        return lines
    which = lined_up(counting(len(lines)), 0, len(lines) + 1)
    return np.select([which == axis for axis in range(len(lines))], lines, lines[0])


def _indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    expect(isinstance(dimensions, list | tuple) and dimensions and all(is_integer(n) and n >= 0 for n in dimensions))
    return _grids([array(counting(size), np.dtype(dtype)) for size in dimensions], sparse)


def _fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, **kwargs: Any
) -> Any:
    expect("like" not in kwargs)
    return function(*_indices(shape, dtype), **kwargs)


def _bounds_of(key: slice) -> tuple[Any, Any, Any]:
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _grid(sparse: bool, key: Any) -> Any:
    slices = key if isinstance(key, tuple) else (key,)
    expect(slices and all(isinstance(one, slice) for one in slices))
    if all(bound.__class__ is int for one in slices for bound in _bounds_of(one)):
        vectors = [_arange(*_bounds_of(one)) for one in slices]
    else:
        lines = REAL["ogrid"][key]
        vectors = [array(line.ravel()) for line in (lines if isinstance(key, tuple) else [lines])]
    return _grids(vectors, sparse) if isinstance(key, tuple) else vectors[0]


def _joined(as_columns: bool, key: Any) -> Any:
    """`np.r_` and `np.c_`."""
    given = key if isinstance(key, tuple) else (key,)
    expect(not any(isinstance(item, str) for item in given))
    items = [
        array(REAL["r_"][item]) if isinstance(item, slice) else item if is_weak(item) else array(item) for item in given
    ]
    parts = [at_least(1, array(item, common_dtype(items))) for item in items]
    return (
        concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)
        if as_columns
        else concatenate(parts)
    )


def _array(object: Any, dtype: DTypeLike = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0) -> Any:
    if not copy:
        expect(copy is None)
        return at_least(ndmin, _asarray(object, dtype, order))
    if not holds_traced(object):
        expect(isinstance(object, list | tuple | range | int | float | complex | np.ndarray | np.generic))
        return _computed_by("array", object, dtype, order=order, ndmin=ndmin)
    return at_least(ndmin, laid_out(exact(object, dtype), order, object))


def _asarray(a: Any, dtype: DTypeLike = None, order: str | None = None) -> Any:
    if isinstance(a, np.ndarray) and (dtype is None or a.dtype == dtype):
        expect(_core.is_traced(a))
        if order not in ("C", "F"):
            return a
        return _core.copy_unless_contiguous(a, [a if order == "C" else a.T], lambda: _array(a, dtype, order=order))
    return _array(a, dtype, order=order or "K")


def _asanyarray(a: Any, dtype: DTypeLike = None, order: str | None = None) -> Any:
    expect(holds_traced(a))
    return _asarray(a, dtype, order)


def _cast(name: str, value: Any) -> Any:
    expect(_core.is_traced(value))
    return as_scalar_if_0d(array(value, REAL[name]))


def _like(name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    """For a captured array. One that is traced gets here through NumPy's protocol."""
    expect(type(a) is np.ndarray)
    return lower(REAL[name], a, *args, **kwargs)


def _of_list(name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy does not look for stand-ins inside a list."""
    expect(isinstance(a, list | tuple) and holds_traced(a))
    return lower(REAL[name], array(a), *args, **kwargs)


def _prod(a: Any, *args: Any, **kwargs: Any) -> Any:
    """A product of sizes stays one, so that `int(np.prod(x.shape))` computes nothing."""
    is_shape = isinstance(a, list | tuple) and all(size.__class__ is int for size in a)
    if is_shape and holds_traced(a) and not args and not kwargs:
        return as_scalar_if_0d(array(math.prod(a), np.int64))
    return _of_list("prod", a, *args, **kwargs)


def _each(lowering: Callable[..., Any], names: str) -> dict[str, Callable[..., Any]]:
    return {name: functools.partial(lowering, name) for name in names.split()}


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "zeros": _zeros,
    "empty": _zeros,
    "ones": _ones,
    "full": _full,
    "arange": _arange,
    "linspace": _linspace,
    "eye": _eye,
    "identity": lambda n, dtype=None: _eye(n, dtype=dtype),
    "tri": _tri,
    "indices": _indices,
    "fromfunction": _fromfunction,
    "array": _array,
    "asarray": _asarray,
    "asanyarray": _asanyarray,
    "ascontiguousarray": lambda a, dtype=None: at_least(1, _asanyarray(a, dtype, "C")),
    "asfortranarray": lambda a, dtype=None: at_least(1, _asanyarray(a, dtype, "F")),
    **_each(_computed_by, "logspace geomspace"),
    **_each(_like, "zeros_like ones_like empty_like full_like copy"),
    "prod": _prod,
    **_each(_of_list, "sum max min amax amin any all argmax argmin mean median std var average cumsum sort"),
}

CLASSES: dict[str, Callable[..., Any]] = {
    "ndarray": lambda shape, dtype=float, *, order="C": _zeros(shape, dtype, order),
    **_each(
        _cast, "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
    ),
}
"""Replaced only where they are called."""

SUBSCRIPTS: dict[str, Callable[[Any], Any]] = {
    "mgrid": functools.partial(_grid, False),
    "ogrid": functools.partial(_grid, True),
    "r_": functools.partial(_joined, False),
    "c_": functools.partial(_joined, True),
}
"""Replaced only where they are subscripted."""
