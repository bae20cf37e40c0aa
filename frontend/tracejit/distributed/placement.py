"""How one logical tensor lies on a mesh of ranks, and `parallel_cast`, which changes that."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._exchange import part_shape
from tracejit._groups import WORLD, Group, get_rank, new_group
from tracejit._ops import Operand, as_tensor, at, composite, shape_error, with_gradient
from tracejit._tensor import Tensor
from tracejit.functional.distributed import all_gather, all_reduce_sum, all_to_all, reduce_scatter_sum
from tracejit.functional.tensor import zeros_like


class Split(NamedTuple):
    """Each rank has an equal part along `axis`, in the order of the ranks."""

    axis: int


BROADCAST = "broadcast"
"""Each rank has the whole."""
PARTIAL = "partial"
"""The whole is the sum of what the ranks have."""

Placement: TypeAlias = Split | str
Placements: TypeAlias = Placement | Sequence[Placement]
"""One for each axis of the mesh."""
_Layout: TypeAlias = tuple[int | str, ...]  # A split is its axis, which is not negative.


class Mesh:
    """A grid of ranks, such as `[[0, 1], [2, 3]]`."""

    __slots__ = ("_groups", "_ranks")
    _is_opaque = True

    def __init__(self, ranks: Any) -> None:
        self._ranks = np.array(ranks, ndmin=1)
        new_group(self._ranks.flat)  # It checks them.
        places = np.argwhere(self._ranks == get_rank()).tolist()
        self._groups = tuple(
            new_group(np.moveaxis(self._ranks, axis, -1)[tuple(place[:axis] + place[axis + 1 :])])
            for place in places
            for axis in range(len(place))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of ranks along each axis."""
        return self._ranks.shape

    @property
    def groups(self) -> tuple[Group, ...]:
        """For each axis, the ranks that differ from this one only there."""
        if not self._groups:
            raise ValueError(f"{_core.current_line()}: rank {get_rank()} is not in {self}")
        return self._groups

    def __repr__(self) -> str:
        return f"Mesh({self._ranks.tolist()})"

    def __reduce__(self) -> Any:
        return Mesh, (self._ranks.tolist(),)


def _layout_of(name: str, given: Placements, mesh_rank: int, rank: int) -> _Layout:
    placements: list[Any] = list(given) if isinstance(given, list | tuple) and not isinstance(given, Split) else [given]
    is_valid = all(isinstance(p, Split) or (isinstance(p, str) and p in (BROADCAST, PARTIAL)) for p in placements)
    if not is_valid or len(placements) != mesh_rank:
        wanted = f"Split(axis), BROADCAST or PARTIAL for each of the mesh's {mesh_rank} axes"
        raise ValueError(f"{_core.current_line()}: parallel_cast: {name} must be {wanted}, not {given!r}")
    return tuple(_core.normalize_axis(operator.index(p.axis), rank) if isinstance(p, Split) else p for p in placements)


def _convert_along(x: Tensor, source: int | str, target: int | str, group: Group) -> Tensor:
    if source == target or group.size == 1:
        return x
    if source == PARTIAL:
        return reduce_scatter_sum(x, group, axis=target) if isinstance(target, int) else all_reduce_sum(x, group)
    if isinstance(source, int):
        if isinstance(target, int):
            return all_to_all(x, group, split_axis=target, concat_axis=source)
        if target == BROADCAST:
            return all_gather(x, group, axis=source)
        return _core.concat([x if rank == group.rank else zeros_like(x) for rank in range(group.size)], source)
    if not isinstance(target, int):
        return x if group.rank == 0 else zeros_like(x)
    length = part_shape("parallel_cast", x.shape, target, group)[target]
    return x[at(target, slice(group.rank * length, (group.rank + 1) * length))]


def _convert(x: Tensor, source: _Layout, target: _Layout, groups: Sequence[Group]) -> Tensor:
    """Where several axes of the mesh split one of the tensor, a later one splits the parts of an earlier one. So it
    must be undone before the earlier one can change."""
    current = list(source)
    for axis in reversed(range(len(groups))):
        changing = [p for pair in zip(source[:axis], target, strict=False) if pair[0] != pair[1] for p in pair]
        if isinstance(current[axis], int) and current[axis] in changing:
            x, current[axis] = _convert_along(x, current[axis], BROADCAST, groups[axis]), BROADCAST
    for now, wanted, group in zip(current, target, groups, strict=True):
        x = _convert_along(x, now, wanted, group)
    return x


@composite
def _parallel_cast(inp: Operand, forward: Sequence[_Layout], backward: Sequence[_Layout], groups: Any) -> Tensor:
    inp = as_tensor(inp)
    result = _convert(inp, forward[0], forward[1], groups)[...]

    def rule(inputs: Sequence[Tensor], _outputs: object, grads: Sequence[Tensor]) -> list[Tensor | None]:
        grad = _convert(grads[0], backward[0], backward[1], groups)
        if grad.shape != inputs[0].shape:
            problem = f"placed as grad_target, the gradient has shape {grad.shape}, and the input {inputs[0].shape}"
            raise shape_error("parallel_cast", problem)
        return [grad]

    return with_gradient([inp], [result], rule)[0]


def parallel_cast(
    inp: Operand,
    source: Placements,
    target: Placements,
    mesh: Mesh | Group = WORLD,
    *,
    grad_source: Placements | None = None,
    grad_target: Placements = "restore",
) -> Tensor:
    """This rank's share, placed as `target`, of the tensor whose shares are placed as `source`.

    The result's gradient arrives placed as `grad_source`, by default as the result. It is passed on as `grad_target`:
    "restore" for the input's placement, "identity" for the one that it came in, or placements. The gradient of a
    partial tensor is by default broadcast."""
    groups = mesh.groups if isinstance(mesh, Mesh) else (mesh,)
    rank = inp.ndim if isinstance(inp, Tensor) else np.ndim(inp)

    def layout(name: str, given: Placements) -> _Layout:
        return _layout_of(name, given, len(groups), rank)

    forward = layout("source", source), layout("target", target)
    restored, arriving = (tuple(BROADCAST if p == PARTIAL else p for p in each) for each in forward)
    if grad_source is not None:
        arriving = layout("grad_source", grad_source)
    if grad_target != "restore":
        restored = arriving if grad_target == "identity" else layout("grad_target", grad_target)
    return _parallel_cast(inp, forward, (arriving, restored), groups)
