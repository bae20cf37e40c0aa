"""DLPack on a GPU: the same memory, in the order of the streams."""

import ctypes
import gc

import gpu
import numpy as np
import pytest
from capsules import NAME, Deleter, Versioned, new_capsule, open_capsule
from numpy.testing import assert_array_equal

import tracejit as tj

COUNT = 64


class Foreign:
    """Every `step`th of some float32 threes, which are written only in the stream that the consumer names."""

    def __init__(self, step=1, offset=0, code=2, flags=0):
        with gpu.context():
            gpu.call("cuMemAlloc", ctypes.byref(address := ctypes.c_uint64()), ctypes.c_size_t(4 * COUNT))
        self.address, self.deleted, self.is_written = address.value, 0, False
        self._sizes = (ctypes.c_int64 * 1)((COUNT - offset) // step), (ctypes.c_int64 * 1)(step)
        self._deleter = Deleter(lambda _: setattr(self, "deleted", self.deleted + 1))
        self._managed = Versioned(1, 0, None, self._deleter, flags, self.address, 2, 0, 1, code, 32, 1, *self._sizes)
        self._managed.offset = 4 * offset
        KEPT.append(self)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        if not self.is_written:
            gpu.fill(self.address, 3, COUNT, stream)
        self.is_written = True
        return new_capsule(ctypes.addressof(self._managed), NAME, None)


KEPT = []  # A capsule points into its Foreign.


@pytest.mark.parametrize(("step", "offset"), [(1, 0), (1, 1), (3, 1)])
@pytest.mark.parametrize("has_stream", [False, True])
def test_an_import_is_the_same_memory(step, offset, has_stream):
    foreign, stream = Foreign(step, offset), gpu.new_stream() if has_stream else 0
    with tj.cuda.stream(stream):
        tensor = tj.from_dlpack(foreign)
        tensor += 1
    expected = np.full(COUNT, 3.0)
    expected[offset::step] += 1
    assert_array_equal(gpu.read(foreign.address, COUNT, 0), expected)
    assert foreign.deleted == 0
    del tensor
    gc.collect()
    assert foreign.deleted == 1


def test_a_foreign_array_is_an_operand():
    traced = tj.trace(lambda x: tj.functional.sum(x))
    for function in tj.functional.sum, traced, traced, traced:
        total = function(Foreign())
        assert (total.device, total.item()) == ("gpu0", 3 * COUNT)


def test_read_only_memory_is_left_alone():
    tensor = tj.from_dlpack(foreign := Foreign(flags=1))
    tensor += 1
    assert_array_equal([tensor.numpy(), gpu.read(foreign.address, COUNT, 0)], [[4] * COUNT, [3] * COUNT])


def test_an_unknown_dtype_is_refused():
    with pytest.raises(TypeError, match="no dtype with the DLPack code 9"):
        tj.from_dlpack(Foreign(code=9))


def test_an_export_is_ready_in_the_consumers_stream():
    tensor, stream = tj.functional.arange(COUNT, device="gpu0").reshape(4, -1) * 2, gpu.new_stream()
    assert tensor.__dlpack_device__() == (2, 0)
    capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
    shared = open_capsule(capsule, NAME).contents
    assert (shared.device_type, shared.code, shared.bits, shared.shape[:2], shared.strides[:2]) == (
        *(2, 2, 32),
        *([4, 16], [16, 1]),
    )
    assert_array_equal(gpu.read(shared.data + shared.offset, COUNT, stream), 2 * np.arange(COUNT))
    gpu.fill(shared.data + shared.offset, 7, COUNT, 0)
    assert tensor.min().item() == 7


def test_numpy_gets_a_copy_only_if_it_asks():
    tensor = tj.functional.ones(3, device="gpu0")
    assert_array_equal(np.from_dlpack(tensor, device="cpu"), np.ones(3))
    with pytest.raises(BufferError, match="is on gpu0"):
        np.from_dlpack(tensor, device="cpu", copy=False)
