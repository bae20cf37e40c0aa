"""Tracing, and graph files."""

from tracejit._core import TraceError
from tracejit.jit.files import Graph, load
from tracejit.jit.hints import DTRConfig, GraphOptimizationConfig, SublinearMemoryConfig
from tracejit.jit.options import Dim
from tracejit.jit.tracing import Stats, exclude_from_trace, partial_trace, trace

__all__ = [
    "DTRConfig",
    "Dim",
    "Graph",
    "GraphOptimizationConfig",
    "Stats",
    "SublinearMemoryConfig",
    "TraceError",
    "exclude_from_trace",
    "load",
    "partial_trace",
    "trace",
    "xla_trace",
]

xla_trace = partial_trace
