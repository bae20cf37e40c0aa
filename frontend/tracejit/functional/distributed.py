"""Collectives. They are ops of the graph, and run in the order of the program, which all ranks of a group must share.

The root is a group's first rank. Each gradient is that of the sum of all ranks' losses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._exchange import Type, check_type, exchange, part_shape, read_type, receive_type, reduce, send_type
from tracejit._groups import WORLD, Group, checked_rank, get_rank, group_of
from tracejit._ops import DTypeLike, Operand, as_sizes, as_tensor, composite, kind_of, with_gradient
from tracejit.device import HOST, CompNode, Device, for_new_tensor, place
from tracejit.functional.elemwise import select

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = [
    "all_gather",
    "all_reduce_max",
    "all_reduce_min",
    "all_reduce_sum",
    "all_to_all",
    "broadcast",
    "gather",
    "reduce_scatter_sum",
    "reduce_sum",
    "remote_recv",
    "remote_send",
    "scatter",
]


def _linear(sent: Tensor, received: Tensor, rule: Callable[[Tensor], Tensor]) -> Tensor:
    return with_gradient([sent], [received], lambda _inputs, _outputs, grads: [rule(grads[0])])[0]


def _one_sided(sent: Tensor | None, received: Tensor | None, rule: Callable[[Any, Any], Any]) -> Any:
    """Where ranks have different roles, one cannot tell whether another needs its part in the backward pass, so it
    always takes it. `rule` gets the gradient of what was received, and what was sent; either may be None."""
    if any(kind_of(each.dtype) not in "fc" for each in (sent, received) if each is not None):
        return received

    def backward(inputs: Sequence[Tensor], _outputs: object, grads: Sequence[Tensor]) -> list[Tensor | None]:
        return [rule(None if receives_nothing else grads[0], inputs[0] if inputs else None)][: len(inputs)]

    receives_nothing = received is None
    anchor = as_tensor(0.0) if received is None else received  # A rule needs an output.
    (result,) = with_gradient([] if sent is None else [sent], [anchor], backward, always=True)
    return None if receives_nothing else result


def _like(tensor: Tensor) -> tuple[Type, int]:
    """Its type and its device."""
    return (tensor.shape, tensor.dtype), _core.device_of(tensor)


def _placed(tensor: Tensor | None, device: Device) -> Any:
    return None if tensor is None else place(tensor, device)


def _in_parts(op: str, whole: Tensor, axis: int, group: Group) -> Tensor:
    """With a new first axis, along which each rank's part lies."""
    axis = _core.normalize_axis(axis, whole.ndim)
    shape = part_shape(op, whole.shape, axis, group)
    parts = whole.reshape(*shape[:axis], group.size, *shape[axis:])
    return _core.transpose(parts, [axis, *range(axis), *range(axis + 1, parts.ndim)])


def _joined(parts: Tensor, axis: int) -> Tensor:
    """The inverse of that."""
    count, *shape = parts.shape
    axis = _core.normalize_axis(axis, len(shape))
    shape[axis] *= count
    return _core.transpose(parts, [*range(1, axis + 1), 0, *range(axis + 1, parts.ndim)]).reshape(shape)


def _stacked(kind: str, inp: Tensor, group: Group, receives: bool) -> Any:
    return exchange(kind, group, inp[None], ((group.size, *inp.shape), inp.dtype) if receives else None)


@composite
def all_reduce_sum(inp: Operand, group: Group = WORLD, device: Device = None) -> Tensor:
    """Gives each rank the sum of all inputs."""
    inp = as_tensor(inp)
    total = reduce("all_reduce", group, inp, inp.shape)
    return place(_linear(inp, total, lambda grad: all_reduce_sum(grad, group)), device)


def _all_reduce_extreme(reduction: str, inp: Tensor, group: Group) -> Tensor:
    """As in `F.max`, every rank that ties gets the whole gradient."""
    result: Tensor = reduce("all_reduce", group, inp, inp.shape, reduction)

    def backward(inputs: Sequence[Tensor], outputs: Sequence[Tensor], grads: Sequence[Tensor]) -> list[Tensor | None]:
        return [select(inputs[0] == outputs[0], all_reduce_sum(grads[0], group), 0)]

    return with_gradient([inp], [result], backward)[0]


