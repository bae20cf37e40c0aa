"""Small models, and quantization in plain NumPy to check them by."""

import os
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tracejit.functional as F
import tracejit.module as M


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def seeded(module):
    for seed, parameter in enumerate(module.parameters()):
        parameter[...] = normal(*parameter.shape, seed=seed) / 6
    module.eval()
    return module


class Perceptron(M.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = M.Linear(64, 48), M.Linear(48, 20)
        seeded(self)

    def forward(self, x):
        return self.head(F.relu(self.hidden(x)))


class Residual(M.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.inner = M.Conv2d(3, 16, 3, padding=1), M.Conv2d(16, 16, 3, padding=1)
        seeded(self)

    def forward(self, image):
        x = F.relu(self.stem(image))
        return self.inner(x) + x


def on_grid(x, low, high):
    scale = np.float32((high - low) / 255)
    zero = np.rint(-low / scale)
    return (np.clip(np.rint(x.astype(np.float32) * (1 / scale)) + zero, 0, 255) - zero) * scale.astype(np.float64)


def on_row_grids(x):
    return on_grid(x, np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0))


def per_channel(weight):
    """The first axis has the output channels."""
    scale = np.abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True) / np.float32(127)
    return np.rint(weight / scale) * scale.astype(np.float64)


def correlate(image, kernels):
    """3 x 3, with a margin of 1."""
    windows = sliding_window_view(np.pad(image, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))
    return np.einsum("nihwyx,oiyx->nohw", windows, kernels)


def relative_error(actual, expected):
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)


def assert_same_rounding(actual, expected):
    """Quantization errs by about 1e-2. A value that falls on the other side of a tie moves a result far less."""
    assert np.shape(actual) == expected.shape
    assert relative_error(actual, expected) < 3e-4


def products_of(model):
    """The dtypes that each packed product reads, in order."""
    return re.findall(r"plan.contract.* packed.* : (\w+)\[\], (\w+)\[\] ->", model.ir("plan"))


on_cpu = pytest.mark.skipif(os.environ.get("TRACEJIT_TARGET") == "cuda", reason="these are the CPU's kernels")
