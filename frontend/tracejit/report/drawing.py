"""Draws the ops of a graph as SVG."""

from __future__ import annotations

import collections
import json
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from tracejit.report.layout import arrange

_ROW, _BOX, _MARGIN = 54, 34, 10
_LETTER_WIDTH, _MAX_LETTERS = 6.7, 34
_PORTS = frozenset(("input", "output", "write_back"))
_VIEWS = frozenset(("broadcast", "reshape", "transpose", "slice", "reverse"))
KINDS = {
    "input or output": "#dbeafe",
    "weight": "#f1f5f9",
    "product": "#fed7aa",
    "reduction": "#e9d5ff",
    "control flow": "#fef08a",
    "view": "#ffffff",
    "other": "#d1fae5",
}


class _Box(NamedTuple):
    title: str
    detail: str
    kind: str
    tip: str
    lines: list[str]


def summarize(names: Sequence[str]) -> str:
    counts = collections.Counter(names)
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())


def _kind_of(name: str, inner: Sequence[str]) -> str:
    names = {name, *inner} - {"fusion"}
    if name in _PORTS or name == "weight":
        return "weight" if name == "weight" else "input or output"
    if name in ("while", "if", "custom_call"):
        return "control flow"
    if any(word in each for each in names for word in ("matmul", "conv", "attend")):
        return "product"
    if any(word in each for each in names for word in ("reduce", "arg_m", "window", "scan", "cum")):
        return "reduction"
    return "view" if names <= _VIEWS else "other"


def _box_of(op: dict[str, Any]) -> _Box:
    name, inner = op["op"], op["inner"]
    if name == "fusion":
        title = summarize([each for each in inner if each not in _VIEWS] or inner) or "fill"
    elif name == "weight" or name in _PORTS:
        title = f"{name} {op['label']}".strip()
    else:
        title = name + (f" in {op['composite'].lstrip('_')}" if op["composite"] not in ("", name) else "")
    reason = op["reason"] and f"Not fused further: {op['reason']}"
    types = ", ".join(op["types"])
    tip = "\n".join(filter(None, [title if name != "fusion" else "", summarize(inner), types, reason, *op["lines"]]))
    return _Box(title, types, _kind_of(name, inner), tip, op["lines"])


def _shortened(text: str) -> str:
    text = "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
    return text if len(text) <= _MAX_LETTERS else text[: _MAX_LETTERS - 1] + "…"


def _without_clutter(ops: Sequence[dict[str, Any]]) -> tuple[list[_Box], list[list[int]]]:
    """Leaves out numbers and conditions on sizes. A weight is drawn beside each of its users."""
    places: dict[int, int] = {}
    boxes: list[_Box] = []
    reads: list[list[int]] = []

    def add(op: dict[str, Any], sources: list[int]) -> int:
        boxes.append(_box_of(op))
        reads.append(sources)
        return len(boxes) - 1

    for number, op in enumerate(ops):
        sources = [places[source] for source in op["reads"] if source in places]
        sources += [add(ops[source], []) for source in dict.fromkeys(op["reads"]) if ops[source]["op"] == "weight"]
        if op["op"] not in ("constant", "require", "weight") and (sources or op["op"] not in _VIEWS):
            places[number] = add(op, sources)
    return boxes, reads


def draw(ops: Sequence[dict[str, Any]]) -> str:
    """`ops` are as `compiler::describeOps` gives them."""
    boxes, reads = _without_clutter(ops)
    widths = [_LETTER_WIDTH * max(len(_shortened(box.title)), len(_shortened(box.detail))) + 14 for box in boxes]
    spots = arrange(widths, reads)
    half = max((abs(spot.x) + spot.width / 2 for spot in spots), default=0) + _MARGIN
    height = max((spot.row for spot in spots), default=0) * _ROW + _BOX + 2 * _MARGIN

    edges = []
    for spot in spots:
        bottom, bend = spot.row * _ROW + _BOX, (_ROW - _BOX) / 2
        if not spot.width:
            edges.append(f"M{spot.x:.0f} {bottom}v{-_BOX}")
        for lower in spot.below:
            # An edge leaves and arrives on the side that faces the other end.
            start, end = (
                a.x + max(-a.width / 3, min(b.x - a.x, a.width / 3)) / 2 for a, b in [(spot, lower), (lower, spot)]
            )
            edges.append(f"M{start:.0f} {bottom}c0 {bend:g} {end - start:.0f} {bend:g} {end - start:.0f} {2 * bend:g}")
    nodes = [
        f'<g class="op" data-lines="{escape(json.dumps(box.lines))}"'
        f' transform="translate({spot.x:.0f} {spot.row * _ROW})">'
        f"<title>{escape(box.tip)}</title>"
        f'<rect x="{-spot.width / 2:.0f}" width="{spot.width:.0f}" height="{_BOX}" rx="5" fill="{KINDS[box.kind]}"'
        f' stroke="#94a3b8"/><text y="{14 if box.detail else 21}" fill="#0f172a">{escape(_shortened(box.title))}</text>'
        f'<text y="27" fill="#475569">{escape(_shortened(box.detail))}</text></g>'
        for box, spot in zip(boxes, spots, strict=False)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * half:.0f}" height="{height}" style="max-width:none"'
        f' viewBox="{-half:.0f} {-_MARGIN} {2 * half:.0f} {height}" font-family="monospace" font-size="11"'
        f' text-anchor="middle"><path d="{"".join(edges)}" fill="none" stroke="#94a3b8"/>{"".join(nodes)}</svg>'
    )
