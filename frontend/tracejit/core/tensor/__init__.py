"""Helpers for Tensors, their dtypes and dumped graphs."""

from tracejit._lazy import submodule_getter

__getattr__ = submodule_getter(__name__)
