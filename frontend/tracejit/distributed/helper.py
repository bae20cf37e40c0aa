"""Data parallelism. Many small tensors travel as one, since each collective costs a round among the ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tracejit import _core
from tracejit._exchange import check_type, exchange, receive_type, send_type
from tracejit._groups import WORLD, Group
from tracejit._ops import check_option, composite, widened
from tracejit._tensor import Tensor
from tracejit.functional.distributed import all_reduce_sum

BUCKET_BYTES = 10 << 20


def _through_buckets(tensors: Sequence[Tensor], move: Callable[[Tensor], Tensor], limit: int) -> list[Tensor]:
    """A bucket has one dtype and device, and takes tensors in order until it holds `limit` bytes."""
    buckets: list[list[int]] = []
    filling: dict[object, tuple[list[int], int]] = {}
    for place, tensor in enumerate(tensors):
        key = tensor.dtype, _core.device_of(tensor)
        bucket, size = filling.get(key, ([], limit))
        if size >= limit:
            buckets.append(bucket := [])
            size = 0
        bucket.append(place)
        filling[key] = bucket, size + tensor.size * tensor.dtype.itemsize
    results = list(tensors)
    for bucket in buckets:
        moved, start = move(_core.concat([tensors[place].reshape(-1) for place in bucket], 0)), 0
        for place in bucket:
            end = start + tensors[place].size
            results[place], start = moved[start:end].reshape(tensors[place].shape), end
    return results


@composite
def _broadcast_all(tensors: list[Tensor], group: Group) -> list[Tensor]:
    def move(bucket: Tensor) -> Any:
        expected = bucket.shape, bucket.dtype
        if group.rank == 0:
            send_type("broadcast", group, bucket)
        else:
            check_type("bcast_list_", receive_type("broadcast", group), expected)
        return exchange("broadcast", group, bucket if group.rank == 0 else None, expected, _core.device_of(bucket))

    return _through_buckets(tensors, move, BUCKET_BYTES)


def bcast_list_(tensors: Iterable[Tensor], group: Group = WORLD) -> None:
    """Gives each Tensor the value that it has on the group's root."""
    targets = list(tensors)
    if not all(isinstance(target, Tensor) for target in targets):
        raise TypeError(f"{_core.current_line()}: bcast_list_ changes Tensors in place, and takes nothing else")
    if group.size > 1:
        for target, value in zip(targets, _broadcast_all(targets, group), strict=True):
            _core.reset(target, value)


@composite
def _all_reduce_all(grads: list[Tensor], group: Group, averages: bool, limit: int) -> list[Tensor]:
    def move(bucket: Tensor) -> Tensor:
        total = all_reduce_sum(widened(bucket), group)
        return _core.cast(total / group.size if averages else total, bucket.dtype)

    return _through_buckets(grads, move, limit)


class AllreduceCallback:
    """For `GradManager.attach`: replaces each gradient by its "mean" or "sum" over the group."""

    __slots__ = ("_options",)
    _is_opaque = True

    def __init__(self, reduce_method: str, group: Group = WORLD, *, bucket_bytes: int = BUCKET_BYTES) -> None:
        check_option("reduce_method", str(reduce_method).lower(), ("mean", "sum"))
        self._options = group, reduce_method.lower() == "mean", bucket_bytes

    def apply_all(self, tensors: Sequence[Tensor], grads: Sequence[Tensor]) -> list[Tensor]:
        """Reduces all gradients at once, in buckets."""
        return _all_reduce_all(list(grads), *self._options) if self._options[0].size > 1 else list(grads)

    def __call__(self, tensor: Tensor, grad: Tensor) -> Tensor:
        return self.apply_all([tensor], [grad])[0]


make_allreduce_cb = AllreduceCallback
