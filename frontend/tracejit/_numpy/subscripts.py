"""Lowerings of the subscripts that hold arrays or traced integers. The extension module has the basic ones."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracejit import _core, _indexing
from tracejit._numpy import host
from tracejit._numpy.lowering import LEFT_TO_NUMPY, array, as_array, as_result, exact, expect, holds_traced


def _parts_of(key: Any) -> tuple[Any, ...]:
    """A list that holds traced values becomes an array in the graph."""
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(array(part) if isinstance(part, list | tuple) and holds_traced(part) else part for part in parts)


def _gives_view(parts: tuple[Any, ...], rank: int) -> bool:
    """Whether they would be basic if the traced integers were ints, and leave an axis or an ellipsis."""
    plain = tuple(0 if isinstance(part, np.integer) else part for part in parts)
    return _core.is_basic_index(plain) and (len(plain) != rank or not all(isinstance(part, int) for part in plain))


def read(a: Any, key: Any) -> Any:
    parts = _parts_of(key)
    if _gives_view(parts, a.ndim):
        expect(_core.is_traced(a))  # The view of a real array must be real, to share its writes.
        return a[_indexing.as_basic_key(a, parts)]
    result = _indexing.index(exact(a), parts)
    return as_array(result) if any(part is Ellipsis for part in parts) else as_result(result)


def write(a: Any, key: Any, value: Any) -> None:
    expect(_core.is_writable(a) and not _core.is_basic_index(key))
    _indexing.assign(a, _parts_of(key), value if isinstance(value, np.generic) else array(value, a.dtype))


class FlatElements:
    """`a.flat`, where it is subscripted at once."""

    def __init__(self, a: Any) -> None:
        self._array = a

    def __getitem__(self, key: Any) -> Any:
        try:
            self._check(key)
            picked = self._array.ravel()[key]
            return picked.copy() if isinstance(key, slice) else picked
        except LEFT_TO_NUMPY:
            return host.run(lambda real, key: real.flat[key], (self._array, key), {}, "flat")

    def __setitem__(self, key: Any, value: Any) -> None:
        a = self._array
        try:
            self._check(key)
            flat, values = a.ravel(), value if np.isscalar(value) else array(value, a.dtype)
            expect(_core.is_writable(a) and np.shape(values) in ((), flat[key].shape))  # Fewer values would repeat.
            flat[key] = values
            if not _core.is_contiguous(a):
                _core.store(a, flat.reshape(a.shape))
        except LEFT_TO_NUMPY:
            host.run(lambda real, *rest: operator.setitem(real.flat, *rest), (a, key, value), {}, "flat")

    def _check(self, key: Any) -> None:
        expect(isinstance(key, int | np.integer | slice | list | np.ndarray) and not isinstance(key, bool))
        expect(_core.is_traced(self._array) and (getattr(key, "dtype", None) != np.bool_ or key.ndim == 1))
