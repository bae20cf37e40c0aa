"""Submodules that are imported on first use."""

import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType


def submodule_getter(package: str) -> Callable[[str], ModuleType]:
    """A `__getattr__` for the package."""

    def get(name: str) -> ModuleType:
        if not name.isidentifier() or importlib.util.find_spec(f"{package}.{name}") is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return get
