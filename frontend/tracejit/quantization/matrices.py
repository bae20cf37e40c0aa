"""The ops between a weight `(K, N)` and its integers, with a scale for each column and group of rows."""

from __future__ import annotations

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import composite, detached, with_rule
from tracejit._tensor import Tensor
from tracejit.quantization import grids

WIDTHS = (8, 7, 4)
"""The bits that a weight may have."""


@composite
def round_matrix(weight: Tensor, bits: int, groups: int) -> tuple[Tensor, Tensor]:
    depth, width = weight.shape
    blocks = _core.cast(detached(weight), np.float32).reshape(groups, depth // groups, width)
    low, high = F.min(blocks, 1), F.max(blocks, 1)
    if bits > 4:
        scales = F.maximum(high, -low) / ((1 << bits - 1) - 1)
    else:
        # Of 16 levels none can be spared: the sign of the scale gives -8 to the value that is farthest from zero.
        scales = F.where(high > -low, F.maximum(high / 8, -low / 7) * -1, F.maximum(-low / 8, high / 7))
    scales = grids.usable(scales)
    return grids.rounded(blocks / scales[:, None], None, np.int8).reshape(depth, width), scales


@composite
def restore_matrix(values: Tensor, scales: Tensor, bits: int) -> Tensor:
    # The clip changes nothing: it tells the compiler that two values fit a byte, or two products 16 bits.
    values = values if bits == 8 else F.clip(values, -(1 << bits - 1), (1 << bits - 1) - 1)
    if scales.shape[0] == 1:
        return grids.restored(values, scales)
    return grids.restored_in_blocks(values, scales, 0, values.shape[0] // scales.shape[0])


def rounded_weight(matrix: Tensor, bits: int, group_size: int | None) -> Tensor:
    """There and back, with a gradient that passes straight through. Only for use in a trace."""
    groups = matrix.shape[0] // group_size if group_size else 1
    return with_rule(restore_matrix(*round_matrix(matrix, bits, groups), bits), [matrix], lambda grad, *_: grad)
