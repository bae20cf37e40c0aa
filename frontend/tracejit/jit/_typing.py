"""What lets type checkers follow a function's parameters and result through `trace`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar

from tracejit.jit.dtr_config import DTRConfig
from tracejit.jit.graph_opt_config import GraphOptimizationConfig
from tracejit.jit.options import Dim
from tracejit.jit.sublinear_memory_config import SublinearMemoryConfig

if TYPE_CHECKING:  # Python has such defaults only from 3.13.
    import typing_extensions

    Parameters = typing_extensions.ParamSpec("Parameters", default=...)
    Result = typing_extensions.TypeVar("Result", default=Any)
else:
    Parameters, Result = ParamSpec("Parameters"), TypeVar("Result")
Rest = ParamSpec("Rest")
Other = TypeVar("Other")


class Awaited:
    """Stands for the result in `trace(...)`, which has yet to get its function."""


class Options(TypedDict, total=False):
    symbolic: bool
    capture_as_const: bool
    opt_level: int
    symbolic_shape: bool | None
    dynamic_axes: Mapping[str, Mapping[int, str | Dim]] | None
    without_host: bool | None
    strict_math: bool
    check: bool
    profiling: bool
    record_only: bool
    imperative: bool
    graph_opt_config: GraphOptimizationConfig | None
    sublinear_memory_config: SublinearMemoryConfig | None
    dtr_config: DTRConfig | None
