"""A tracing JIT compiler for NumPy and tensor code."""

import os

import numpy as np

from tracejit import _core, functional, jit
from tracejit._core import ShapeError, TraceError, get_num_threads, set_num_threads
from tracejit._core import kernels_compiled as compiled_kernel_count
from tracejit._numpy.standin import StandIn
from tracejit._sizes import Shape, SymFloat, SymInt
from tracejit._tensor import Parameter, Tensor, from_dlpack
from tracejit.jit import Dim, exclude_from_trace, load, trace

__version__ = "0.1.0"
__all__ = [
    "Dim",
    "Parameter",
    "ShapeError",
    "Tensor",
    "TraceError",
    "compiled_kernel_count",
    "exclude_from_trace",
    "from_dlpack",
    "functional",
    "get_num_threads",
    "jit",
    "load",
    "set_num_threads",
    "tensor",
    "trace",
]

tensor = Tensor

_core.register_package(
    Tensor, StandIn, SymInt, SymFloat, Shape, [os.path.dirname(file) + os.sep for file in (__file__, np.__file__)]
)
