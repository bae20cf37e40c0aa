"""Ops that resample images and select boxes. Pixels lie at whole coordinates."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, along, as_float, as_tensor, at, composite, kind_of, widened
from tracejit.functional.elemwise import ceil, clip, floor, maximum, minimum, round, select
from tracejit.functional.math import pooled
from tracejit.functional.ordering import order_along
from tracejit.functional.tensor import Sizes, as_index

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

# fmt: off
__all__ = [
    "grid_sample", "interpolate", "nms", "remap", "roi_align", "roi_pooling", "warp_affine", "warp_perspective",
]
# fmt: on

_Taps: TypeAlias = "list[tuple[Tensor, Tensor | None]]"
"""The pixels along one axis that a sample is made of: whole coordinates, and weights unless there is only one."""


def _choose(op: str, name: str, given: str, choices: Sequence[str]) -> str:
    for choice in choices:
        if isinstance(given, str) and given.lower() == choice.lower():
            return choice
    raise ValueError(f"{_core.current_line()}: {op}: {name} must be one of {', '.join(choices)}, not {given!r}")


def _shaped(op: str, name: str, value: Operand, *pattern: int | str) -> Tensor:
    """A letter in the pattern stands for any size."""
    tensor = as_tensor(value)
    if tensor.ndim != len(pattern) or any(
        size != wanted for size, wanted in zip(tensor.shape, pattern, strict=True) if isinstance(wanted, int)
    ):
        wanted = ", ".join(map(str, pattern))
        raise _core.ShapeError(
            f"{_core.current_line()}: {op}: {name} must have the shape ({wanted}), not {tensor.shape}"
        )
    return tensor


def _for_each_axis(op: str, name: str, value: Any, count: int) -> list[Any]:
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{_core.current_line()}: {op}: {name} needs 1 or {count} numbers, not {len(value)}")
    return list(value)


def _sizes(op: str, name: str, value: Sizes, count: int) -> list[int]:
    sizes = [_core.as_size(size) for size in _for_each_axis(op, name, value, count)]
    if any(type(size) is int and size < 0 for size in sizes):
        raise ValueError(f"{_core.current_line()}: {op}: {name} cannot be negative: {sizes}")
    return sizes


def _real(value: Operand) -> Tensor:
    return widened(as_float(value))


def _like(result: Tensor, image: Tensor) -> Tensor:
    """Integer images are rounded, and saturate."""
    return _core.cast(
        result if kind_of(image.dtype) == "f" or kind_of(result.dtype) != "f" else round(result), image.dtype
    )


def _taps(coordinate: Tensor, mode: str) -> _Taps:
    if mode == "nearest":
        return [(floor(coordinate + 0.5), None)]
    first = floor(coordinate)
    t = coordinate - first
    if mode == "linear":
        return [(first, 1 - t), (first + 1, t)]
    a, s = -0.75, 1 - t  # Keys's cubic, with the slope that OpenCV and PyTorch use.
    near, far = (((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, s))
    return [(first - 1, a * t * s * s), (first, near), (first + 1, far), (first + 2, a * s * t * t)]


def _blend(taps: _Taps, read: Callable[[Tensor], Tensor]) -> Tensor:
    terms = []
    for place, weight in taps:
        pixels = read(place)
        terms.append(pixels if weight is None else _real(pixels) * _core.cast(weight, _real(pixels).dtype))
    return functools.reduce(operator.add, terms)


def _fold(place: Tensor, size: int, border: str) -> Tensor:
    """The index of the pixel that stands for a whole coordinate."""
    if border in ("wrap", "reflect", "reflect_101"):
        period = {"wrap": size, "reflect": 2 * size, "reflect_101": 2 * size - 2}[border]
        place = place - floor(place / period) * period
        if border != "wrap":
            place = minimum(place, period - int(border == "reflect") - place)
    return clip(_core.cast(place, np.int32), 0, size - 1)


def _is_inside(place: Tensor, size: int) -> Tensor:
    return (place >= 0) & (place < size)


def _warp(
    op: str, inp: Operand, images: Operand, x: Tensor, y: Tensor, border: str, fill: float, layout: str, mode: str
) -> Tensor:
    """Samples at coordinates of the shape (B, h, w), in the images that `images` numbers, or else in the B images."""
    border = _choose(op, "border_mode", border, ("replicate", "constant", "reflect", "reflect_101", "wrap"))
    mode = _choose(op, "interp_mode", mode, ("linear", "nearest", "cubic"))
    layout = _choose(op, "format", layout, ("NCHW", "NHWC"))
    inp = _shaped(op, "the input", inp, *layout)
    count, height, width, channels = (inp.shape[layout.index(axis)] for axis in "NHWC")
    if images is None and count != x.shape[0]:
        raise _core.ShapeError(f"{_core.current_line()}: {op}: got {x.shape[0]} maps for {count} images")
    images = _core.iota(count, np.int64) if images is None else as_index(images)

    def read(row: Tensor, column: Tensor) -> Tensor:
        pixel = _fold(row, height, border) * width + _fold(column, width, border)
        if layout == "NHWC":
            values = _core.gather(inp.reshape(count, height * width, channels), [along(images, 0, 3), pixel[..., 0]])
        else:
            planes = [along(images, 0, 4), along(_core.iota(channels, np.int64), 1, 4)]
            values = _core.gather(inp.reshape(count, channels, height * width), [*planes, pixel])
        if border != "constant":
            return values
        return select(_is_inside(row, height) & _is_inside(column, width), _real(values), fill)

    rows, columns = (_taps(coordinate[at(layout.index("C"), None)], mode) for coordinate in (y, x))
    return _like(_blend(rows, lambda row: _blend(columns, lambda column: read(row, column))), inp)


def _transformed_grid(op: str, mat: Tensor, out_shape: Sizes) -> list[Tensor]:
    """Each row of the matrices, times (x, y, 1) at each pixel."""
    height, width = _sizes(op, "out_shape", out_shape, 2)
    mat = _real(mat)[..., None, None]
    x, y = _core.iota(width, mat.dtype), _core.iota(height, mat.dtype)[:, None]
    return [mat[:, row, 0] * x + (mat[:, row, 1] * y + mat[:, row, 2]) for row in range(mat.shape[1])]


@composite
def warp_perspective(
    inp: Operand,
    mat: Operand,
    out_shape: Sizes,
    mat_idx: Operand = None,
    border_mode: str = "replicate",
    border_val: float = 0.0,
    format: str = "NCHW",
    interp_mode: str = "linear",
) -> Tensor:
    """Each (3, 3) matrix maps an output pixel (x, y, 1) to its source. `out_shape` is (h, w), and `mat_idx` picks the
    image for each matrix."""
    op = "warp_perspective"
    x, y, scale = _transformed_grid(op, _shaped(op, "mat", mat, "B", 3, 3), out_shape)
    images = None if mat_idx is None else _shaped(op, "mat_idx", mat_idx, x.shape[0])
    return _warp(op, inp, images, x / scale, y / scale, border_mode, border_val, format, interp_mode)


@composite
def warp_affine(
    inp: Operand,
    mat: Operand,
    out_shape: Sizes,
    border_mode: str = "replicate",
    border_val: float = 0.0,
    format: str = "NHWC",
    interp_mode: str = "linear",
) -> Tensor:
    """Each (2, 3) matrix maps an output pixel (x, y, 1) to its source. `out_shape` is (h, w)."""
    x, y = _transformed_grid("warp_affine", _shaped("warp_affine", "mat", mat, "N", 2, 3), out_shape)
    return _warp("warp_affine", inp, None, x, y, border_mode, border_val, format, interp_mode)


@composite
def remap(
    inp: Operand, map_xy: Operand, border_mode: str = "replicate", scalar: float = 0.0, interp_mode: str = "linear"
) -> Tensor:
    """`map_xy[n, i, j]` is the source (x, y) of a pixel. The input is NCHW, and `scalar` is the constant border."""
    places = _real(_shaped("remap", "map_xy", map_xy, "N", "h", "w", 2))
    return _warp("remap", inp, None, places[..., 0], places[..., 1], border_mode, scalar, "NCHW", interp_mode)


@composite
def grid_sample(
    inp: Operand, grid: Operand, mode: str = "linear", padding_mode: str = "zeros", align_corners: bool = False
) -> Tensor:
    """As in PyTorch, for any number of axes: samples `(N, C, *space)` at the points of `(N, *places, len(space))`,
    whose coordinates run from -1 to 1 and begin with the last axis."""
    op = "grid_sample"
    mode = _choose(op, "mode", mode, ("linear", "nearest", "cubic", "bilinear", "bicubic")).removeprefix("bi")
    padding_mode = _choose(op, "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    border = "replicate" if padding_mode != "reflection" else "reflect_101" if align_corners else "reflect"
    inp = as_tensor(inp)
    space = inp.shape[2:]
    points = _real(_shaped(op, "the grid", grid, inp.shape[0] if inp.ndim else "N", *["n"] * len(space), len(space)))[
        :, None
    ]

    def taps(axis: int) -> _Taps:
        point, size = points[..., len(space) - 1 - axis] + 1, space[axis]
        place = point / 2 * (size - 1) if align_corners else (point * size - 1) / 2
        if mode != "nearest":
            return _taps(place, mode)
        if padding_mode == "reflection":  # A tie goes to the even pixel, so the mirror comes first.
            margin, span = (0, size - 1) if align_corners else (0.5, size)
            place = _core.elementwise["fmod"](abs(place + margin), 2 * span)
            place = clip(minimum(place, 2 * span - place) - margin, 0, size - 1)
        return [(_core.elementwise["rint"](place), None)]

    around = [taps(axis) for axis in range(len(space))]
    planes = [along(_core.iota(size, np.int32), axis, inp.ndim) for axis, size in enumerate(inp.shape[:2])]

    def read(*places: Tensor) -> Tensor:
        pixels = _core.gather(inp, planes + [_fold(*pair, border) for pair in zip(places, space, strict=True)])
        if padding_mode != "zeros":
            return pixels
        return select(functools.reduce(operator.and_, map(_is_inside, places, space)), pixels, _core.cast(0, inp.dtype))

    return _like(_blend_each(around, read), inp)


def _blend_each(around: Sequence[_Taps], read: Callable[..., Tensor]) -> Tensor:
    """`read` takes a place along each axis."""
    return (
        _blend(around[0], lambda place: _blend_each(around[1:], functools.partial(read, place))) if around else read()
    )


def _resize(image: Tensor, axis: int, size: int, mode: str, align_corners: bool) -> Tensor:
    old = image.shape[axis]
    if mode == "nearest":
        return image[at(axis, _core.iota(size, np.int64) * old // size)]
    steps = _core.iota(size, np.float64)
    if align_corners:
        source = steps * (old - 1) / _core.combine_sizes("max", size - 1, 1)
    else:
        source = (steps + 0.5) * old / size - 0.5
    taps: _Taps = [
        (place, along(weight, axis, image.ndim)) for place, weight in _taps(source, mode) if weight is not None
    ]
    return _blend(taps, lambda place: image[at(axis, _fold(place, old, "replicate"))])


_SPATIAL_AXES = {"linear": "W", "bilinear": "HW", "trilinear": "DHW", "bicubic": "HW", "nearest": ""}


@composite
def interpolate(
    inp: Operand,
    size: Sizes = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "bilinear",
    align_corners: bool | None = None,
) -> Tensor:
    """Resizes the axes after the first two, to `size` or by `scale_factor`, rounding down. Pixels' centres are matched,
    or with `align_corners` the corner pixels; "nearest" reads `floor(i * old / new)`."""
    op = "interpolate"
    mode, inp = _choose(op, "mode", mode, tuple(_SPATIAL_AXES)), as_tensor(inp)
    _shaped(op, f"the input for {mode}", inp, "N", "C", *(_SPATIAL_AXES[mode] or "DHW"[-max(inp.ndim - 2, 1) :]))
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{_core.current_line()}: {op}: give exactly one of size and scale_factor")
    if align_corners is not None and not mode.endswith("linear"):
        raise ValueError(f"{_core.current_line()}: {op}: align_corners is for the linear modes, not {mode}")
    old = inp.shape[2:]
    if size is None:  # As a fraction, a factor applies to symbolic sizes too.
        factors = [
            Fraction(float(f)).limit_denominator() for f in _for_each_axis(op, "scale_factor", scale_factor, len(old))
        ]
        size = [length * f.numerator // f.denominator for length, f in zip(old, factors, strict=True)]
    new = _sizes(op, "size", size, len(old))

    # Pixels are gathered one by one along the last axis, so that goes when there are fewest rows.
    *outer, last = range(len(old))
    shrinking = [axis for axis in outer if _core.estimate_size(new[axis]) < _core.estimate_size(old[axis])]
    kernel = "linear" if mode.endswith("linear") else mode.removeprefix("bi")
    result = inp
    for axis in [*shrinking, last, *(axis for axis in outer if axis not in shrinking)]:
        result = _resize(result, 2 + axis, new[axis], kernel, bool(align_corners))
    return _like(result, inp)


class _Regions:
    """Reads feature maps at places of the shape (R, bins down, steps down, bins across, steps across, 1), which gives
    all channels in the last axis."""

    def __init__(self, op: str, inp: Operand, rois: Operand, scale: float) -> None:
        self.inp, rois = _shaped(op, "the input", inp, *"NCHW"), _real(_shaped(op, "rois", rois, "R", 5))
        count, channels, self.height, self.width = self.inp.shape
        self.images = along(_core.cast(rois[:, 0], np.int32), 0, 5)
        self.left, self.top, self.right, self.bottom = (along(rois[:, i] * scale, 0, 6) for i in range(1, 5))
        # In this copy a pixel's channels are one run of memory. The zeros after each image stand for its outside.
        pixels = _core.transpose(self.inp.reshape(count, channels, self.height * self.width), (0, 2, 1))
        self.table = _core.concat([pixels, _core.broadcast_to(_core.cast(0, pixels.dtype), (count, 1, channels))], 1)

    def read(self, row: Tensor, column: Tensor, is_inside: Tensor) -> Tensor:
        pixel = _core.cast(row, np.int32) * self.width + _core.cast(column, np.int32)
        return _core.gather(self.table, [self.images, select(is_inside, pixel, self.height * self.width)[..., 0]])

    def count(self, size: int, axis: int) -> Tensor:
        return along(_core.iota(size, self.left.dtype), axis, 6)

    def finish(self, bins: Tensor) -> Tensor:
        return _like(_core.transpose(bins, (0, 3, 1, 2)), self.inp)


@composite
def roi_align(
    inp: Operand,
    rois: Operand,
    output_shape: Sizes,
    mode: str = "average",
    spatial_scale: float = 1.0,
    sample_points: int | Sequence[int] = 2,
    aligned: bool = True,
) -> Tensor:
    """Each row of `rois` is an image's number, then x0, y0, x1, y1. A bin is the "average" or the "max" of an even grid
    of bilinear samples, with 0 outside the image. `aligned` subtracts 0.5 from the scaled corners."""
    op = "roi_align"
    mode, regions = _choose(op, "mode", mode, ("average", "max")), _Regions(op, inp, rois, spatial_scale)
    bins, samples = _sizes(op, "output_shape", output_shape, 2), _sizes(op, "sample_points", sample_points, 2)
    if 0 in samples:
        raise ValueError(f"{_core.current_line()}: {op}: sample_points must be positive")

    def taps(axis: int, start: Tensor, end: Tensor) -> _Taps:
        steps = (
            regions.count(bins[axis], 1 + 2 * axis) + (regions.count(samples[axis], 2 + 2 * axis) + 0.5) / samples[axis]
        )
        return _taps(start - 0.5 * bool(aligned) + maximum(end - start, 0) / bins[axis] * steps, "linear")

    def read(row: Tensor, column: Tensor) -> Tensor:
        return regions.read(row, column, _is_inside(row, regions.height) & _is_inside(column, regions.width))

    rows, columns = taps(0, regions.top, regions.bottom), taps(1, regions.left, regions.right)
    sampled = _blend(rows, lambda row: _blend(columns, lambda column: read(row, column)))
    return regions.finish(pooled("mean" if mode == "average" else "max", sampled, (2, 4)))


@composite
def roi_pooling(inp: Operand, rois: Operand, output_shape: Sizes, mode: str = "max", scale: float = 1.0) -> Tensor:
    """With `rois` as for `roi_align`. The scaled corners are rounded, and both belong to the region. A bin is the "max"
    or the "average" of the pixels that it touches, or 0 if there are none."""
    op = "roi_pooling"
    mode, regions = _choose(op, "mode", mode, ("max", "average")), _Regions(op, inp, rois, scale)
    bins = _sizes(op, "output_shape", output_shape, 2)

    def windows(axis: int, start: Tensor, end: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """The first pixel of each bin, their number, and as many steps as the longest needs."""
        start, number = round(start), regions.count(bins[axis], 1 + 2 * axis)
        length = maximum(round(end) - start + 1, 1)
        first = clip(start + floor(number * length / bins[axis]), 0, size)
        counts = clip(start + ceil((number + 1) * length / bins[axis]), 0, size) - first
        candidates = _core.concat([_core.cast(counts.reshape(-1), np.int64), _core.cast([1], np.int64)], 0)
        longest = _core.as_size(_core.reduce("max", candidates, 0, False, None))
        return first, counts, regions.count(_core.combine_sizes("max", longest, 1), 2 + 2 * axis)

    top, height, down = windows(0, regions.top, regions.bottom, regions.height)
    left, width, across = windows(1, regions.left, regions.right, regions.width)
    if mode == "max":  # Steps past the end of a bin repeat its last pixel.
        pixels = regions.read(top + minimum(down, height - 1), left + minimum(across, width - 1), height * width > 0)
        return regions.finish(pooled("max", pixels, (2, 4)))
    pixels = _real(regions.read(top + down, left + across, (down < height) & (across < width)))
    return regions.finish(_core.reduce("sum", pixels, (2, 4), False, None) / maximum(height * width, 1)[:, :, 0, :, 0])


@composite
def nms(boxes: Operand, scores: Operand, iou_thresh: float, max_output: Sizes = None) -> Tensor:
    """The indices, by falling score, of the boxes (x0, y0, x1, y1) that overlap no better kept box by more than
    `iou_thresh` of their union."""
    boxes = _real(_shaped("nms", "boxes", boxes, "N", 4))
    scores = _shaped("nms", "scores", scores, boxes.shape[0])
    order = order_along(scores, 0, None, True)
    limit = scores.shape[0] if max_output is None else max_output
    is_kept = _core.suppress_overlaps(boxes[order], _core.cast(iou_thresh, boxes.dtype), limit)
    return _core.cast(order[is_kept], np.int32)
