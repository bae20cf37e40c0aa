"""Random draws. A `seed` attribute arrives as a generator of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracejit import _core, random
from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.onnx.table import op
from tracejit.onnx.values import Value, tensor

_FLOAT32 = np.dtype(np.float32)


@op("RandomUniform")
def uniform(*, shape: Any, dtype: Any = _FLOAT32, high: float = 1.0, low: float = 0.0, seed: Any = random) -> Tensor:
    return _core.cast(seed.uniform(low, high, shape).reshape(shape), dtype)


@op("RandomNormal")
def normal(*, shape: Any, dtype: Any = _FLOAT32, mean: float = 0.0, scale: float = 1.0, seed: Any = random) -> Tensor:
    return _core.cast(seed.normal(mean, scale, shape).reshape(shape), dtype)


@op("RandomUniformLike", tensors=0)
def uniform_like(x: Value, *, dtype: Any = None, high: float = 1.0, low: float = 0.0, seed: Any = random) -> Tensor:
    return uniform(shape=x.shape, dtype=dtype or x.dtype, high=high, low=low, seed=seed)


@op("RandomNormalLike", tensors=0)
def normal_like(x: Value, *, dtype: Any = None, mean: float = 0.0, scale: float = 1.0, seed: Any = random) -> Tensor:
    return normal(shape=x.shape, dtype=dtype or x.dtype, mean=mean, scale=scale, seed=seed)


@op("Bernoulli")
def bernoulli(chances: Tensor, *, dtype: Any = None, seed: Any = random) -> Tensor:
    return _core.cast(uniform(shape=chances.shape, seed=seed) < chances, dtype or chances.dtype)


@op("Multinomial")
def multinomial(logits: Tensor, *, dtype: Any = np.int32, sample_size: int = 1, seed: Any = random) -> Tensor:
    return _core.cast(seed.multinomial(F.softmax(logits, 1), sample_size, replacement=True), dtype)


@op("Dropout", since=10, tensors=1)
def dropout(x: Tensor, ratio: Value = None, training_mode: Value = None, *, seed: Any = random) -> list[Tensor]:
    if training_mode is None or (type(training_mode) is np.ndarray and not training_mode.item()):
        return [x, F.ones(x.shape, dtype=np.bool_)]
    chance = F.where(tensor(training_mode), 0.5 if ratio is None else tensor(ratio), 0)
    is_kept = uniform(shape=x.shape, seed=seed) >= chance
    return [F.where(is_kept, x / _core.cast(1 - chance, x.dtype), 0), is_kept]


@op("Dropout")
def dropout_7(x: Tensor, *, ratio: float = 0.5) -> list[Tensor]:
    return [x, F.ones_like(x)]
