"""The arrays of PyTorch, CuPy and JAX. Only `./dev gpu` runs these, as the libraries need a real driver."""

import cupy
import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tracejit as tj

X = np.arange(1 << 16, dtype=np.float32).reshape(256, 256)

LIBRARIES = {
    "torch": (lambda x: torch.from_numpy(x).cuda(), torch.from_dlpack, torch.Tensor.data_ptr),
    "cupy": (cupy.asarray, cupy.from_dlpack, lambda array: array.data.ptr),
    "jax": (jax.numpy.asarray, jax.numpy.from_dlpack, lambda array: array.unsafe_buffer_pointer()),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_memory_is_shared_both_ways(name):
    upload, from_dlpack, address_of = LIBRARIES[name]
    theirs = upload(X)
    assert address_of(from_dlpack(tj.from_dlpack(theirs))) == address_of(theirs)
    traced = tj.trace(lambda x: tj.functional.relu(x) * 2)
    for _ in range(3):
        assert_array_equal(from_dlpack(traced(theirs)).tolist(), X * 2)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bfloat16_passes_both_ways(device):
    theirs = torch.from_numpy(X).to(device, torch.bfloat16)
    assert torch.equal(torch.from_dlpack(tj.functional.mul(theirs, 3)), theirs * 3)


def test_a_call_waits_for_the_producers_stream_and_the_consumer_for_the_call():
    traced = tj.trace(lambda x: tj.functional.relu(x) + 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(4):
            theirs = torch.zeros(1 << 24, device="cuda")
            torch.cuda._sleep(20_000_000)
            theirs += value
            assert (torch.from_dlpack(traced(theirs)) == value + 1).all()