@composite
def all_reduce_max(inp: Operand, group: Group = WORLD, device: Device = None) -> Tensor:
    """Gives each rank the largest of all inputs; NaN if any is."""
    return place(_all_reduce_extreme("max", as_tensor(inp), group), device)


@composite
def all_reduce_min(inp: Operand, group: Group = WORLD, device: Device = None) -> Tensor:
    """Gives each rank the smallest of all inputs; NaN if any is."""
    return place(_all_reduce_extreme("min", as_tensor(inp), group), device)


@composite
def all_gather(inp: Operand, group: Group = WORLD, device: Device = None, axis: int = 0) -> Tensor:
    """Every rank gets all inputs, joined along `axis`."""
    inp = as_tensor(inp)
    _core.normalize_axis(axis, inp.ndim)
    whole = _joined(_stacked("all_gather", inp, group, True), axis)
    return place(_linear(inp, whole, lambda grad: reduce_scatter_sum(grad, group, axis=axis)), device)


@composite
def reduce_scatter_sum(inp: Operand, group: Group = WORLD, device: Device = None, axis: int = 0) -> Tensor:
    """Each rank gets its part, along `axis`, of the sum."""
    inp = as_tensor(inp)
    parts = _in_parts("reduce_scatter_sum", inp, axis, group)
    part = reduce("reduce_scatter", group, parts, (1, *parts.shape[1:]))[0]
    return place(_linear(inp, part, lambda grad: all_gather(grad, group, axis=axis)), device)


@composite
def all_to_all(
    inp: Operand, group: Group = WORLD, device: Device = None, split_axis: int = 0, concat_axis: int = 0
) -> Tensor:
    """Each rank gets its part, along `split_axis`, of every input, and joins those along `concat_axis`."""
    inp = as_tensor(inp)
    _core.normalize_axis(concat_axis, inp.ndim)
    parts = _in_parts("all_to_all", inp, split_axis, group)
    result = _joined(exchange("all_to_all", group, parts, (parts.shape, parts.dtype)), concat_axis)
    result = _linear(inp, result, lambda grad: all_to_all(grad, group, None, concat_axis, split_axis))
    return place(result, device)


@composite
def reduce_sum(inp: Operand, group: Group = WORLD, device: Device = None) -> Any:
    """The sum on the root, and None elsewhere."""
    inp = as_tensor(inp)
    total = reduce("reduce", group, inp, inp.shape if group.rank == 0 else None)
    return _placed(_one_sided(inp, total, lambda grad, sent: _broadcast(grad, *_like(sent), group)), device)


@composite
def gather(inp: Operand, group: Group = WORLD, device: Device = None, axis: int = 0) -> Any:
    """All inputs, joined along `axis`, on the root, and None elsewhere."""
    inp = as_tensor(inp)
    _core.normalize_axis(axis, inp.ndim)
    parts = _stacked("gather", inp, group, group.rank == 0)
    whole = None if parts is None else _joined(parts, axis)
    return _placed(_one_sided(inp, whole, lambda grad, sent: _scatter(grad, *_like(sent), group, axis)), device)


def _broadcast(sent: Tensor | None, expected: Type, home: int, group: Group) -> Any:
    result = exchange("broadcast", group, sent, expected, home)
    return _one_sided(sent, result, lambda grad, _: reduce_sum(grad, group))


def _scatter(sent: Tensor | None, expected: Type, home: int, group: Group, axis: int) -> Any:
    """`expected` is a part's type."""
    parts = None if sent is None else _in_parts("scatter", sent, axis, group)
    part = exchange("scatter", group, parts, ((1, *expected[0]), expected[1]), home)[0]
    return _one_sided(sent, part, lambda grad, _: gather(grad, group, axis=axis))


