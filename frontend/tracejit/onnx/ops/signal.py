"""Fourier transforms and mel filters. The last axis of a signal holds its real part, or both parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import at, shape_error
from tracejit._tensor import Tensor
from tracejit.onnx.table import op
from tracejit.onnx.values import INT64, Value, number, size, tensor


def _as_complex(x: Tensor) -> Tensor:
    """In float64, so that a sum which cancels comes out as 0 in the signal's own precision."""
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise shape_error("DFT", f"the last axis of a signal must have size 1 or 2, but its shape is {x.shape}")
    wide = _core.cast(x, np.float64)
    return wide[..., 0] if x.shape[-1] == 1 else F.complex(wide[..., 0], wide[..., 1])


def _as_parts(spectrum: Tensor, dtype: Any) -> Tensor:
    return _core.cast(F.stack([spectrum.real, spectrum.imag], -1), dtype)


@op("DFT", since=20, tensors=1)
def dft(x: Tensor, length: Value = None, axis: Value = None, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    signal, axis = _as_complex(x), _core.normalize_axis(-2 if axis is None else number(axis), x.ndim)
    own = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    count = own if length is None else size(length)
    half = at(axis, slice(count // 2 + 1))
    if not inverse:
        spectrum = F.fft(signal, count, axis)
        return _as_parts(spectrum[half] if onesided else spectrum, x.dtype)
    if not onesided:
        return _as_parts(F.ifft(signal, count, axis), x.dtype)
    # The mirror image of a frequency adds as much to the real part as it does itself.
    signal = signal[half]
    places = _core.iota(signal.shape[axis], INT64).reshape(signal.shape[axis], *[1] * (signal.ndim - axis - 1))
    doubled = F.where((places == 0) | (2 * places == count), signal, 2 * signal)
    return _core.cast(F.ifft(doubled, count, axis).real[..., None], x.dtype)


@op("DFT", tensors=1)
def dft_17(x: Tensor, length: Value = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@op("STFT", tensors=1)
def stft(x: Tensor, step: Value, window: Value = None, length: Value = None, *, onesided: int = 1) -> Tensor:
    signal = _as_complex(x[..., None] if x.ndim == 2 else x)
    count = window.shape[0] if window is not None else signal.shape[1] if length is None else size(length)
    hop = size(step)
    starts = _core.iota((signal.shape[1] - count) // hop + 1, INT64) * hop
    frames = signal[:, starts[:, None] + _core.iota(count, INT64)]
    spectrum = F.fft(frames if window is None else frames * _core.cast(tensor(window), np.float64))
    return _as_parts(spectrum[..., : count // 2 + 1] if onesided else spectrum, x.dtype)


@op("MelWeightMatrix", tensors=0)
def mel_weight_matrix(
    bins: Value, length: Value, rate: Value, lowest: Value, highest: Value, *, output_datatype: Any = np.float32
) -> Tensor:
    count, points = size(bins), size(length)
    low, high = (F.log1p(_core.cast(tensor(edge), np.float64).reshape(()) / 700) for edge in (lowest, highest))
    hertz = 700 * F.expm1(low + _core.iota(count + 2, np.float64) * (high - low) / (count + 2))
    edges = F.floor(hertz * (points + 1) / _core.cast(tensor(rate), np.float64).reshape(()))
    left, centre, right = (edges[_core.iota(count, INT64) + shift] for shift in range(3))
    places = _core.iota(points // 2 + 1, np.float64)[:, None]
    slopes = F.where(places < centre, (places - left) / (centre - left), (right - places) / (right - centre))
    return _core.cast(F.where(places == centre, 1, F.clip(slopes, 0, math.inf)), output_datatype)
