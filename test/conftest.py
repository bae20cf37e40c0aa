"""What all tests share: a cache of their own, the package for their subprocesses, a GPU, and Hypothesis profiles."""

import importlib.util
import os
import tempfile
from pathlib import Path

import gpu
import ptxas
import pytest
from hypothesis import HealthCheck, settings

_cache = tempfile.TemporaryDirectory(prefix="tracejit-test-")
os.environ["TRACEJIT_CACHE_DIR"] = _cache.name
os.environ["TRACEJIT_RACE_NUMPY"] = "0"  # What a test sees must not depend on how busy the machine is.
os.environ["PYTHONPATH"] = str(Path(importlib.util.find_spec("tracejit").origin).parents[1])

_patient = settings(deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _patient, max_examples=40, derandomize=True)
settings.register_profile("soak", _patient, max_examples=5000, print_blob=True)
settings.load_profile("quick")

gpu.load_stand_ins()
if gpu.IS_TARGET:
    _cuda = importlib.import_module("tracejit.cuda")
    _cuda.set_tactic_sources("generated")  # The library has tests of its own, and would hide the kernels from these.
    _cuda.set_auxiliary_streams(2)
# torch/conftest.py says why that folder runs apart. `./dev stress` runs the long tests.
collect_ignore = ["torch", "stress"] if gpu.IS_REAL else ["torch", "stress", "cuda/hardware"]


@pytest.fixture(scope="session", autouse=True)
def _assemble_every_kernel(tmp_path_factory):
    """NVIDIA's assembler must take all that the stand-in was given."""
    folder = tmp_path_factory.mktemp("modules")
    os.environ["TJ_TEST_DRIVER_MODULES"] = str(folder)
    yield
    if modules := [path.read_text() for path in folder.iterdir()]:
        ptxas.assemble(modules, folder, "--opt-level=0")
