"""`dynamic_axes`, and a file's profiles."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tracejit import _core

_LARGEST_SIZE = (1 << 63) - 1
_LEAST_TUNED_SIZE = 16  # A first call is often a small one, so it says little about the sizes to come.


@dataclass(frozen=True)
class Dim:
    """A named axis whose size may change. Code is tuned for the size `opt`, and takes any from `min` to `max`."""

    name: str
    min: int = 0
    opt: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        bounds = [0, *(size for size in (self.min, self.opt, self.max) if size is not None)]
        if not self.name or bounds != sorted(bounds):
            raise ValueError(f"a Dim needs a name and 0 <= min <= opt <= max: {self}")


Profile: TypeAlias = Mapping[str, tuple[int, int, int] | Dim]
"""The least, tuned and greatest size of some dynamic axes."""
_Range: TypeAlias = tuple[str, int, int, int]


def dim_of(name: str, least: int, tuned: int, greatest: int) -> Dim:
    return Dim(name, least, min(max(tuned, least), greatest), None if greatest == _LARGEST_SIZE else greatest)


def _range_within(traced: Dim, given: tuple[int, int, int] | Dim) -> _Range:
    if not isinstance(given, Dim) and not (isinstance(given, Sequence) and len(given) == 3):
        raise TypeError(f"a profile gives {traced.name!r} a Dim or (min, opt, max), not {given!r}")
    dim = given if isinstance(given, Dim) else Dim(traced.name, *map(operator.index, given))
    limit = _LARGEST_SIZE if traced.max is None else traced.max
    greatest = limit if dim.max is None else dim.max
    if not traced.min <= dim.min <= (dim.opt or dim.min) <= greatest <= limit:
        raise ValueError(f"a profile must lie within what was traced, {traced}, and {dim} does not")
    return traced.name, dim.min, min(max(dim.opt or traced.opt or 0, dim.min), greatest), greatest


def ranges_of(profiles: Sequence[Profile] | None, axes: Sequence[_Range]) -> list[list[_Range]]:
    """What each profile changes of the traced ranges."""
    if profiles is None:
        return [[]]
    if not (isinstance(profiles, Sequence) and profiles and all(isinstance(each, Mapping) for each in profiles)):
        raise TypeError(f'profiles must look like [{{"batch": (1, 8, 64)}}], not {profiles!r}')
    traced = {axis[0]: dim_of(*axis) for axis in axes}
    if unknown := {name for profile in profiles for name in profile} - traced.keys():
        raise ValueError(f"a profile names {min(unknown)!r}, but the graph's dynamic axes are {list(traced)}")
    return [[_range_within(traced[name], given) for name, given in profile.items()] for profile in profiles]


def _names_axes(dims: object) -> bool:
    return isinstance(dims, Mapping) and all(isinstance(a, int) and isinstance(d, str | Dim) for a, d in dims.items())


class DynamicAxes:
    """Finds the axes that the user named among a call's arguments."""

    def __init__(self, function: Callable[..., Any], axes: Mapping[str, Mapping[int, str | Dim]]) -> None:
        if not isinstance(axes, Mapping) or not all(map(_names_axes, axes.values())):
            raise TypeError(f'dynamic_axes must look like {{"x": {{0: "batch"}}}}, not {axes!r}')
        # A module takes any arguments, and hands them to its `forward`.
        self._signature = inspect.signature(getattr(function, "forward", function))
        self._axes = [(name, axis, dim) for name, dims in axes.items() for axis, dim in dims.items()]
        self._dims: dict[str, Dim] = {}
        self._tuned_sizes: dict[str, int] = {}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self._signature.parameters.values())
        for name, _, dim in self._axes:
            if name not in self._signature.parameters and not takes_any:
                raise ValueError(f"dynamic_axes names {name!r}, but the parameters are {self._signature}")
            if isinstance(dim, Dim) and self._dims.setdefault(dim.name, dim) != dim:
                raise ValueError(f"dynamic_axes describes {dim.name!r} in two ways")

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[Any, int, str, int, int, int]]:
        """For each: the array, the axis, the name, and the least, tuned and greatest size."""
        bound = {**self._signature.bind(*args, **kwargs).arguments, **kwargs}
        found = []
        for name, given_axis, given in self._axes:
            array = bound.get(name)
            if name not in bound and name not in self._signature.parameters:
                raise ValueError(f"dynamic_axes names {name!r}, but the call has no argument of that name")
            if array is None:
                continue
            if not isinstance(array, np.ndarray | _core.TensorBase):
                raise TypeError(f"dynamic_axes names {name!r}, which is a {type(array).__name__} and not an array")
            if not -array.ndim <= given_axis < array.ndim:
                raise ValueError(f"dynamic_axes names axis {given_axis} of {name!r}, which has {array.ndim} axes")
            axis = given_axis % array.ndim
            dim = given if isinstance(given, Dim) else self._dims.get(given, Dim(given))
            greatest = _LARGEST_SIZE if dim.max is None else dim.max
            first_guess = dim.opt or min(max(array.shape[axis], _LEAST_TUNED_SIZE), greatest)
            found.append(
                (array, axis, dim.name, dim.min, self._tuned_sizes.setdefault(dim.name, first_guess), greatest)
            )
        return found
