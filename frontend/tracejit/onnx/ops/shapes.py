"""Ops that read shapes, make arrays of a shape, and move elements without looking at them."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import at, check_option, shape_error, widened
from tracejit._tensor import Tensor
from tracejit.functional import padding
from tracejit.functional.tensor import expanded_shape, squeezed_shape
from tracejit.onnx.errors import ModelError
from tracejit.onnx.table import op
from tracejit.onnx.values import (
    INT64,
    Sizes,
    Value,
    decided,
    greatest,
    has_data,
    ints,
    is_exactly,
    is_symbolic,
    known,
    least,
    objects,
    size,
    sizes,
    tensor,
)

_ENDLESS = 2**31 - 1  # Exporters write this or more for "to the end".


@op("Identity", tensors=0)
def identity(x: Value) -> Value:
    return x


@op("Shape", tensors=0)
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return known(objects(x.shape[start:end]))


@op("Size", tensors=0)
def size_of(x: Value) -> Value:
    return known(objects([math.prod(x.shape)], ()))


def _elements(value: Value) -> list[Any]:
    return list(value.items.flat if type(value) is Sizes else value) if has_data(value) else sizes(value)


@op("Reshape", tensors=1, moves=True)
def reshape(x: Tensor, shape: Value, *, allowzero: int = 0) -> Tensor:
    wanted = _elements(shape)
    for axis, (given, own) in enumerate(zip(wanted, () if allowzero else x.shape, strict=False)):
        wanted[axis] = (
            F.where(given == 0, own, given) if type(given) is Tensor else own if is_exactly(given, 0) else given
        )
    if has_data(shape) and not any(is_exactly(given, -1) for given in wanted):
        inferred = math.prod(x.shape) // F.maximum(-math.prod(wanted), 1)
        wanted = [F.where(given == -1, inferred, given) if type(given) is Tensor else given for given in wanted]
    return x.reshape(wanted)


@op("Flatten", moves=True)
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else _core.normalize_axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Squeeze", tensors=1, moves=True)
def squeeze(x: Tensor, axes: Value = None) -> Tensor:
    chosen = _core.normalize_axes(ints(axes), x.ndim)
    if any(is_symbolic(x.shape[axis]) for axis in chosen):  # It may depend on data, and then the graph checks it.
        return x.reshape([size for axis, size in enumerate(x.shape) if axis not in chosen])
    return x.reshape(squeezed_shape(x.shape, chosen or None))


@op("Unsqueeze", tensors=1, moves=True)
def unsqueeze(x: Tensor, axes: Value) -> Tensor:
    return x.reshape(expanded_shape(x.shape, ints(axes)))


@op("Transpose", moves=True)
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    if perm is None:
        return x.T
    return _core.transpose(x, perm) if type(x) is Tensor else x.transpose(perm)


@op("Slice", tensors=1, moves=True)
def slice_(x: Tensor, starts: Value, ends: Value, axes: Value = None, steps: Value = None) -> Tensor:
    firsts, lasts = sizes(starts), sizes(ends)
    chosen = range(len(firsts)) if axes is None else ints(axes)
    key = [slice(None)] * x.ndim
    for axis, first, last, step in zip(chosen, firsts, lasts, ints(steps) or [1] * len(firsts), strict=True):
        axis = _core.normalize_axis(axis, x.ndim)
        if _is_beyond(first, x.shape[axis], -1):
            first = 0
        elif _is_beyond(first, x.shape[axis], 1) and step < 0:
            first = None
        elif step < 0:  # Python would begin before the first element.
            first = greatest(first, -x.shape[axis]) if not is_exactly(first, -1) else None
        is_whole_start = is_exactly(first, 0) and step > 0
        key[axis] = slice(
            None if is_whole_start else first, None if _is_beyond(last, x.shape[axis], step) else last, step
        )
    return x[(*key, ...)]


def _is_beyond(bound: Any, extent: Any, direction: int) -> bool:
    """Leaving such a bound out keeps a symbolic size simple."""
    if type(bound) is not int or abs(bound) < _ENDLESS or (bound > 0) != (direction > 0):
        return False
    return abs(bound) >= 2**60 or bool(decided(lambda: extent < abs(bound)))


@op("Split", tensors=1, moves=True)
def split(x: Tensor, split: Value = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> list[Tensor]:
    axis = _core.normalize_axis(axis, x.ndim)
    length = x.shape[axis]
    if lengths := sizes(split):
        cuts = list(itertools.accumulate(lengths, initial=0))
        if decided(lambda: cuts[-1] != length):
            raise shape_error("Split", f"the parts {lengths} do not add up to axis {axis} of {x.shape}")
    else:
        count = num_outputs or outputs
        cuts = [(length + count - 1) // count * part for part in range(count)] + [length]
    return [x[at(axis, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


@op("Concat", tensors=0)
def concat(*parts: Value, axis: int) -> Value:
    is_shape = all(part.dtype == INT64 and part.ndim == 1 and type(part.shape[0]) is int for part in parts)
    if is_shape and sum(part.size for part in parts) <= _core.max_rank and any(type(p) is not Tensor for p in parts):
        return known(objects(item for part in parts for item in _elements(part)))  # What is known stays known.
    # Exporters join an empty vector to arrays of any rank.
    filled = [part for part in parts if part.ndim != 1 or not is_exactly(part.shape[0], 0)]
    return _core.concat([tensor(part) for part in filled or parts], axis)


def _broadcast_size(own: Any, wanted: Any) -> Any:
    if is_exactly(wanted, 1) or is_exactly(own - wanted, 0):
        return own
    if is_exactly(own, 1):
        return wanted
    if (is_same := decided(lambda: own == wanted)) is not None:
        return own if is_same or wanted == 1 else wanted
    if (is_one := decided(lambda: own == 1)) is None:
        return own + least(abs(wanted - 1), 1) * (wanted - own)
    if not is_one:
        _core.require_none(_core.cast((wanted - 1) * (wanted - own), INT64) != 0, "Expand: a size does not broadcast")
    return wanted if is_one else own


@op("Expand", tensors=1)
def expand(x: Tensor, shape: Value) -> Tensor:
    pairs = itertools.zip_longest(x.shape[::-1], sizes(shape)[::-1], fillvalue=1)
    return _core.broadcast_to(x, [_broadcast_size(*pair) for pair in pairs][::-1])


@op("Tile", tensors=1)
def tile(x: Tensor, repeats: Value) -> Tensor:
    return F.tile(x, sizes(repeats))


@op("ConstantOfShape", tensors=0)
def constant_of_shape(shape: Value, *, value: Value = None) -> Tensor:
    return _core.broadcast_to(tensor(np.zeros((), np.float32) if value is None else value.reshape(())), sizes(shape))


@op("EyeLike", tensors=0)
def eye_like(x: Value, *, dtype: Any = None, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return _core.cast(_core.iota(rows, INT64)[:, None] + k == _core.iota(columns, INT64), dtype or x.dtype)


@op("Range", tensors=0)
def range_(start: Value, limit: Value, delta: Value, *, stash_type: Any = None) -> Tensor:
    if start.dtype.kind == "i" or all(_is_whole(bound) for bound in (start, limit, delta)):
        first, last, step = size(start), size(limit), size(delta)
        places = _core.iota(-((first - last) // step), INT64)
        places = places if is_exactly(step, 1) else places * step
        return _core.cast(places if is_exactly(first, 0) else places + first, start.dtype)
    if all(type(bound) is np.ndarray for bound in (start, limit, delta)):
        first, last, step = (
            bound.astype(np.float64 if bound.itemsize == 8 else np.float32).flat[0] for bound in (start, limit, delta)
        )
        count: Any = math.ceil((last - first) / step)
    else:
        first, last, step = (widened(tensor(bound)).reshape(()) for bound in (start, limit, delta))
        count = _core.cast(F.ceil((last - first) / step), INT64)
    return _core.cast(_core.iota(count, first.dtype) * step + first, start.dtype)


def _is_whole(bound: Value) -> bool:
    return (
        bound.divisor == 1 if type(bound) is Sizes else type(bound) is np.ndarray and float(bound.item()).is_integer()
    )


@op("Trilu", tensors=1)
def trilu(x: Tensor, k: Value = None, *, upper: int = 1) -> Any:
    offsets = _core.iota(x.shape[-1], INT64) - _core.iota(x.shape[-2], INT64)[:, None]
    diagonal = 0 if k is None else tensor(k).reshape(())
    return F.where(offsets >= diagonal if upper else offsets <= diagonal, x, _core.cast(0, x.dtype))


_MARGINS = {"edge": padding.edge, "wrap": padding.wrap, "reflect": padding.mirror(repeats_edge=False)}


def _source_places(places: Tensor, length: Any, mode: str) -> Tensor:
    if mode == "wrap":
        return F.mod(places, length)
    if mode == "reflect":
        period = greatest(2 * length - 2, 1)
        return F.minimum(places % period, period - places % period)
    return F.clip(places, 0, length - 1)


def _extended(x: Tensor, axis: int, before: Any, after: Any, mode: str, fill: Tensor) -> Tensor:
    if is_exactly(before, 0) and is_exactly(after, 0):
        return x
    if mode == "constant":
        first, last = (
            [] if is_exactly(width, 0) else [_core.broadcast_to(fill, (*x.shape[:axis], width, *x.shape[axis + 1 :]))]
            for width in (before, after)
        )
        return _core.concat([*first, x, *last], axis)
    if any(map(is_symbolic, (before, after, x.shape[axis]))):
        places = _core.iota(before + x.shape[axis] + after, INT64) - before
        return x[at(axis, _source_places(places, x.shape[axis], mode))]
    return padding.padded(x, [(0, 0)] * axis + [(before, after)], _MARGINS[mode])


def _padded(x: Tensor, axis: int, before: Any, after: Any, mode: str, fill: Tensor) -> Tensor:
    # Exporters compute widths from sizes. They are seldom negative, and a condition keeps the sizes simple.
    if decided(lambda: before >= 0 and after >= 0):
        return _extended(x, axis, before, after, mode, fill)

    def cropped(array: Tensor) -> Tensor:
        return array[at(axis, slice(greatest(-before, 0), greatest(array.shape[axis] - greatest(-after, 0), 0)))]

    margins = axis, greatest(before, 0), greatest(after, 0), mode, fill
    return cropped(_extended(x, *margins)) if mode == "constant" else _extended(cropped(x), *margins)


@op("Pad", tensors=1)
def pad(x: Tensor, pads: Value, value: Value = None, axes: Value = None, *, mode: str = "constant") -> Tensor:
    """A negative width crops."""
    check_option("mode", mode, ("constant", *_MARGINS))
    chosen, widths = range(x.ndim) if axes is None else ints(axes), sizes(pads)
    if len(widths) != 2 * len(chosen):
        raise ModelError(f"Pad needs two widths for each of {len(chosen)} axes, but has {len(widths)}")
    is_given = value is not None and not is_exactly(getattr(value, "size", 1), 0)
    fill = _core.cast(tensor(value) if is_given else 0, x.dtype).reshape(())
    for axis, before, after in zip(chosen, widths, widths[len(chosen) :], strict=False):
        x = _padded(x, _core.normalize_axis(axis, x.ndim), before, after, mode, fill)
    return x


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    check_option("mode", mode, ("DCR", "CRD"))
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if mode == "CRD":
        return F.pixel_shuffle(x, blocksize)
    blocks = _core.transpose(x.reshape(batch, blocksize, blocksize, channels, height, width), (0, 3, 4, 1, 5, 2))
    return blocks.reshape(batch, channels, height * blocksize, width * blocksize)


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    check_option("mode", mode, ("DCR", "CRD"))
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // blocksize, blocksize, width // blocksize, blocksize)
    blocks = _core.transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return blocks.reshape(batch, channels * blocksize**2, height // blocksize, width // blocksize)
