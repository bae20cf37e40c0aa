"""What all tests share: a cache of their own, the built package for their subprocesses, and Hypothesis profiles."""

import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

_cache = tempfile.TemporaryDirectory(prefix="tracejit-test-")
os.environ["TRACEJIT_CACHE_DIR"] = _cache.name
os.environ["TRACEJIT_RACE_NUMPY"] = "0"  # What a test sees must not depend on how busy the machine is.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1] / "build/python")

_patient = settings(deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _patient, max_examples=40, derandomize=True)
settings.register_profile("soak", _patient, max_examples=5000, print_blob=True)
settings.load_profile("quick")
