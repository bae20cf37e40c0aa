"""Ops that make Tensors, change their shapes, and select their elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._ops import (
    Axes,
    DTypeLike,
    Operand,
    along,
    as_sizes,
    as_tensor,
    at,
    check_option,
    check_places_fit,
    composite,
    creator,
    shape_error,
)
from tracejit.device import Device, place
from tracejit.functional.elemwise import ceil, maximum, select

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

# fmt: off
__all__ = [
    "arange", "broadcast_to", "concat", "cond_take", "copy", "diag", "expand_dims", "eye", "flatten", "full",
    "full_like", "gather", "indexing_one_hot", "linspace", "meshgrid", "non_zero", "one_hot", "ones", "ones_like",
    "repeat", "reshape", "roll", "split", "squeeze", "stack", "swapaxes", "take", "tile", "transpose",
    "where", "zeros", "zeros_like",
]
# fmt: on

Sizes = Any
"""An int, a symbolic int or an integer Tensor, or a sequence of them."""


@creator
def full(shape: Sizes, value: Operand, *, dtype: DTypeLike = None, device: Device = None) -> Tensor:
    """A Tensor of `shape`, filled with `value`."""
    return place(_core.broadcast_to(_core.convert(value, dtype), shape), device)


def zeros(shape: Sizes, *, dtype: DTypeLike = "float32", device: Device = None) -> Tensor:
    """Zeros, by default in float32."""
    return full(shape, 0, dtype=dtype or "float32", device=device)


def ones(shape: Sizes, *, dtype: DTypeLike = "float32", device: Device = None) -> Tensor:
    """Ones, by default in float32."""
    return full(shape, 1, dtype=dtype or "float32", device=device)


@composite
def full_like(inp: Operand, value: Operand) -> Tensor:
    """`value` in the shape and dtype of `inp`, and on its device."""
    inp = as_tensor(inp)
    return full(inp.shape, value, dtype=inp.dtype, device=inp.device)


def zeros_like(inp: Operand) -> Tensor:
    """Zeros in the shape and dtype of `inp`, and on its device."""
    return full_like(inp, 0)


def ones_like(inp: Operand) -> Tensor:
    """Ones in the shape and dtype of `inp`, and on its device."""
    return full_like(inp, 1)


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) or getattr(getattr(value, "dtype", None), "kind", None) in ("i", "u")


@creator
def arange(
    start: Operand = 0, stop: Operand = None, step: Operand = 1, *, dtype: DTypeLike = "float32", device: Device = None
) -> Tensor:
    """From `start` up to `stop`, or from 0 up to a lone `start`. It gives float32 by default."""
    if stop is None:
        start, stop = 0, start
    if all(map(_is_integer, (start, stop, step))):
        start, stop, step = map(_core.as_size, (start, stop, step))
        places = _core.iota(-((start - stop) // step), np.int64)
    elif any(isinstance(bound, _core.TensorBase) for bound in (start, stop, step)):
        start, stop, step = (_core.cast(bound, np.float64).reshape(()) for bound in (start, stop, step))
        _core.require_none(step == 0, "arange: the step is zero", ZeroDivisionError)
        places = _core.iota(_core.cast(maximum(ceil((stop - start) / step), 0), np.int64), np.float64)
    else:
        start, stop, step = map(float, (start, stop, step))
        places = _core.iota(math.ceil((stop - start) / step), np.float64)
    return place(_core.cast(places * step + start, dtype), device)


@creator
def linspace(
    start: Operand, stop: Operand, num: Sizes, *, dtype: DTypeLike = "float32", device: Device = None
) -> Tensor:
    """`num` evenly spaced values, with both ends. It gives float32 by default."""
    count = _core.as_size(num)
    first, last = (_core.cast(bound, np.float64).reshape(()) for bound in (start, stop))
    fraction = _core.iota(count, np.float64) / _core.combine_sizes("max", count - 1, 1)
    return place(_core.cast(first * (1 - fraction) + last * fraction, dtype), device)


@creator
def eye(N: Sizes, M: Sizes = None, *, dtype: DTypeLike = "float32", device: Device = None) -> Tensor:
    """An `N` by `M` matrix with ones on its diagonal. `N` may also be the shape."""
    sizes = as_sizes(N if M is None else (N, M))
    if len(sizes) not in (1, 2):
        raise shape_error("eye", f"takes one or two sizes, not {len(sizes)}")
    is_diagonal = _core.iota(sizes[0], np.int64)[:, None] == _core.iota(sizes[-1], np.int64)
    return place(_core.cast(is_diagonal, dtype), device)


@composite
def diag(inp: Operand, k: int = 0) -> Tensor:
    """The `k`th diagonal of a matrix, or the matrix that has a vector there."""
    inp = as_tensor(inp)
    row, column = max(-k, 0), max(k, 0)
    if inp.ndim == 2:
        corner = inp[row:, column:]
        places = _core.iota(_core.combine_sizes("min", *corner.shape), np.int64)
        return _core.gather(corner, [places, places])
    if inp.ndim != 1:
        raise ValueError(f"{_core.current_line()}: diag: takes a vector or a matrix, not an array of shape {inp.shape}")
    places = _core.iota(inp.shape[0] + abs(k), np.int64)
    zero = zeros((), dtype=inp.dtype)
    by_column = concat([_core.broadcast_to(zero, column), inp, _core.broadcast_to(zero, row)])
    return select(places[:, None] + k == places, by_column, zero)


def meshgrid(*inputs: Operand, indexing: str = "xy") -> list[Tensor]:
    """A grid for each vector, all of one shape. With `indexing="xy"`, the first two axes are swapped."""
    check_option("indexing", indexing, ("xy", "ij"))
    vectors = [reshape(vector, -1) for vector in inputs]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].shape[0] for axis in axes]
    return [broadcast_to(along(vector, axis, len(axes)), shape) for vector, axis in zip(vectors, axes, strict=True)]


def copy(inp: Operand, device: Device = None) -> Tensor:
    """The same value as another Tensor, on `device` if that is given."""
    return as_tensor(inp)[...] if device is None else place(as_tensor(inp), device)


def reshape(inp: Operand, target_shape: Sizes) -> Tensor:
    """The same elements in row-major order. One size may be -1."""
    return as_tensor(inp).reshape(target_shape)


def broadcast_to(inp: Operand, shape: Sizes) -> Tensor:
    """A size of None or -1 keeps the input's."""
    inp = as_tensor(inp)
    if isinstance(shape, list | tuple):
        kept = (None,) * (len(shape) - inp.ndim) + inp.shape
        shape = [
            kept[i] if size is None or (type(size) is int and size == -1) else size for i, size in enumerate(shape)
        ]
    return _core.broadcast_to(inp, shape)


