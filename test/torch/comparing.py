"""Compares a model under tracejit with the same model in PyTorch."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import tracejit as tj

# They move no data: views, and reading a number.
_FREE = """_local_scalar_dense alias as_strided detach expand item permute reshape select slice squeeze transpose
unsqueeze view"""


def compiled(function, **options):
    """The compiled function, and its back end."""
    backend = tj.torch.Backend()
    return torch.compile(function, backend=backend, **options), backend


def ops_in_torch(call):
    """The ops that PyTorch's profiler sees compute something, in a graph or between two."""
    with torch.autograd.profiler.profile() as profile:
        call()
    names = {event.name.removeprefix("aten::") for event in profile.function_events if event.name.startswith("aten::")}
    return sorted(names - set(_FREE.split()))


def largest_error(actual, expected):
    """Of any result, relative to that result's largest magnitude."""
    actual, expected = (
        [np.asarray(leaf) for leaf in tree_leaves(each) if leaf is not None] for each in (actual, expected)
    )
    assert [(each.shape, each.dtype) for each in actual] == [(each.shape, each.dtype) for each in expected]
    return np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(actual, expected, strict=True)])


def from_file(model, inputs, path, **options):
    """The model as a loaded graph file, which takes the same keywords."""
    tj.torch.export(model, kwargs=inputs, **options).dump(path)
    graph = tj.load(path)

    def run(**inputs):
        results = graph(**inputs)
        return list(results) if isinstance(results, tuple) else results

    return run
