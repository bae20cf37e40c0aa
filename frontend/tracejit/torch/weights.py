"""Copies of a model's weights, which the compiler may pack and fold, and how a change to an original is noticed."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import torch

from tracejit import _core
from tracejit.torch import tensors

_COMPARED_WHOLE = 4096  # Bytes, which take about as long to compare as a call of Python does.
_SAMPLES = 16
_OWN_USES = 3  # Of a storage: by the weight, by its Python object, and by the sample.


class Weight:
    """The version counter misses a write through `.data` or a NumPy view, so two more things are watched. The storage
    is marked as copy-on-write, a mark that PyTorch clears before any write; but it cannot mark memory that it borrows,
    such as a mapped checkpoint. And a sample of the contents is compared."""

    def __init__(self, original: torch.Tensor) -> None:
        self.value = tensors.copy_of(original)
        self._watch(original)

    def _watch(self, original: torch.Tensor) -> None:
        data = original.detach()
        bits = np.from_dlpack(data.view(getattr(torch, f"int{8 * data.element_size()}")))
        bits = bits.transpose(tensors.memory_order(data))
        if bits.flags.c_contiguous:
            bits = bits.reshape(-1)
        if bits.nbytes > _COMPARED_WHOLE:
            # An odd step does not stay in one column of a matrix whose width is a power of two.
            bits = bits[tuple(slice(None, None, size // _SAMPLES | 1) for size in bits.shape)]
        self._sample = bits.tobytes
        with contextlib.suppress(RuntimeError):
            torch._lazy_clone(data)
        self._has_version = not original.is_inference()
        self._stamp = self._stamp_of(original)
        self._contents = self._sample()
        # Once NumPy has had a storage, it cannot be resized. A write through a view that still lives clears no mark.
        storage = original.untyped_storage()
        del data
        self._is_viewed = (
            self._stamp[-1] and not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) > _OWN_USES
        )

    def _stamp_of(self, original: torch.Tensor) -> tuple[int, int, bool]:
        return self._has_version and original._version, original.const_data_ptr(), torch._C._is_cow_tensor(original)

    def refresh(self, original: torch.Tensor) -> bool:
        """Copies the original again if it may have changed, and tells whether it had, or can at any time."""
        if not self._is_viewed and self._stamp == self._stamp_of(original) and self._contents == self._sample():
            return False
        fresh = tensors.copy_of(original)
        # To hand out a pointer counts as a write, and often is none.
        has_changed = fresh.numpy().tobytes() != self.value.numpy().tobytes()
        if has_changed:
            _core.reset(self.value, fresh)
        self._watch(original)
        return has_changed or self._is_viewed


class WeightSet:
    """The weights of one model. `on_death` is called when one of the originals is gone."""

    def __init__(self, originals: Sequence[torch.Tensor], on_death: Callable[[object], object]) -> None:
        self._references = [weakref.ref(original, on_death) for original in originals]
        self._weights = [Weight(original) for original in originals]
        self.values = [weight.value for weight in self._weights]

    def refresh(self, originals: Sequence[torch.Tensor]) -> list[int]:
        """The places of those that have changed."""
        return [place for place, changed in enumerate(map(Weight.refresh, self._weights, originals)) if changed]
