"""These tests run in a process of their own: PyTorch needs NVIDIA's libraries, and not the stand-ins for them."""

import importlib.util
import os
import tempfile
from pathlib import Path

import pytest
import torch

_cache = tempfile.TemporaryDirectory(prefix="tracejit-test-")
os.environ["TRACEJIT_CACHE_DIR"] = _cache.name
os.environ["PYTHONPATH"] = str(Path(importlib.util.find_spec("tracejit").origin).parents[1])


@pytest.fixture(autouse=True)
def _fresh_inference():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    torch.backends.cudnn.allow_tf32 = False
    return request.param
