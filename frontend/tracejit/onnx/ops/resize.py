"""Resize, one axis at a time. Coordinates and weights depend only on sizes, and are computed in float64."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, at, check_option, kind_of, widened
from tracejit._tensor import Tensor
from tracejit.onnx import values
from tracejit.onnx.errors import ModelError
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, constant, greatest, is_exactly, is_symbolic, tensor

_TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: F.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: F.floor(x + 0.5),
    "floor": F.floor,
    "ceil": F.ceil,
}
_MAX_UNROLLED_TAPS = 4


class _Axis(NamedTuple):
    """The scale is `up / down`, which need not be `new / old`."""

    number: int
    old: Any
    new: Any
    up: Any
    down: Any


def _as_fraction(scale: float) -> Fraction:
    """The simple fraction that a float32 stands for, if there is one."""
    if not 0 < scale < math.inf:
        raise ModelError(f"a scale must be positive, not {scale}")
    simple = Fraction(scale).limit_denominator(1 << 12)
    return simple if np.float32(simple) == scale else Fraction(scale)


def _scaled_axis(number: int, old: Any, scale: float) -> _Axis:
    """The new size is that of a float32 product: 720 times 0.65 is 467, as the scale lies just below its fraction."""
    fraction = _as_fraction(scale)
    new = old * fraction.numerator // fraction.denominator
    if type(old) is int:
        new = int(np.float32(old) * np.float32(scale))
    elif Fraction(scale) < fraction:
        new = _core.as_size(_core.cast(_core.cast(old, np.float32) * scale, np.int64))
    return _Axis(number, old, new, fraction.numerator, fraction.denominator)


def _plan(x: Tensor, axes: list[int], scales: Value, sizes: Value, policy: str) -> list[_Axis]:
    has_scales, has_sizes = (
        each is not None and not is_exactly(len(each) if type(each) is list else each.size, 0)
        for each in (scales, sizes)
    )
    given = constant(scales).tolist() if has_scales else values.sizes(sizes)
    if has_scales == has_sizes or len(given) != len(axes):
        raise ModelError(f"Resize needs either a scale or a size for each of {len(axes)} axes")
    pairs = [(axis, x.shape[axis], each) for axis, each in zip(axes, given, strict=True)]
    if has_scales:
        return [_scaled_axis(*each) for each in pairs]
    if policy == "stretch":
        return [_Axis(axis, old, new, new, old) for axis, old, new in pairs]
    wanted = values.ints(sizes)
    scale = (min if policy == "not_larger" else max)(
        Fraction(wanted[i], int(old)) for i, (_, old, _) in enumerate(pairs)
    )
    up, down = scale.as_integer_ratio()
    return [_Axis(axis, old, (2 * old * up + down) // (2 * down), up, down) for axis, old, _ in pairs]


def _sources(axis: _Axis, transformation: str, region: Sequence[Tensor]) -> Any:
    """Where in the input each output lies."""
    _, old, new, up, down = axis
    places, is_single = _core.iota(new, np.float64), _core.cast(new, INT64) == 1
    if transformation == "align_corners":
        return places * (old - 1) / greatest(new - 1, 1)
    if transformation == "tf_crop_and_resize":
        start, end = region
        spread = places * (end - start) * (old - 1) / greatest(new - 1, 1)
        return start * (old - 1) + F.where(is_single, (end - start) * (old - 1) / 2, spread)
    if transformation in ("asymmetric", "tf_half_pixel_for_nn"):
        return (places if transformation == "asymmetric" else places + 0.5) * down / up
    if transformation == "half_pixel_symmetric":
        return (places + 0.5 - _core.cast(new, np.float64) / 2) * down / up + _core.cast(old - 1, np.float64) / 2
    centred = (places + 0.5) * down / up - 0.5
    return F.where(is_single, 0, centred) if transformation == "pytorch_half_pixel" else centred


def _taps(axis: _Axis, sources: Tensor, mode: str, a: float, antialias: int, exclude_outside: int) -> list[Tensor]:
    """The places and the weights, with a row for each output."""
    radius = 1 if mode == "linear" else 2
    reach = greatest(-(-radius * axis.down // axis.up), radius) if antialias else radius
    places = F.floor(sources)[:, None] + (_core.iota(2 * reach, np.float64) + 1 - reach)
    gaps = F.abs(places - sources[:, None])
    if antialias:
        gaps = gaps * F.minimum(_core.cast(axis.up, np.float64) / axis.down, 1)
    if mode == "linear":
        weights = F.maximum(1 - gaps, 0)
    else:
        near, far = ((a + 2) * gaps - (a + 3)) * gaps * gaps + 1, a * (((gaps - 5) * gaps + 8) * gaps - 4)
        weights = F.where(gaps <= 1, near, F.where(gaps < 2, far, 0))
    if exclude_outside:
        weights = F.where((places >= 0) & (places < axis.old), weights, 0)
    if antialias or exclude_outside:
        total = F.sum(weights, 1, True)
        weights = weights / F.where(total == 0, 1, total)
    return [_inside(places, axis), weights]


def _inside(places: Tensor, axis: _Axis) -> Tensor:
    return F.minimum(F.maximum(_core.cast(places, INT64), 0), axis.old - 1)


def _blend(x: Tensor, axis: int, places: Tensor, weights: Tensor) -> Tensor:
    weights, count = _core.cast(weights, x.dtype), places.shape[1]
    if is_symbolic(count) or count > _MAX_UNROLLED_TAPS:
        return F.sum(x[at(axis, places)] * weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1)), axis + 1)
    terms = (x[at(axis, places[:, tap])] * along(weights[:, tap], axis, x.ndim) for tap in range(count))
    return functools.reduce(F.add, terms)


def _repeats(axis: _Axis, transformation: str, rounding: str) -> int:
    """How often the nearest neighbour repeats each element, if that is all it does; else 0."""
    if is_symbolic(axis.up) or is_symbolic(axis.down) or not axis.down or axis.up % axis.down:
        return 0
    is_centred = transformation in _TRANSFORMATIONS[:3] and rounding.startswith("round")
    return int(axis.up // axis.down) if is_centred or (transformation, rounding) == ("asymmetric", "floor") else 0


@op("Resize", since=11, tensors=1)
def resize(
    x: Tensor,
    roi: Value = None,
    scales: Value = None,
    sizes: Value = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transformation = coordinate_transformation_mode
    check_option("coordinate_transformation_mode", transformation, _TRANSFORMATIONS)
    check_option("mode", mode, ("nearest", "linear", "cubic"))
    check_option("nearest_mode", nearest_mode, tuple(_ROUNDINGS))
    check_option("keep_aspect_ratio_policy", keep_aspect_ratio_policy, ("stretch", "not_larger", "not_smaller"))
    chosen = [_core.normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    crops = transformation == "tf_crop_and_resize"
    regions = _core.cast(tensor(roi), np.float64).reshape(2, len(chosen)) if crops else None
    result = x if mode == "nearest" else widened(x) if kind_of(x.dtype) == "f" else _core.cast(x, np.float64)
    outside = []
    # Elements are gathered one by one along the last axis, so that goes while there are fewest rows.
    plan = _plan(x, chosen, scales, sizes, keep_aspect_ratio_policy)
    for axis in sorted(plan, key=lambda a: (_core.estimate_size(a.new) >= _core.estimate_size(a.old), -a.number)):
        if is_exactly(axis.up - axis.down, 0) and not crops:
            continue
        if mode == "nearest" and (count := _repeats(axis, transformation, nearest_mode)):
            result = F.repeat(result, count, axis.number)
            continue
        region = [] if regions is None else list(regions[:, chosen.index(axis.number)])
        sources = _sources(axis, transformation, region)
        if mode == "nearest":
            result = result[at(axis.number, _inside(_ROUNDINGS[nearest_mode](sources), axis))]
        else:
            result = _blend(result, axis.number, *_taps(axis, sources, mode, cubic_coeff_a, antialias, exclude_outside))
        if crops:
            outside.append(along((sources < 0) | (sources > axis.old - 1), axis.number, x.ndim))
    if outside:
        result = F.where(functools.reduce(F.logical_or, outside), _core.cast(extrapolation_value, result.dtype), result)
    is_rounded = kind_of(result.dtype) != kind_of(x.dtype)
    return _core.cast(_core.elementwise["rint"](result) if is_rounded else result, x.dtype)


@op("Resize", "Upsample", tensors=1)
def upsample(x: Tensor, scales: Value, *, mode: str = "nearest") -> Tensor:
    """The nearest neighbour is rounded down where an axis grows, and up where it shrinks."""
    factors = constant(scales).astype(np.float32)
    options: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "mode": mode.replace("bi", "")}
    x = resize(x, None, np.minimum(factors, 1), nearest_mode="ceil", **options)
    return resize(x, None, np.maximum(factors, 1), nearest_mode="floor", **options)