def transpose(inp: Operand, pattern: Sequence[int | str]) -> Tensor:
    """An "x" in the pattern inserts an axis. One of size 1 may be left out, and is then dropped."""
    inp, axes = as_tensor(inp), [axis for axis in pattern if not isinstance(axis, str)]
    if len(axes) < inp.ndim:
        dropped = sorted(set(range(inp.ndim)) - set(_core.normalize_axes(axes, inp.ndim)))
        if any(inp.shape[axis] != 1 for axis in dropped):
            raise shape_error("transpose", f"{tuple(axes)} is not a permutation of the axes of {inp.shape}")
        result = _core.transpose(inp, dropped + axes)[(0,) * len(dropped)]
    else:
        result = _core.transpose(inp, axes)
    added = [place for place, axis in enumerate(pattern) if isinstance(axis, str)]
    return expand_dims(result, added) if added else result


def swapaxes(inp: Operand, axis1: int, axis2: int) -> Tensor:
    """Exchanges two axes."""
    inp = as_tensor(inp)
    return _core.transpose(inp, swapped_axes(inp.ndim, axis1, axis2))


def swapped_axes(rank: int, first: int, second: int) -> list[int]:
    axes = list(range(rank))
    first, second = _core.normalize_axis(first, rank), _core.normalize_axis(second, rank)
    axes[first], axes[second] = second, first
    return axes


