"""A tracing JIT compiler for NumPy and tensor code."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core, autodiff, device, functional, jit, random
from tracejit._core import CheckError, ShapeError, TraceError, get_num_threads, set_num_threads
from tracejit._core import kernels_compiled as compiled_kernel_count
from tracejit._custom import custom_op
from tracejit._dlpack import from_dlpack
from tracejit._numpy.standin import ScalarStandIn, StandIn
from tracejit._sizes import Shape, SymFloat, SymInt
from tracejit._tensor import Parameter, Tensor
from tracejit.autodiff import grad, value_and_grad
from tracejit.device import get_default_device, get_device_count, is_cuda_available, set_default_device
from tracejit.jit import Dim, exclude_from_trace, trace
from tracejit.serialization import load, save
from tracejit.tensor import tensor  # This hides the submodule, which imports still find.

if TYPE_CHECKING:
    from tracejit import amp, core, cuda, distributed, models, module, optimizer, quantization, traced_module, utils
    from tracejit import logger as logger
    from tracejit import onnx as onnx  # These need extras, so `import *` leaves them out.
    from tracejit import summary as summary
    from tracejit import torch as torch
    from tracejit.logger import enable_debug_log, get_logger, set_log_file, set_log_level

__version__ = "0.1.0"
__all__ = [
    "CheckError",
    "Dim",
    "Parameter",
    "ShapeError",
    "Tensor",
    "TraceError",
    "amp",
    "autodiff",
    "compiled_kernel_count",
    "core",
    "cuda",
    "custom_op",
    "device",
    "distributed",
    "enable_debug_log",
    "exclude_from_trace",
    "from_dlpack",
    "functional",
    "get_default_device",
    "get_device_count",
    "get_logger",
    "get_num_threads",
    "grad",
    "is_cuda_available",
    "jit",
    "load",
    "models",
    "module",
    "optimizer",
    "quantization",
    "random",
    "save",
    "set_default_device",
    "set_log_file",
    "set_log_level",
    "set_num_threads",
    "tensor",
    "trace",
    "traced_module",
    "utils",
    "value_and_grad",
]

_LAZY_PACKAGES = (
    "amp core cuda distributed logger models module onnx optimizer quantization summary torch traced_module utils"
).split()
_LOGGER_FUNCTIONS = ("enable_debug_log", "get_logger", "set_log_file", "set_log_level")


def _import_lazily(name: str) -> Any:
    """What few programs need is imported on first use."""
    if name in _LAZY_PACKAGES:
        return importlib.import_module(f"tracejit.{name}")
    if name in _LOGGER_FUNCTIONS:
        return globals().setdefault(name, getattr(importlib.import_module("tracejit.logger"), name))
    raise AttributeError(f"module 'tracejit' has no attribute {name!r}")


if not TYPE_CHECKING:  # Or a type checker would take any name for one of the package.
    __getattr__ = _import_lazily

_core.register_package(
    Tensor,
    StandIn,
    ScalarStandIn,
    SymInt,
    SymFloat,
    Shape,
    [os.path.dirname(file) + os.sep for file in (__file__, np.__file__)],
)
