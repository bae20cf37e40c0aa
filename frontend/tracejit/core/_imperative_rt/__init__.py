"""MegEngine's path to its extension module."""

from tracejit.device import CompNode

__all__ = ["CompNode"]
