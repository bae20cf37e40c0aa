"""The CUDA driver as another library in the process would use it: the stand-in, or with TJ_TEST_GPU=real NVIDIA's."""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

IS_REAL = os.environ.get("TJ_TEST_GPU") == "real"
IS_TARGET = os.environ.get("TRACEJIT_TARGET") == "cuda"
"""Whether test_targets.py runs a suite on the GPU."""
STAND_INS = Path(__file__).parents[2] / "build/test/cuda/lib"


@functools.cache
def library(name):
    """Once a stand-in is loaded, it is what anyone in the process gets who asks for that name."""
    return ctypes.CDLL(name if IS_REAL else str(STAND_INS / name))


def load_stand_ins():
    if not IS_REAL:
        paths = str(STAND_INS), os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))  # For subprocesses.
        library("libcuda.so.1")
        library("libcublasLt.so.13")
        library("libcudnn.so.9")


def call(name, *arguments):
    address = c_void_p()
    library("libcuda.so.1").cuGetProcAddress_v2(name.encode(), byref(address), 12000, c_uint64(1), None)
    if code := ctypes.CFUNCTYPE(ctypes.c_int)(address.value)(*arguments):
        raise RuntimeError(f"{name} failed with {code}")


@contextlib.contextmanager
def context():
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(primary := c_void_p()), 0)
    call("cuCtxPushCurrent", primary)
    try:
        yield
    finally:
        call("cuCtxPopCurrent", byref(primary))


def new_stream():
    """One that does not wait for the default stream."""
    with context():
        call("cuStreamCreate", byref(stream := c_void_p()), 1)
    return stream.value


def fill(address, value, count, stream):
    """Starts to write a float32 `count` times."""
    with context():
        bits = int(np.float32(value).view(np.uint32))
        call("cuMemsetD32Async", c_uint64(address), ctypes.c_uint(bits), c_size_t(count), c_void_p(stream))


def read(address, count, stream):
    values = np.empty(count, np.float32)
    with context():
        call(
            "cuMemcpyDtoHAsync", c_void_p(values.ctypes.data), c_uint64(address), c_size_t(4 * count), c_void_p(stream)
        )
        call("cuStreamSynchronize", c_void_p(stream))
    return values


def total(name):
    """A count of the stand-ins: "cublasLtMatmul", "cudnn", a function of the driver, or one in Inspection.h."""
    if name == "cublasLtMatmul":
        return library("libcublasLt.so.13").tj_test_cublaslt_products()
    if name == "cudnn":
        return library("libcudnn.so.9").tj_test_cudnn_operations()
    driver = library("libcuda.so.1")
    count = driver.tj_test_driver_calls if name.startswith("cu") else driver.tj_test_driver_count
    count.restype = c_uint64
    return count(name.encode())


def counts(function, *names):
    """What a call adds to these totals."""
    import tracejit as tj

    tj.cuda.synchronize()
    before = [total(name) for name in names]
    function()
    tj.cuda.synchronize()
    return [total(name) - old for name, old in zip(names, before, strict=True)]
