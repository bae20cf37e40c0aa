"""Advanced indexing, by NumPy's rules: subscripts with integer or boolean arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, composite
from tracejit.functional.elemwise import select

if TYPE_CHECKING:
    from tracejit._tensor import Tensor


def _fail(problem: str) -> IndexError:
    return IndexError(f"{_core.current_line()}: {problem}")


def _parse(part: Any) -> Any:
    """Leaves slices, None and an ellipsis, and makes anything else a Tensor."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, list | tuple):
        part = np.asarray(part)
        part = part if part.size else part.astype(np.int64)
    elif isinstance(part, int | np.integer) and not isinstance(part, bool):
        return _core.cast(part, np.int64)
    elif not isinstance(part, bool | np.bool_ | np.ndarray | _core.TensorBase):
        part = np.asarray(part)
    if np.dtype(getattr(part, "dtype", bool)).kind not in "biu":
        raise _fail(
            f"an index must be an integer, a slice, None, an ellipsis or an integer or boolean array, not {part.dtype}"
        )
    return _core.cast(part, None)


def _is_array(part: object) -> bool:
    return isinstance(part, _core.TensorBase)


def _is_mask(part: Any) -> bool:
    return _is_array(part) and part.dtype.kind == "b"


def _axes_taken(part: Any) -> int:
    return int(part.ndim) if _is_mask(part) else 0 if part is None or part is Ellipsis else 1


def _check_mask(mask: Tensor, sizes: tuple[int, ...]) -> None:
    if tuple(mask.shape) != sizes:
        raise _fail(f"a boolean index of shape {mask.shape} does not match the axes {sizes} that it indexes")


@composite
def index(array: Tensor, key: Any) -> Tensor:
    parts = [_parse(part) for part in (key if isinstance(key, tuple) else (key,))]
    spare = array.ndim - sum(map(_axes_taken, parts))
    if spare < 0:
        raise _fail(f"too many indices for an array with {array.ndim} axes")

    # First the basic parts apply. Each array then stands for a run of axes.
    basic: list[object] = []
    runs: list[tuple[Tensor, range]] = []
    axis = 0
    for part in parts:
        width = spare if part is Ellipsis else _axes_taken(part) if _is_array(part) else 1
        if _is_array(part):
            runs.append((part, range(axis, axis + width)))
        basic += [slice(None)] * width if _is_array(part) else [part]
        axis += width
    sliced = array[tuple(basic)]

    shape = sliced.shape
    leading, indices = [], []
    for part, axes in runs:
        sizes = tuple(shape[axes.start : axes.stop])
        if _is_mask(part):
            _check_mask(part, sizes)
        leading.append(math.prod(sizes))
        indices.append(_core.places_of_true(part) if _is_mask(part) else part)
    indexed = [axis for _, axes in runs for axis in axes]
    others = [axis for axis in range(len(shape)) if axis not in indexed]
    source = _core.reshape(_core.transpose(sliced, indexed + others), leading + [shape[axis] for axis in others])
    result = _core.gather(source, indices)

    # The indices' axes come first, unless the arrays stand side by side in the key.
    places = [place for place, part in enumerate(parts) if _is_array(part)]
    before = runs[0][1].start if places[-1] - places[0] == len(places) - 1 else 0
    count = result.ndim - len(others)
    order = [*range(count, count + before), *range(count), *range(count + before, result.ndim)]
    return _core.transpose(result, order) if before else result


def assign_in_graph(array: Any, key: Any, value: Operand) -> bool:
    """`array[key] = value`, for a Tensor or a stand-in, if the key is a mask and the value is the same for each of its
    places, or if the key's arrays are single integers. False for any other key."""
    given = key if isinstance(key, tuple) else (key,)
    parts = [_parse(part) for part in given]
    if len(parts) == 1 and _is_mask(parts[0]):
        mask, fill = parts[0], _core.cast(value, array.dtype)
        if mask.ndim > array.ndim:
            raise _fail(f"too many indices for an array with {array.ndim} axes")
        if fill.ndim > array.ndim - mask.ndim:
            return False
        _check_mask(mask, tuple(array.shape[: mask.ndim]))
        mask = _core.reshape(mask, mask.shape + (1,) * (array.ndim - mask.ndim))
        array[...] = select(mask, _core.broadcast_to(fill, array.shape), _core.cast(array, None))
        return True
    spare = array.ndim - sum(map(_axes_taken, parts))
    if spare < 0 or any(_is_array(part) and (part.ndim > 0 or _is_mask(part)) for part in parts):
        return False

    axis = 0
    for place, part in enumerate(parts):
        if isinstance(given[place], int | np.integer) and not isinstance(given[place], _core.StandInBase):
            parts[place] = given[place]
        elif _is_array(part):  # The gather counts a negative index from the end, and checks the range.
            parts[place] = _core.as_size(_core.gather(_core.iota(array.shape[axis], np.int64), [part]))
        axis += spare if part is Ellipsis else _axes_taken(part)
    array[tuple(parts)] = value
    return True
