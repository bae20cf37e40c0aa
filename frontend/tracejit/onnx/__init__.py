"""Imports ONNX models. docs/importing.md is the manual."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("importing ONNX models needs `pip install 'tracejit[onnx]'`", name="onnx") from error

from tracejit._lazy import submodule_getter
from tracejit.onnx.errors import ModelError, UnsupportedError
from tracejit.onnx.model import Model, load
from tracejit.onnx.refitting import refit

__all__ = ["Model", "ModelError", "UnsupportedError", "load", "refit"]
__getattr__ = submodule_getter(__name__)
