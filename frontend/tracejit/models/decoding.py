"""What a decoder is told of the tokens that it gets."""

from __future__ import annotations

from typing import NamedTuple

from tracejit import functional as F
from tracejit._tensor import Tensor
from tracejit.models.attending import places


class Context(NamedTuple):
    """The new tokens take the last slots of the cache. All beams of a prompt share its slots, and each sees only those
    of its ancestors: so when beams are reordered, only `visible` is."""

    positions: Tensor
    """Of the new tokens: `(batch, new)`."""
    slot_positions: Tensor
    """`(batch, slots)`."""
    visible: Tensor
    """`(batch, new, slots)`."""

    @staticmethod
    def of_prompt(is_real: Tensor) -> Context:
        """Padding takes no position, and sees itself so that its softmax is not NaN."""
        positions = F.maximum(F.cumsum(is_real, 1) - 1, 0)
        slots = places(is_real.shape[1])
        visible = ((slots <= slots[:, None]) & is_real[:, None]) | (slots == slots[:, None])
        return Context(positions, positions, visible)

    def following(self, parents: Tensor) -> Context:
        """For tokens that each go on from one of these, which `parents`, `(batch, new)`, names."""
        batch, count = parents.shape
        rows, own = places(batch)[:, None], places(count)
        positions = self.positions[rows, parents] + 1
        itself = F.broadcast_to(own == own[:, None], (batch, count, count))
        visible = F.concat([self.visible[rows, parents], itself], 2)
        return Context(positions, F.concat([self.slot_positions, positions], 1), visible)

    def distances(self) -> Tensor:
        """How far each slot lies before each new token: `(batch, new, slots)`."""
        return self.positions[:, :, None] - self.slot_positions[:, None]
