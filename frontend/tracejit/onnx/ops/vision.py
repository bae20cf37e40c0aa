"""Sampling from images, and boxes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, check_option, widened
from tracejit._tensor import Tensor
from tracejit.functional.ordering import order_along
from tracejit.functional.tensor import true_indices
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, greatest, size, sizes, tensor


@op("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    return F.vision.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


@op("AffineGrid", tensors=1)
def affine_grid(theta: Tensor, shape: Value, *, align_corners: int = 0) -> Tensor:
    space = sizes(shape)[2:]
    rank = len(space) + 2
    columns = _core.cast(theta, np.float64).reshape(theta.shape[0], *[1] * len(space), *theta.shape[1:])
    grid = columns[..., -1]
    for axis, count in enumerate(space):
        places = 2 * _core.iota(count, np.float64)
        places = places / greatest(count - 1, 1) - 1 if align_corners else (places + 1) / count - 1
        grid = grid + columns[..., len(space) - 1 - axis] * along(places, axis + 1, rank)
    return _core.cast(grid, theta.dtype)


@op("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: list[int], spatial_scale: float = 1.0) -> Tensor:
    return F.vision.roi_pooling(x, rois, pooled_shape, "max", spatial_scale)


def _samples(
    axis: int, start: Tensor, length: Tensor, bins: int, ratio: int, extent: Any
) -> tuple[list[tuple[Tensor, Tensor]], Tensor, Tensor]:
    """Along one axis of (regions, bins down, steps down, bins across, steps across): the two pixels of each sample
    with their weights, which steps are real, and their number."""
    counts = F.full_like(length, ratio) if ratio > 0 else F.maximum(F.ceil(length / bins), 0)
    most = (
        ratio if ratio > 0 else size(F.max(F.concat([_core.cast(counts, INT64).reshape(-1), F.ones(1, dtype=INT64)])))
    )
    numbers = along(_core.iota(bins, start.dtype), 1 + 2 * axis, 5)
    steps = along(_core.iota(greatest(most, 1), start.dtype), 2 + 2 * axis, 5)
    places = start + length / bins * (numbers + (steps + 0.5) / F.maximum(counts, 1))
    is_inside, clamped = (places >= -1) & (places <= extent), F.minimum(F.maximum(places, 0), extent - 1)
    low, share = _core.cast(clamped, INT64), clamped - F.floor(clamped)
    taps = [(low, F.where(is_inside, 1 - share, 0)), (F.minimum(low + 1, extent - 1), F.where(is_inside, share, 0))]
    return taps, steps < counts, counts


@op("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    check_option("coordinate_transformation_mode", coordinate_transformation_mode, ("half_pixel", "output_half_pixel"))
    check_option("mode", mode, ("avg", "max"))
    is_aligned = coordinate_transformation_mode == "half_pixel"
    left, top, right, bottom = (along(widened(rois)[:, i] * spatial_scale - 0.5 * is_aligned, 0, 5) for i in range(4))
    height, width = (side if is_aligned else F.maximum(side, 1) for side in (bottom - top, right - left))
    rows, is_row, down = _samples(0, top, height, output_height, sampling_ratio, x.shape[2])
    columns, is_column, across = _samples(1, left, width, output_width, sampling_ratio, x.shape[3])
    pixels, images = _core.transpose(widened(x), (0, 2, 3, 1)), along(images, 0, 5)
    terms = [_core.gather(pixels, [images, i, j]) * (a * b)[..., None] for i, a in rows for j, b in columns]
    is_real, count = (is_row & is_column)[..., None], (down * across)[:, :, 0]
    if mode == "avg":
        bins = F.sum(F.where(is_real, functools.reduce(F.add, terms), 0), (2, 4)) / F.maximum(count, 1)
    else:  # ONNX takes the largest of the four weighted pixels, and not their sum.
        peaks = F.max(F.where(is_real, functools.reduce(F.maximum, terms), -math.inf), (2, 4))
        bins = F.where(count > 0, peaks, 0)
    return _core.cast(_core.transpose(bins, (0, 3, 1, 2)), x.dtype)


@op("RoiAlign")
def roi_align_10(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        images,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@op("NonMaxSuppression", tensors=2)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Value = None,
    overlap: Value = None,
    least_score: Value = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    corners = F.concat([F.minimum(first, second), F.maximum(first, second)], -1)
    order = order_along(scores, 2, None, descending=True)
    is_candidate = F.ones(scores.shape, dtype=np.bool_) if least_score is None else scores > tensor(least_score)
    most = 0 if limit is None else greatest(size(limit), 0)
    threshold = _core.cast(0 if overlap is None else tensor(overlap), boxes.dtype).reshape(())

    def for_class(image: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        places = _core.iota(row[1], INT64)
        is_kept = _core.suppress_overlaps(corners[image, row[0][places]], threshold, most)
        return image, _core.scatter("set", F.zeros(scores.shape[2], dtype=np.bool_), [places], is_kept)

    def for_image(image: Tensor, rows: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return image + 1, F.scan(for_class, image, rows)[1]

    images, classes, ranks = true_indices(F.scan(for_image, 0, (order, F.sum(is_candidate, 2)))[1])
    return F.stack([images, classes, order[images, classes, ranks]], 1)
