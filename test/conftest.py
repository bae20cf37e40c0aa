"""Keeps the tests out of the user's cache of compiled code, and lets their subprocesses import the built package."""

import os
import tempfile
from pathlib import Path

_cache = tempfile.TemporaryDirectory(prefix="tracejit-test-")
os.environ["TRACEJIT_CACHE_DIR"] = _cache.name
os.environ["TRACEJIT_RACE_NUMPY"] = "0"  # What a test sees must not depend on how busy the machine is.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1] / "build/python")
