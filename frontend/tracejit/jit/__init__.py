"""Tracing, and graph files."""

from tracejit._core import TraceError
from tracejit.jit.files import Graph, load
from tracejit.jit.options import Dim
from tracejit.jit.tracing import Stats, exclude_from_trace, trace

__all__ = ["Dim", "Graph", "Stats", "TraceError", "exclude_from_trace", "load", "trace"]
