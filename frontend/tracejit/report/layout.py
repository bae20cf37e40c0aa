"""Places a directed acyclic graph in rows, with its edges running down."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

_GAP = 14
_SWEEPS = 4


@dataclass(eq=False)
class Spot:
    """A node, or the place where the edges from one cross a row."""

    row: int
    width: float = 0
    x: float = 0
    """Of its middle."""
    above: list[Spot] = field(default_factory=list)
    below: list[Spot] = field(default_factory=list)


def _rows_of(reads: Sequence[Sequence[int]]) -> list[int]:
    """Each node lies as low as it can, so that a weight is beside its user."""
    heights = [0] * len(reads)
    for node in reversed(range(len(reads))):
        for source in reads[node]:
            heights[source] = max(heights[source], heights[node] + 1)
    tallest = max(heights, default=0)
    return [tallest - height for height in heights]


def _link(upper: Spot, lower: Spot) -> None:
    if lower not in upper.below:
        upper.below.append(lower)
        lower.above.append(upper)


def _settle(row: list[Spot], wanted: dict[Spot, float]) -> None:
    """Moves the spots as little from where they want to be as keeps them apart: runs that collide move as one."""
    row.sort(key=wanted.__getitem__)
    offsets = [0, *itertools.accumulate((a.width + b.width) / 2 + _GAP for a, b in itertools.pairwise(row))]
    runs: list[tuple[float, int]] = []
    for spot, offset in zip(row, offsets, strict=True):
        total, count = wanted[spot] - offset, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            earlier = runs.pop()
            total, count = total + earlier[0], count + earlier[1]
        runs.append((total, count))
    starts = (total / count for total, count in runs for _ in range(count))
    for spot, offset, start in zip(row, offsets, starts, strict=True):
        spot.x = start + offset


def arrange(widths: Sequence[float], reads: Sequence[Sequence[int]]) -> list[Spot]:
    """Gives a spot for each node, and then those of the edges. A node reads only earlier ones."""
    spots = [Spot(row, width) for row, width in zip(_rows_of(reads), widths, strict=True)]
    trails = [[spot] for spot in spots]
    for node, sources in enumerate(reads):
        for trail in map(trails.__getitem__, sources):
            while trail[-1].row < spots[node].row - 1:
                trail.append(Spot(trail[-1].row + 1))
                _link(trail[-2], trail[-1])
                spots.append(trail[-1])
            _link(trail[spots[node].row - 1 - trail[0].row], spots[node])

    rows: list[list[Spot]] = [[] for _ in range(1 + max((spot.row for spot in spots), default=-1))]
    for spot in spots:
        rows[spot.row].append(spot)
    for sweep in range(2 * _SWEEPS + 1):
        is_upward = sweep % 2 == 0
        for row in reversed(rows) if is_upward else rows:
            pulls = {spot: (spot.below if is_upward else spot.above) or [spot] for spot in row}
            _settle(row, {spot: sum(other.x for other in pull) / len(pull) for spot, pull in pulls.items()})
            middle = (row[0].x + row[-1].x) / 2  # Or a deep graph would drift sideways.
            for spot in row:
                spot.x -= middle
    return spots
