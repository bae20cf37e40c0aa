"""Sliding windows, and what convolution and pooling of any rank do with them. Only for use in a composite."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from tracejit import _core
from tracejit._ops import at, shape_error, with_rule
from tracejit.functional.tensor import full, stack, swapaxes, zeros

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

PerAxis: TypeAlias = int | Sequence[int]

_MAX_PHASES = 9  # Each is a kernel to compile.


class Window(NamedTuple):
    """How windows move along one axis of space. Only the margins may be symbolic."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return self.dilation * (self.size - 1)


def per_axis(name: str, value: PerAxis, rank: int, least: int = 1) -> tuple[int, ...]:
    """One int for each of the `rank` axes of space."""
    values = tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),) * rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{_core.current_line()}: {name} must be one or {rank} ints from {least} on, not {value}")
    return values


def even_windows(kernel: Sequence[int], stride: PerAxis, padding: PerAxis, dilation: PerAxis = 1) -> list[Window]:
    """With the same margin on both sides."""
    rank = len(kernel)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    margins = per_axis("padding", padding, rank, 0)
    return [Window(*each) for each in zip(map(int, kernel), strides, dilations, margins, margins, strict=True)]


def _last_start(window: Window, extent: int) -> int:
    """Counted from the start of the first margin."""
    padded = window.before + extent + window.after
    if not _core.expect_sizes_ordered(window.reach + 1, padded):
        raise shape_error("window", f"{window.size} taps, {window.dilation} apart, do not fit an axis of {padded}")
    return padded - window.reach - 1


def _taps(x: Tensor, axis: int, window: Window, fill: float) -> list[Tensor]:
    def margin(width: int) -> Tensor:
        return full((*x.shape[:axis], width, *x.shape[axis + 1 :]), fill, dtype=x.dtype)

    last_start = _last_start(window, x.shape[axis])
    x = _core.concat([margin(window.before), x, margin(window.after)], axis)
    starts = range(0, window.reach + 1, window.dilation)
    return [x[at(axis, slice(start, start + last_start + 1, window.stride))] for start in starts]


def unfold(x: Tensor, windows: Sequence[Window], fill: float = 0) -> Tensor:
    """From `(..., *space)` to `(..., *places, *taps)`, with `fill` in the margins."""
    for axis, window in enumerate(windows, x.ndim - len(windows)):
        x = stack(_taps(x, axis, window, fill), x.ndim)
    return x


