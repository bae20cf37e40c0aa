"""Operator objects."""

from tracejit._lazy import submodule_getter

__getattr__ = submodule_getter(__name__)