@composite
def _type_from(kind: str, group: Group) -> Tensor:
    return receive_type(kind, group)


def _home(device: Device) -> int:
    chosen = for_new_tensor(device)
    return HOST if chosen is None else chosen.number


def _from_root(op: str, inp: Tensor | None, told: Type | None, group: Group, home: int) -> tuple[Any, Type, int]:
    """What this rank sends, the type of the root's input, and the device. `told` is that type, if it was read."""
    if inp is None:
        assert told is not None
        return None, told, home
    inp = as_tensor(inp)
    if group.rank == 0:
        send_type("broadcast", group, inp)
    else:
        check_type(op, receive_type("broadcast", group), (inp.shape, inp.dtype))
    return inp if group.rank == 0 else None, *_like(inp)


def _ask_root(op: str, inp: Operand, group: Group) -> Type | None:
    if inp is not None:
        return None
    if group.rank == 0:
        raise TypeError(f"{_core.current_line()}: {op}: the root needs an input")
    return read_type(_type_from("broadcast", group))


@composite
def _broadcast_op(inp: Operand, told: Type | None, group: Group, home: int) -> Any:
    return _broadcast(*_from_root("broadcast", inp, told, group, home), group)


def broadcast(inp: Operand, group: Group = WORLD, device: Device = None) -> Tensor:
    """The root's input. Another rank passes any Tensor of that shape and dtype; or None, at the cost of a host read."""
    return place(_broadcast_op(inp, _ask_root("broadcast", inp, group), group, _home(device)), device)


@composite
def _scatter_op(inp: Operand, told: Type | None, group: Group, home: int, axis: int) -> Any:
    sent, (shape, dtype), home = _from_root("scatter", inp, told, group, home)
    return _scatter(sent, (part_shape("scatter", shape, axis, group), dtype), home, group, axis)


def scatter(inp: Operand, group: Group = WORLD, device: Device = None, axis: int = 0) -> Tensor:
    """Each rank gets its part, along `axis`, of the root's input. The others pass what they would to `broadcast`."""
    return place(_scatter_op(inp, _ask_root("scatter", inp, group), group, _home(device), axis), device)


def _pair_with(op: str, peer: int) -> Group:
    if checked_rank(peer) == get_rank():
        raise ValueError(f"{_core.current_line()}: {op}: rank {peer} is this one")
    return group_of(tuple(sorted((checked_rank(peer), get_rank()))))


def _send(sent: Tensor, pair: Group) -> None:
    exchange("send", pair, sent, None)
    _one_sided(sent, None, lambda _, sent: _receive(*_like(sent), pair))


def _receive(expected: Type, home: int, pair: Group) -> Any:
    return _one_sided(None, exchange("receive", pair, None, expected, home), lambda grad, _: _send(grad, pair))


@composite
def remote_send(inp: Operand, dest_rank: int) -> None:
    """It may wait until `dest_rank` receives."""
    inp, pair = as_tensor(inp), _pair_with("remote_send", dest_rank)
    send_type("send", pair, inp)
    _send(inp, pair)


@composite
def _receive_op(shape: Any, dtype: DTypeLike, is_told: bool, pair: Group, home: int) -> Any:
    expected = as_sizes(shape), _core.dtype(dtype)
    if not is_told:
        check_type("remote_recv", receive_type("receive", pair), expected)
    return _receive(expected, home, pair)


def remote_recv(
    src_rank: int, device: Device = None, inp: Operand = None, *, shape: Any = None, dtype: DTypeLike = "float32"
) -> Tensor:
    """What `src_rank` sends. Without a `shape`, that and the dtype come from the sender, at the cost of a host read.
    `inp` only says the device, if `device` does not."""
    pair = _pair_with("remote_recv", src_rank)
    home = _home(device if device is not None or inp is None else CompNode(as_tensor(inp).device))
    is_told = shape is None
    if is_told:
        shape, dtype = read_type(_type_from("receive", pair))
    received: Tensor = _receive_op(shape, dtype, is_told, pair, home)
    return received
