"""Tracing, and graph files."""

from tracejit._core import TraceError
from tracejit.jit.dtr_config import DTRConfig
from tracejit.jit.files import Graph, load
from tracejit.jit.graph_opt_config import GraphOptimizationConfig
from tracejit.jit.options import Dim
from tracejit.jit.sublinear_memory_config import SublinearMemoryConfig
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
