"""The ops that PyTorch itself rewrites into simpler ones, before the lowerings see them."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tracejit.torch.lowerings.table import LOWERINGS

# Beyond those that lead to PyTorch's core set of ops.
_MORE = """
    _batch_norm_no_update _batch_norm_with_update_functional _native_batch_norm_legit
    _native_batch_norm_legit_functional _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    addmv grid_sampler_2d narrow_copy native_batch_norm permute_copy unbind_copy upsample_bicubic2d
    upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d view_copy
"""
# Their decompositions draw other numbers from the same seed.
_RANDOM = "bernoulli rrelu_with_noise"


@functools.cache
def decompositions() -> dict[Any, Any]:
    more, random = ([getattr(torch.ops.aten, name) for name in names.split()] for names in (_MORE, _RANDOM))
    table = dict(core_aten_decompositions().items()) | get_decompositions(more)
    return {op: rule for op, rule in table.items() if op not in LOWERINGS and op.overloadpacket not in random}