def flatten(inp: Operand, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """Joins the axes from `start_axis` to `end_axis`, both included."""
    inp = as_tensor(inp)
    shape = inp.shape or (1,)
    start, end = _core.normalize_axis(start_axis, len(shape)), _core.normalize_axis(end_axis, len(shape)) + 1
    return _core.reshape(inp, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def expanded_shape(shape: Sequence[int], axis: int | Sequence[int]) -> list[int]:
    rank = len(shape) + (len(axis) if isinstance(axis, list | tuple) else 1)
    result = list(shape)
    for added in _core.normalize_axes(axis, rank):
        result.insert(added, 1)
    return result


def expand_dims(inp: Operand, axis: int | Sequence[int]) -> Tensor:
    """Adds axes of size 1, at these places of the result."""
    inp = as_tensor(inp)
    return _core.reshape(inp, expanded_shape(inp.shape, axis))


def squeezed_shape(shape: Sequence[int], axis: Axes) -> list[int]:
    if axis is None:
        return [size for size in shape if size != 1]
    axes = _core.normalize_axes(axis, len(shape))
    if any(shape[dropped] != 1 for dropped in axes):
        raise shape_error("squeeze", f"axis {axis} of {tuple(shape)} does not have size 1")
    return [size for place, size in enumerate(shape) if place not in axes]


def squeeze(inp: Operand, axis: Axes = None) -> Tensor:
    """Drops these axes of size 1, or by default all of them."""
    inp = as_tensor(inp)
    return _core.reshape(inp, squeezed_shape(inp.shape, axis))


@composite
def concat(inps: Sequence[Operand], axis: int = 0, device: Device = None) -> Tensor:
    """Joins along an axis that they have, in their common dtype."""
    dtype = _core.common_type("concat", inps)
    return place(_core.concat([_core.convert(part, dtype) for part in inps], axis), device)


@composite
def stack(inps: Sequence[Operand], axis: int = 0, device: Device = None) -> Tensor:
    """Joins along a new axis, in their common dtype."""
    dtype = _core.common_type("stack", inps)
    return place(_core.concat([expand_dims(_core.convert(part, dtype), axis) for part in inps], axis), device)


def split(inp: Operand, nsplits_or_sections: Sizes, axis: int = 0) -> list[Tensor]:
    """An integer is the number of pieces, of which the larger come first. A sequence holds the places to cut."""
    inp = as_tensor(inp)
    axis = _core.normalize_axis(axis, inp.ndim)
    length = inp.shape[axis]
    if isinstance(nsplits_or_sections, Sequence) or np.ndim(nsplits_or_sections):
        cuts = [0, *nsplits_or_sections, length]
    elif (count := int(nsplits_or_sections)) > 0:
        cuts = list(itertools.accumulate(((length + count - 1 - i) // count for i in range(count)), initial=0))
    else:
        raise ValueError(f"{_core.current_line()}: split: the number of pieces must be positive, not {count}")
    return [inp[at(axis, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


@composite
def repeat(inp: Operand, repeats: Sizes, axis: int | None = None) -> Tensor:
    """Repeats each element along `axis`, or of the flattened input."""
    inp = flatten(inp) if axis is None else as_tensor(inp)
    axis, count = _core.normalize_axis(axis or 0, inp.ndim), _core.as_size(repeats)
    before, length, after = inp.shape[:axis], inp.shape[axis], inp.shape[axis + 1 :]
    copies = _core.broadcast_to(expand_dims(inp, axis + 1), (*before, length, count, *after))
    return _core.reshape(copies, (*before, length * count, *after))


@composite
def tile(inp: Operand, reps: Sizes) -> Tensor:
    """Repeats the whole, so often along each axis."""
    inp = as_tensor(inp)
    counts = as_sizes(reps)
    rank = max(inp.ndim, len(counts))
    pairs = list(zip([1] * (rank - len(counts)) + counts, (1,) * (rank - inp.ndim) + inp.shape, strict=True))
    spaced = _core.reshape(inp, [size for _, length in pairs for size in (1, length)])
    copies = _core.broadcast_to(spaced, [size for pair in pairs for size in pair])
    return _core.reshape(copies, [count * length for count, length in pairs])


@composite
def roll(inp: Operand, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """Shifts along axes, or the flattened input. What leaves at one end enters at the other."""
    result = as_tensor(inp)
    if axis is None:
        return _core.reshape(roll(flatten(result), shift, 0), result.shape)
    shifts, axes = (list(value) if isinstance(value, Sequence) else [value] for value in (shift, axis))
    count = max(len(shifts), len(axes))
    for step, given in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        rolled = _core.normalize_axis(given, result.ndim)
        if length := result.shape[rolled]:
            cut = -step % length
            result = _core.concat([result[at(rolled, slice(cut, None))], result[at(rolled, slice(cut))]], rolled)
    return _core.cast(result, None)


def where(mask: Operand, x: Operand = None, y: Operand = None) -> Any:
    """`x` where the mask is true, else `y`. With the mask alone, a vector of indices for each axis."""
    return non_zero(mask, as_tuple=True) if x is None and y is None else select(mask, x, y)


def true_indices(mask: Tensor) -> list[Tensor]:
    """For each axis, the int64 indices of the nonzero elements. Only for use in a composite."""
    places = _core.places_of_true(mask)
    indices = []
    for size in reversed(mask.shape[1:]):
        indices.append(places % size)
        places = places // size
    return [places, *reversed(indices)]


@composite
def non_zero(condition: Operand, as_tuple: bool = False) -> Any:
    """The indices of the nonzero elements: one row for each element, or with `as_tuple` a vector for each axis."""
    mask = _core.cast(condition, None)
    check_places_fit(*mask.shape)
    indices = [_core.cast(index, np.int32) for index in true_indices(mask)]
    return tuple(indices) if as_tuple else stack(indices, axis=1)


@composite
def cond_take(mask: Operand, x: Operand) -> tuple[Tensor, Tensor]:
    """The elements of `x` where the mask is true, and their flat indices."""
    x, mask = as_tensor(x), as_tensor(mask)
    if mask.dtype.kind != "b":
        raise TypeError(f"{_core.current_line()}: cond_take: the mask must be bool, not {mask.dtype}")
    check_places_fit(mask.size)
    return x[mask], _core.cast(_core.places_of_true(mask), np.int32)


@composite
def take(inp: Operand, index: Operand, axis: int | None = None) -> Tensor:
    """As `numpy.take`."""
    source = flatten(inp) if axis is None else as_tensor(inp)
    return source[at(_core.normalize_axis(axis or 0, source.ndim), as_index(index))]


def as_index(index: Operand) -> Tensor:
    tensor = _core.cast(index, None)
    if tensor.dtype.kind not in "iu":
        raise TypeError(f"{_core.current_line()}: an index must be an integer, not {tensor.dtype}")
    return tensor


def indices_along(inp: Tensor, axis: int, index: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """`index` for `axis`, and for each other axis a count up to its entry in `sizes`."""
    if index.ndim != inp.ndim:
        raise _core.ShapeError(f"{_core.current_line()}: ranks differ: an array {inp.shape} and an index {index.shape}")
    axis = _core.normalize_axis(axis, inp.ndim)
    return [index if i == axis else along(_core.iota(size, np.int64), i, inp.ndim) for i, size in enumerate(sizes)]


def gather_along(inp: Tensor, axis: int, index: Tensor, sizes: Sequence[int]) -> Tensor:
    return _core.gather(inp, indices_along(inp, axis, index, sizes))


@composite
def gather(inp: Operand, axis: int, index: Operand) -> Tensor:
    """As in PyTorch: with axis 1, `out[i, j] = inp[i, index[i, j]]`."""
    index = as_index(index)
    return gather_along(as_tensor(inp), axis, index, index.shape)


@composite
def indexing_one_hot(src: Operand, index: Operand, axis: int = 1, keepdims: bool = False) -> Tensor:
    """Picks one element along `axis` at each position. `index` has the shape of `src` without that axis."""
    picked = gather(src, axis, expand_dims(as_index(index), axis))
    return picked if keepdims else squeeze(picked, axis)


@composite
def one_hot(inp: Operand, num_classes: Sizes) -> Tensor:
    """Adds a last axis, and keeps the input's dtype."""
    inp = as_tensor(inp)
    return _core.cast(_core.cast(inp, np.int64)[..., None] == _core.iota(num_classes, np.int64), inp.dtype)


def unpack(name: str, packed: Operand, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    """The arrays whose elements follow one another in `packed`."""
    flat = reshape(packed, -1)
    cuts = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    if flat.shape[0] != cuts[-1]:
        raise _core.ShapeError(f"{_core.current_line()}: {name} must have {cuts[-1]} elements, not {flat.shape[0]}")
    return [
        flat[start:end].reshape(shape) for (start, end), shape in zip(itertools.pairwise(cuts), shapes, strict=True)
    ]
