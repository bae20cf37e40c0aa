"""The form in which guards are handed to the C++ checker."""

import enum


class Kind(enum.IntEnum):
    """Mirrors `Kind` in frontend/guards/Checker.h, which says what each one checks."""

    LOOKUP = 0
    SCAN = 1
    SIZE = 2
    CONTENTS = 3
    TYPE = 4
    CLASS = 5
    LIST = 6
    ITERATE = 7
    FUNCTION = 8
    CELL = 9
    SLOT = 10
    TENSOR = 11
    ARRAY = 12
    LAYOUT = 13


Entry = tuple[object] | tuple[object, object]
"""A key, and its value if it has one."""

Row = tuple[Kind, str, object, tuple[Entry, ...]]
"""A guard: its kind, the path by which the body reaches its owner, the owner, and the entries."""


class UnguardableError(Exception):
    """The body must run. The message completes "the body runs because ..."."""
