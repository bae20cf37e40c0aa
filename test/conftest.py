"""Keeps the tests out of the user's cache of compiled code, and lets their subprocesses import the built package."""

import os
import tempfile
from pathlib import Path

_cache = tempfile.TemporaryDirectory(prefix="tracejit-test-")
os.environ["TRACEJIT_CACHE_DIR"] = _cache.name
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1] / "build/python")
