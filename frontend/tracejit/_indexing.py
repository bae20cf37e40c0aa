"""Advanced indexing, by NumPy's rules: subscripts with integer or boolean arrays."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, along, composite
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
    # Outside a loop, a split gives the plain code's IndexError.
    is_equal = _core.expect_sizes_equal if _core.is_recording() and _core.must_stay_whole() else operator.eq
    if len(mask.shape) != len(sizes) or not all(map(is_equal, mask.shape, sizes)):
        raise _fail(f"a boolean index of shape {mask.shape} does not match the axes {sizes} that it indexes")


def _parse_key(key: Any, rank: int) -> tuple[list[Any], int]:
    """The parts, and the number of axes that they leave to an ellipsis."""
    parts = [_parse(part) for part in (key if isinstance(key, tuple) else (key,))]
    spare = rank - sum(map(_axes_taken, parts))
    if spare < 0:
        raise _fail(f"too many indices for an array with {rank} axes")
    if sum(part is Ellipsis for part in parts) > 1:
        raise _fail("an index can have only one ellipsis")
    return parts, spare


def _are_side_by_side(parts: list[Any]) -> bool:
    """If the arrays are, their axes take their place in the result. Otherwise those come first."""
    places = [place for place, part in enumerate(parts) if _is_array(part)]
    return not places or places[-1] - places[0] == len(places) - 1


@composite
def index(array: Tensor, key: Any) -> Tensor:
    parts, spare = _parse_key(key, array.ndim)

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

    before = runs[0][1].start if _are_side_by_side(parts) else 0
    count = result.ndim - len(others)
    order = [*range(count, count + before), *range(count), *range(count + before, result.ndim)]
    return _core.transpose(result, order) if before else result


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.start is None and part.stop is None and part.step is None


def _one_part_for_each_axis(array: Tensor, parts: list[Any], spare: int) -> tuple[list[int], list[Any]]:
    """A shape for the array, and for its leading axes a slice or an integer array each."""
    sizes = list(array.shape)
    shape: list[int] = []
    simple: list[Any] = []
    for part in parts:
        taken = tuple(sizes.pop(0) for _ in range(spare if part is Ellipsis else _axes_taken(part)))
        if part is Ellipsis:
            shape += taken
            simple += [slice(None)] * spare
            continue
        if _is_mask(part):
            _check_mask(part, taken)
        shape.append(math.prod(taken))
        simple.append(slice(None) if part is None else _core.places_of_true(part) if _is_mask(part) else part)
    while simple and _is_whole(simple[-1]):
        simple.pop()
    return shape + sizes, simple


def scattered(name: str, array: Tensor, key: Any, values: Operand) -> Tensor:
    """`array`, once `array[key]` is "set" to the values, or combined with them by "add", "mul", "max" or "min", once
    for each time that the key names an element. Only for use in a composite."""
    parts, spare = _parse_key(key, array.ndim)
    shape, simple = _one_part_for_each_axis(array, parts, spare)
    if not simple:
        shape, simple = [1, *shape], [_parse(0)]

    # Slices become counts, and no view is taken, so that the scatter can work in place. Each index is laid out as
    # `array[key]` is, with the arrays' axes after the first `before` slices.
    arrays = [axis for axis, part in enumerate(simple) if _is_array(part)]
    before = arrays[0] if arrays and _are_side_by_side(parts) else 0
    array_rank = max((simple[axis].ndim for axis in arrays), default=0)
    num_slices = len(simple) - len(arrays)
    indices, slices_seen = [], 0
    for part, size in zip(simple, shape, strict=False):
        if _is_array(part):
            indices.append(_core.reshape(part, part.shape + (1,) * (num_slices - before)))
        else:
            axis = slices_seen + (array_rank if slices_seen >= before else 0)
            indices.append(along(_core.iota(size, np.int64)[part], axis, num_slices + array_rank))
            slices_seen += 1
    return _core.reshape(_core.scatter(name, _core.reshape(array, shape), indices, values), array.shape)


def _fill(array: Any, mask: Tensor, value: Tensor) -> None:
    _check_mask(mask, tuple(array.shape[: mask.ndim]))
    mask = _core.reshape(mask, mask.shape + (1,) * (array.ndim - mask.ndim))
    array[...] = select(mask, _core.broadcast_to(value, array.shape), _core.cast(array, None))


def as_basic_key(array: Any, key: Any) -> tuple[Any, ...]:
    """For a key whose arrays are single integers."""
    parts, spare = _parse_key(key, array.ndim)
    basic, axis = [], 0
    for given, part in zip(key if isinstance(key, tuple) else (key,), parts, strict=True):
        if not _is_array(part) or (isinstance(given, int | np.integer) and not isinstance(given, _core.StandInBase)):
            basic.append(given)
        else:  # The gather counts a negative index from the end, and checks the range.
            basic.append(_core.as_size(_core.gather(_core.iota(array.shape[axis], np.int64), [part])))
        axis += spare if part is Ellipsis else _axes_taken(part)
    return tuple(basic)


def assign(array: Any, key: Any, value: Operand) -> None:
    """`array[key] = value`, for a Tensor or a stand-in, and a key that holds an array."""
    parts, spare = _parse_key(key, array.ndim)
    if not any(_is_array(part) and (part.ndim > 0 or _is_mask(part)) for part in parts):
        array[as_basic_key(array, key)] = value
        return
    values = _core.cast(value, array.dtype)
    if len(parts) == 1 and _is_mask(parts[0]):
        if values.ndim <= spare:
            _fill(array, parts[0], values)
            return
        if spare == 0 and values.ndim > 1:
            raise TypeError(f"{_core.current_line()}: a mask takes a vector of values, not an array {values.shape}")
    array[...] = scattered("set", _core.cast(array, None), tuple(parts), values)
