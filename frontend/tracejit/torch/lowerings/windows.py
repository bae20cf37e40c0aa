"""Convolution and pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import along, at, widened
from tracejit._tensor import Tensor
from tracejit.functional.windows import Window, convolve, convolve_transposed, even_windows, pool
from tracejit.torch.lowerings.table import lowers
from tracejit.torch.nodes import uses_result

PerAxis = int | Sequence[int]


def _per_axis(value: PerAxis, rank: int) -> list[int]:
    """A list of one number serves all axes."""
    values = [value] if isinstance(value, int) else list(value)
    return [int(each) for each in values] * (rank // len(values))


@lowers("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: int,
) -> Tensor:
    rank = x.ndim - 2
    kernels = weight.reshape(groups, weight.shape[0] // groups, *weight.shape[1:])
    windows = even_windows(weight.shape[2:], *(_per_axis(each, rank) for each in (stride, padding, dilation)))
    if transposed:
        extras = _per_axis(output_padding, rank)
        windows = [each._replace(after=each.after - extra) for each, extra in zip(windows, extras, strict=True)]
    result = (convolve_transposed if transposed else convolve)(x, kernels, windows)
    return result if bias is None else result + along(bias, 1, x.ndim)


def _windows(rank: int, kernel: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis) -> list[Window]:
    kernel, stride, padding, dilation = (
        _per_axis(each, rank) for each in (kernel, stride or kernel, padding, dilation)
    )
    return even_windows(kernel, stride, padding, dilation)


def _rounded_up(windows: Sequence[Window]) -> list[Window]:
    """`ceil_mode` lets a last window hang over the end, if it starts before the margin."""
    return [each._replace(after=min(each.after + each.stride - 1, each.reach)) for each in windows]


def _max_pool(
    rank: int,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, None]:
    windows = _windows(rank, kernel_size, stride, padding, dilation)
    return pool(x, "max", _rounded_up(windows) if ceil_mode else windows), None


def _average_pool(
    rank: int,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    asked = _windows(rank, kernel_size, stride, padding, 1)
    windows = _rounded_up(asked) if ceil_mode else asked
    total = pool(widened(x), "sum", windows)
    if divisor_override or not (ceil_mode or (not count_include_pad and any(each.before for each in asked))):
        return total / (divisor_override or math.prod(each.size for each in asked))
    sizes = list(x.shape[-rank:])
    if count_include_pad:  # The margins count, but not what hangs over them.
        sizes = [size + 2 * each.before for size, each in zip(sizes, asked, strict=True)]
        windows = [each._replace(before=0, after=each.after - each.before) for each in windows]
    return total / pool(F.ones(sizes, dtype=total.dtype), "sum", windows)


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average_pool(x: Tensor, output_size: Sequence[int]) -> Any:
    """Of `count` windows, number i reaches from `i * size / count` to the next one's start, both rounded outwards."""
    x, sizes = widened(x), x.shape[-len(output_size) :]
    if any(type(count) is int and count == 0 for count in output_size):
        return F.zeros((*x.shape[: -len(sizes)], *output_size))
    if all(
        type(size) is type(count) is int and size % count == 0 for size, count in zip(sizes, output_size, strict=True)
    ):
        return _average_pool(len(sizes), x, [size // count for size, count in zip(sizes, output_size, strict=True)])
    for axis, (size, count) in enumerate(zip(sizes, output_size, strict=True), x.ndim - len(sizes)):
        numbers = _core.iota(count, "int64")[:, None]
        starts, ends = numbers * size // count, ((numbers + 1) * size + count - 1) // count
        places = starts + _core.iota((size + 2 * count - 2) // count, "int64")
        after = (..., *[None] * (x.ndim - axis - 1))
        values = F.where((places < ends)[after], x[at(axis, F.minimum(places, size - 1))], 0)
        x = (values.sum(axis + 1, True) / (ends - starts).astype(x.dtype)[after])[at(axis + 1, 0)]
    return x


def _unless_values_only(node: Node) -> str:
    return "with its indices" if uses_result(node, 1) else ""


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices", unless=_unless_values_only)(functools.partial(_max_pool, _rank))
    lowers(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