def _axes(windows: Sequence[Window], extents: Sequence[int]) -> list[tuple[int, int, int, int, int]]:
    return [
        (window.size, window.stride, window.dilation, window.before, _last_start(window, extent) // window.stride + 1)
        for window, extent in zip(windows, extents, strict=True)
    ]


def pool(x: Tensor, reduction: Literal["max", "sum"], windows: Sequence[Window]) -> Tensor:
    """Over the last axes. The margins never win a maximum."""
    leading = [(1, 1, 1, 0, extent) for extent in x.shape[: x.ndim - len(windows)]]
    result = _core.slide(f"window_{reduction}", [x], leading + _axes(windows, x.shape[len(leading) :]))
    unpool = _unpool_sums if reduction == "sum" else _unpool_maxima
    return with_rule(result, [x], lambda grad, _, x: unpool(grad, x, windows))


def _spread(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """With zeros between the elements, which are then a stride apart."""
    leading = x.ndim - len(windows)
    extents = [(count - 1) * window.stride + 1 for count, window in zip(x.shape[leading:], windows, strict=True)]
    spread = zeros((*x.shape[:leading], *extents), dtype=x.dtype)
    spread[(..., *(slice(None, None, window.stride) for window in windows))] = x
    return spread


def _fitted(windows: Sequence[Window], places: Sequence[int], extents: Sequence[int]) -> list[Window]:
    """With the last margin up to where the last window ends. That is negative if no window reaches the edge."""
    return [
        window._replace(after=(count - 1) * window.stride + window.reach + 1 - window.before - extent)
        for window, count, extent in zip(windows, places, extents, strict=True)
    ]


def _adjoint(window: Window) -> Window:
    """Over spread values, it meets for each element those of the windows that hold it."""
    return Window(window.size, 1, window.dilation, window.reach - window.before, window.reach - window.after)


def _unpool_sums(grad: Tensor, x: Tensor, windows: Sequence[Window]) -> Tensor:
    fitted = _fitted(windows, grad.shape[-len(windows) :], x.shape[-len(windows) :])
    return pool(_spread(grad, windows), "sum", list(map(_adjoint, fitted)))


def _unpool_maxima(grad: Tensor, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The first maximum of each window gets its gradient. One axis at a time takes the fewest steps."""
    window, *later = windows
    axis = x.ndim - len(windows)
    rows = pool(x, "max", later) if later else x
    taps = _taps(rows, axis, window, -math.inf)
    winners = _core.place_of_extreme("max", stack(taps, x.ndim), x.ndim)
    padded = window.before + x.shape[axis] + window.after
    total = zeros((*rows.shape[:axis], padded, *rows.shape[axis + 1 :]), dtype=x.dtype)
    for tap in range(window.size):
        start = tap * window.dilation
        places = at(axis, slice(start, start + (grad.shape[axis] - 1) * window.stride + 1, window.stride))
        total[places] += _core.elementwise["where"](winners == tap, grad, 0)
    total = total[at(axis, slice(window.before, window.before + x.shape[axis]))]
    return _unpool_maxima(total, x, later) if later else total


def columns_of(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """From `(N, C, *space)` to `(N, C, *taps, *places)`."""
    return _core.transpose(unfold(x, windows), (0, 1, *range(x.ndim, 2 * x.ndim - 2), *range(2, x.ndim)))


def _check_channels(x: Tensor, channels: int) -> None:
    if x.shape[1] != channels:
        raise shape_error("convolution", f"the weight takes {channels} channels, not {x.shape[1]}")


def contracted(columns: Tensor, kernels: Tensor, rank: int) -> Tensor:
    """Of windows `(N, C, *kernel, *places)` with a weight `(G, O, I, *kernel)`."""
    groups, outputs, inputs, *kernel = map(int, kernels.shape)
    _check_channels(columns, groups * inputs)
    batch, places, depth = columns.shape[0], columns.shape[-rank:], inputs * math.prod(kernel)
    product = kernels.reshape(groups, outputs, depth) @ columns.reshape(batch, groups, depth, math.prod(places))
    return product.reshape(batch, groups * outputs, *places)


def _channels_last(x: Tensor) -> Tensor:
    return _core.transpose(x, (0, *range(2, x.ndim), 1))


def _channels_second(x: Tensor) -> Tensor:
    return _core.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))


def convolve(x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    """Correlates `(N, G * I, *space)` with `(G, O, I, *taps)`, and gives `(N, G * O, *places)`."""
    groups, outputs, inputs, *taps = map(int, kernels.shape)
    _check_channels(x, groups * inputs)
    if (hooked := _core.offer_product(x, kernels, lambda x, kernels: convolve(x, kernels, windows))) is not None:
        return hooked
    dtype = _core.common_type("convolution", [x, kernels])
    matrices = _core.transpose(kernels, (0, *range(3, kernels.ndim), 2, 1))
    operands = _channels_last(x), matrices.reshape(groups, math.prod(taps) * inputs, outputs)
    result = _core.slide("conv", [_core.cast(each, dtype) for each in operands], _axes(windows, x.shape[2:]))

    def rule(grad: Tensor, _: Tensor, x: Tensor, kernels: Tensor) -> list[Tensor]:
        return [_gradient_of_image(grad, x, kernels, windows), _gradient_of_kernels(grad, x, groups, windows)]

    return with_rule(_channels_second(result), [x, kernels], rule)


def _gradient_of_kernels(grad: Tensor, x: Tensor, groups: int, windows: Sequence[Window]) -> Tensor:
    operands = [_channels_last(_core.cast(each, grad.dtype)) for each in (x, grad)]
    matrices = _core.slide("conv_gradient", operands, _axes(windows, x.shape[2:]), groups)
    kernels = matrices.reshape(groups, *(window.size for window in windows), x.shape[1] // groups, matrices.shape[2])

    def rule(of_kernels: Tensor, _: Tensor, grad: Tensor, x: Tensor) -> list[Tensor]:
        return [convolve(x, of_kernels, windows), _gradient_of_image(grad, x, of_kernels, windows)]

    return with_rule(_core.transpose(kernels, (0, -1, -2, *range(1, x.ndim - 1))), [grad, x], rule)


def _gradient_of_image(grad: Tensor, x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    return convolve_transposed(grad, kernels, _fitted(windows, grad.shape[2:], x.shape[2:]))


def flipped(kernels: Tensor, rank: int) -> Tensor:
    return kernels[(..., *[slice(None, None, -1)] * rank)]


def _convolve_phases(x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    """For windows of whole strides. Each place within a stride meets taps of its own, and so is a channel at first."""
    rank, strides = len(windows), [window.stride for window in windows]
    groups, inputs, outputs = map(int, kernels.shape[:3])
    steps = [window.size // window.stride for window in windows]
    split = kernels.reshape(groups, inputs, outputs, *itertools.chain(*zip(steps, strides, strict=True)))
    phases = _core.transpose(split, (0, *range(4, split.ndim, 2), 2, 1, *range(3, split.ndim, 2)))
    phases = flipped(phases.reshape(groups, math.prod(strides) * outputs, inputs, *steps), rank)
    result = convolve(x, phases, [Window(count, before=count - 1, after=count - 1) for count in steps])
    batch, _, *places = result.shape
    result = result.reshape(batch, groups, *strides, outputs, *places)
    interleaved = itertools.chain(*((rank + 3 + axis, 2 + axis) for axis in range(rank)))
    extents = [count * stride for count, stride in zip(places, strides, strict=True)]
    result = _core.transpose(result, (0, 1, rank + 2, *interleaved)).reshape(batch, groups * outputs, *extents)
    return result[(..., *(slice(w.before, extent - w.after) for w, extent in zip(windows, extents, strict=True)))]


def _convolve_each_phase(x: Tensor, kernels: Tensor, windows: Sequence[Window], extents: Sequence[int]) -> Tensor:
    """Each place within a stride gets a convolution with the taps that it meets, which may be none."""
    counts = [(extent + window.stride - 1) // window.stride for window, extent in zip(windows, extents, strict=True)]
    space = [count * window.stride for count, window in zip(counts, windows, strict=True)]
    dtype = _core.common_type("convolution", [x, kernels])
    whole = zeros((x.shape[0], *space, kernels.shape[0] * kernels.shape[2]), dtype=dtype)
    for phase in itertools.product(*(range(window.stride) for window in windows)):
        picks, dense = [], []
        for place, window, count, given in zip(phase, windows, counts, x.shape[2:], strict=True):
            skipped, first = divmod(place + window.before, window.stride)
            size = len(range(first, window.size, window.stride))
            picks.append(slice(first, None, window.stride))
            dense.append(Window(size, before=size - 1 - skipped, after=count + skipped - given))
        if all(window.size for window in dense):
            own = swapaxes(flipped(kernels[(..., *picks)], len(windows)), 1, 2)
            places = [slice(place, None, window.stride) for place, window in zip(phase, windows, strict=True)]
            whole[(slice(None), *places)] = _channels_last(convolve(x, own, dense))
    return _channels_second(whole[(slice(None), *map(slice, extents))])


def convolve_transposed(x: Tensor, kernels: Tensor, windows: Sequence[Window]) -> Tensor:
    """The adjoint of `convolve`, of `(N, G * I, *places)` with `(G, I, O, *taps)`. The margins are cut off the result;
    a negative one adds to it."""
    extents = [(count - 1) * window.stride + 1 for count, window in zip(x.shape[2:], windows, strict=True)]
    dense = list(map(_adjoint, windows))
    if any(window.stride > 1 for window in windows):
        if all(w.dilation == 1 and w.size % w.stride == 0 and min(w.before, w.after) >= 0 for w in windows):
            _axes(dense, extents)  # Raises if the margins leave nothing.
            return _convolve_phases(x, kernels, windows)
        if (
            all(w.dilation == 1 and type(w.before) is int for w in windows)
            and math.prod(w.stride for w in windows) <= _MAX_PHASES
        ):
            return _convolve_each_phase(x, kernels, windows, [axis[-1] for axis in _axes(dense, extents)])
        x = _spread(x, windows)
    return convolve(x, swapaxes(flipped(kernels, len(windows)), 1, 2), dense)
