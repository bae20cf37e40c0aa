"""Turns a module into an editable list of its calls. This is separate from `jit.trace`, which can take the result."""

from tracejit.traced_module.graph import InternalGraph
from tracejit.traced_module.traced_module import (
    TracedModule,
    disable_default_checker,
    enable_expr_checker,
    register_as_builtin,
    trace_module,
    wrap,
)

__all__ = [
    "InternalGraph",
    "TracedModule",
    "disable_default_checker",
    "enable_expr_checker",
    "register_as_builtin",
    "trace_module",
    "wrap",
]
