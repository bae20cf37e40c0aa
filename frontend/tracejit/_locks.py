"""Locks that a child of `fork` can use."""

from __future__ import annotations

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """A `fork` waits until no other thread holds it. It is never freed, so make one for a module."""
    lock = threading.RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
