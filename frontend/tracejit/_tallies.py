"""Counts of what has been recorded, which forget a loop or a branch that had to be recorded again."""

from __future__ import annotations

import contextvars
from collections import Counter
from collections.abc import Callable
from typing import Any

tally: contextvars.ContextVar[Counter[str] | None] = contextvars.ContextVar("tally", default=None)


def rewinding(first: Callable[..., Any]) -> Callable[..., Any]:
    """For the function with which each attempt begins: it finds the counts as they are now."""
    if (counts := tally.get()) is None:
        return first
    before = counts.copy()

    def call(*arguments: Any) -> Any:
        counts.clear()
        counts.update(before)
        return first(*arguments)

    return call
