"""Normalization layers. Channels are on axis 1, and their parameters may have any shape of the right size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._groups import WORLD, Group
from tracejit._ops import Operand, along, as_float, as_precise, as_tensor, composite, shape_error, widened, with_rule
from tracejit.functional.distributed import all_gather
from tracejit.functional.elemwise import maximum, select, sqrt
from tracejit.functional.math import mean
from tracejit.functional.tensor import full_like, stack
from tracejit.functional.windows import Window, pool

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "sync_batch_norm"]


def _scaled_to_one(x: Tensor, deviation: Tensor, scale: Tensor, axes: Sequence[int]) -> Tensor:
    """Its gradient needs two sums, and no value of the input's size but the result."""

    def rule(grad: Tensor, y: Tensor, _: Tensor, scale: Tensor) -> list[Tensor | None]:
        return [(grad - mean(grad, axes, True) - y * mean(grad * y, axes, True)) * scale, None]

    return with_rule(deviation * scale, [x, scale], rule, keeps=True)


def _standardized(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    deviation = x - mean(x, axes, True)
    return _scaled_to_one(x, deviation, 1 / sqrt(mean(deviation * deviation, axes, True) + eps), axes)


def _scaled(x: Tensor, weight: Operand, bias: Operand) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _with_channels(op: str, inp: Operand) -> Tensor:
    tensor = as_float(inp)
    if tensor.ndim < 2:
        raise shape_error(op, f"the input needs a batch and a channel axis, but has shape {tensor.shape}")
    return tensor


def _per_channel(op: str, values: Operand, inp: Tensor) -> Any:
    if values is None:
        return None
    vector = as_tensor(values).reshape(-1)
    if vector.shape[0] != inp.shape[1]:
        raise shape_error(op, f"got {vector.shape[0]} values for the {inp.shape[1]} channels of {inp.shape}")
    return along(vector, 1, inp.ndim)


@composite
def layer_norm(
    inp: Operand,
    normalized_shape: int | Sequence[int],
    affine: bool,
    weight: Operand = None,
    bias: Operand = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes over the last axes, whose sizes are `normalized_shape`. `weight` and `bias` count only if `affine`."""
    inp = as_precise(inp)
    sizes = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
    if not sizes or inp.shape[-len(sizes) :] != sizes:
        raise shape_error("layer_norm", f"the shape {inp.shape} does not end in {sizes}")
    result = _standardized(widened(inp), tuple(range(-len(sizes), 0)), eps)
    return _core.cast(_scaled(result, weight, bias) if affine else result, inp.dtype)


@composite
def group_norm(
    inp: Operand, num_groups: int, affine: bool, weight: Operand = None, bias: Operand = None, eps: float = 1e-5
) -> Tensor:
    """Standardizes each sample of `(N, C, ...)` over each group of channels; `affine` applies to each channel."""
    inp = _with_channels("group_norm", as_precise(inp))
    batch, channels, *space = inp.shape
    if num_groups < 1 or channels % num_groups:
        raise shape_error("group_norm", f"{channels} channels do not make {num_groups} equal groups")
    grouped = widened(inp).reshape(batch, num_groups, channels // num_groups, *space)
    result = _standardized(grouped, tuple(range(2, grouped.ndim)), eps).reshape(inp.shape)
    if affine:
        result = _scaled(result, _per_channel("group_norm", weight, inp), _per_channel("group_norm", bias, inp))
    return _core.cast(result, inp.dtype)


@composite
def instance_norm(
    inp: Operand, affine: bool, weight: Operand = None, bias: Operand = None, eps: float = 1e-5
) -> Tensor:
    """Standardizes each channel of each sample of `(N, C, ...)`; `affine` applies to each channel."""
    inp = _with_channels("instance_norm", as_precise(inp))
    result = _standardized(widened(inp), tuple(range(2, inp.ndim)), eps)
    if affine:
        result = _scaled(result, _per_channel("instance_norm", weight, inp), _per_channel("instance_norm", bias, inp))
    return _core.cast(result, inp.dtype)


@composite
def _batch_norm(inp: Operand, center: Operand, variance: Operand, weight: Operand, bias: Operand, eps: float) -> Tensor:
    inp = _with_channels("batch_norm", inp)
    center, variance, weight, bias = (_per_channel("batch_norm", v, inp) for v in (center, variance, weight, bias))
    scale = _scaled(1 / sqrt(widened(variance) + eps), weight, None)
    return _core.cast(_scaled(widened(inp) - center, scale, bias), inp.dtype)


def _moved(running: Operand, batch: Tensor, momentum: float, count: int = 1) -> Any:
    """A batch of no elements moves nothing."""
    if running is None:
        return None
    running = as_float(running)
    moved = _core.cast(momentum * running + (1 - momentum) * batch.detach().reshape(running.shape), running.dtype)
    return moved if type(count) is int and count else select(_core.cast(count, "int64") == 0, running, moved)


@composite
def _batch_norm_in_training(
    inp: Operand, center: Operand, variance: Operand, weight: Operand, bias: Operand, momentum: float, eps: float
) -> tuple[Tensor, Any, Any]:
    inp = _with_channels("batch_norm", inp)
    axes = (0, *range(2, inp.ndim))
    x = widened(inp)
    batch_mean = mean(x, axes, True)
    deviation = x - batch_mean
    batch_variance = mean(deviation * deviation, axes, True)
    count = math.prod(inp.shape[axis] for axis in axes)
    unbiased = batch_variance * count / _core.combine_sizes("max", count - 1, 1)
    result = _scaled_to_one(x, deviation, 1 / sqrt(batch_variance + eps), axes)
    result = _scaled(result, _per_channel("batch_norm", weight, inp), _per_channel("batch_norm", bias, inp))
    center, variance = _moved(center, batch_mean, momentum, count), _moved(variance, unbiased, momentum, count)
    return _core.cast(result, inp.dtype), center, variance


def _update(statistics: Sequence[Operand], values: Sequence[Any]) -> None:
    for running, value in zip(statistics, values, strict=True):
        if running is not None:
            _core.reset(running, value)


def batch_norm(
    inp: Operand,
    running_mean: Operand = None,
    running_var: Operand = None,
    weight: Operand = None,
    bias: Operand = None,
    *,
    training: bool = False,
    momentum: float = 0.9,
    eps: float = 1e-5,
    inplace: bool = True,
) -> Any:
    """In training, uses the batch's statistics and moves the running ones toward them: in place, or else the result is
    `(out, new_mean, new_var)`."""
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError(f"{_core.current_line()}: batch_norm: needs running_mean and running_var unless training")
        return _batch_norm(inp, running_mean, running_var, weight, bias, eps)
    result, *moved = _batch_norm_in_training(inp, running_mean, running_var, weight, bias, momentum, eps)
    if not inplace:
        return result, *moved
    _update((running_mean, running_var), moved)
    return result


@composite
def _sync_batch_norm(
    inp: Operand,
    center: Operand,
    variance: Operand,
    weight: Operand,
    bias: Operand,
    momentum: float,
    eps: float,
    group: Group,
) -> tuple[Tensor, Any, Any]:
    """The ranks share their counts, means and squared deviations. Sums of squares would cancel."""
    inp = _with_channels("sync_batch_norm", inp)
    x, axes = widened(inp), (0, *range(2, inp.ndim))
    own_count = math.prod(inp.shape[axis] for axis in axes)
    own_mean = x.sum(axes, True) / _core.combine_sizes("max", own_count, 1)
    own = stack([full_like(own_mean, own_count), own_mean, ((x - own_mean) ** 2).sum(axes, True)], 1)
    everyone = all_gather(own, group)
    counts, means, squares = everyone[:, 0], everyone[:, 1], everyone[:, 2]
    count = counts.sum(0)
    batch_mean = (counts * means).sum(0) / count
    deviations = (squares + counts * (means - batch_mean) ** 2).sum(0)
    result = _batch_norm(inp, batch_mean, deviations / count, weight, bias, eps)
    return result, _moved(center, batch_mean, momentum), _moved(variance, deviations / maximum(count - 1, 1), momentum)


def sync_batch_norm(
    inp: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand = None,
    bias: Operand = None,
    training: bool = False,
    momentum: float = 0.9,
    eps: float = 1e-5,
    *,
    group: Group = WORLD,
) -> Any:
    """`batch_norm` over the batches of all ranks of the group, which may differ in size."""
    if not training or group.size == 1:
        return batch_norm(inp, running_mean, running_var, weight, bias, training=training, momentum=momentum, eps=eps)
    result, *moved = _sync_batch_norm(inp, running_mean, running_var, weight, bias, momentum, eps, group)
    _update((running_mean, running_var), moved)
    return result


@composite
def local_response_norm(
    inp: Operand, kernel_size: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75
) -> Tensor:
    """`x * (k + alpha * s) ** -beta`, where `s` sums the squares of `kernel_size` neighbouring channels."""
    inp = _with_channels("local_response_norm", inp)
    if kernel_size % 2 == 0:
        raise ValueError(f"{_core.current_line()}: local_response_norm: kernel_size must be odd, not {kernel_size}")
    x = widened(inp)
    channels = Window(kernel_size, before=kernel_size // 2, after=kernel_size // 2)
    squares = pool(x * x, "sum", [channels, *[Window(1)] * (x.ndim - 2)])
    return _core.cast(x * (k + alpha * squares) ** -beta, inp.dtype)
