"""The report's HTML. All the user's text is escaped, and the page's policy lets only its own script run."""

from __future__ import annotations

import base64
import hashlib
import json
import linecache
import os
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from typing import Any

from tracejit.report import diffs
from tracejit.report.drawing import KINDS, draw, summarize
from tracejit.report.measuring import Kernel, Measured, Peaks

_PREFIXES = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
_CHART_WIDTH, _CHART_HEIGHT = 1100, 420
_MAX_LINES_SHOWN = 4


def _amount(value: float, unit: str) -> str:
    prefix = next((prefix for prefix, scale in _PREFIXES.items() if value >= 0.9995 * scale), "")
    return f"{value / _PREFIXES[prefix]:.3g} {prefix}{unit}"


def _source(line: str) -> str:
    file, _, number = line.rpartition(":")
    text = linecache.getline(file, int(number)).strip()
    return f'<div title="{escape(line)}">{escape(os.path.basename(line))} <code>{escape(text)}</code></div>'


def _share(fraction: float, text: str) -> str:
    bar = f'<span class="bar"><b style="width:{min(fraction, 1):.1%}"></b></span>'
    return f'<td data-order="{fraction:g}">{bar}{fraction:.0%} <small>{text}</small></td>'


def _kernel_row(kernel: Kernel, peaks: Peaks | None, total: float) -> str:
    lines = sorted(kernel.lines, key=lambda line: (len(line), line))
    sources = "".join(map(_source, lines[:_MAX_LINES_SHOWN]))
    if rest := lines[_MAX_LINES_SHOWN:]:
        sources += f"<details><summary>{len(rest)} more</summary>{''.join(map(_source, rest))}</details>"
    cells = f'<td data-order="{-kernel.number}">{kernel.number}</td><td data-order="{-kernel.code}">{kernel.code}</td>'
    cells += f"<td>{escape(summarize([op.lstrip('_') for op in kernel.ops.split(', ')]))}</td><td>{sources}</td>"
    if peaks and kernel.seconds:
        operations, traffic = (each * kernel.rounds / kernel.seconds for each in (kernel.operations, kernel.bytes))
        rounds = f" in {kernel.rounds:,} rounds" if kernel.rounds > 1 else ""
        cells += _share(kernel.seconds / total, _amount(kernel.seconds, "s") + rounds)
        cells += _share(operations / peaks.operations, _amount(operations, "op/s"))
        cells += _share(traffic / peaks.bytes, _amount(traffic, "B/s"))
    elif peaks:
        cells += '<td data-order="0">did not run</td><td data-order="0"></td><td data-order="0"></td>'
    return f'<tr data-lines="{escape(json.dumps(kernel.lines))}">{cells}</tr>'


def _kernels(graph: Measured) -> Iterator[str]:
    yield f"<p>{escape(graph.method)}"
    if peaks := graph.peaks:
        yield f" Compute is a share of {_amount(peaks.operations, 'op/s')}, which a large float32 matmul reaches here."
        yield f" Bandwidth is a share of main memory's {_amount(peaks.bytes, 'B/s')}, so cached data can pass 100%."
    yield '</p><input type="search" placeholder="Filter by op or source" aria-label="Filter"><table><thead><tr>'
    for title in ["Launch", "Code", "Ops", "Source", *(["Time", "Compute", "Bandwidth"] if peaks else [])]:
        yield f"<th>{title}</th>" if title in ("Ops", "Source") else f'<th><button class="sort">{title}</button></th>'
    yield "</tr></thead><tbody>"
    total = sum(kernel.seconds for kernel in graph.kernels)
    yield from (_kernel_row(kernel, peaks, total) for kernel in graph.kernels)
    yield "</tbody></table>"


def _graphs(facts: dict[str, Any]) -> Iterator[str]:
    yield '<p class="legend">'
    yield from (f'<span style="background:{color}">{kind}</span>' for kind, color in KINDS.items())
    yield ' Point at an op for more. Click it to mark all that comes from its source lines.</p><div class="pair">'
    for title, key in [("As traced", "traced"), ("After fusion", "fused")]:
        yield f'<figure><figcaption>{title}</figcaption><div class="pane">{draw(facts[key])}</div></figure>'
    yield "</div>"


def _arena_bytes(temporaries: Sequence[dict[str, Any]]) -> int:
    return max((int(each["offset"] + each["bytes"]) for each in temporaries), default=0)


def _memory(graph: Measured) -> Iterator[str]:
    temporaries, launches = graph.facts["temporaries"], max(len(graph.kernels), 1)
    if not (arena := _arena_bytes(temporaries)):
        yield "<p>The arena is empty: the graph stores only its results, and values whose sizes depend on data.</p>"
        return
    unshared = _amount(sum(each["bytes"] for each in temporaries), "B")
    yield f"<p>{len(temporaries):,} temporaries of {unshared} in all share an arena of {_amount(arena, 'B')}."
    yield " Each box is one of them, from the launch that makes it to the last that reads it.</p>"
    yield f'<svg class="memory" viewBox="-70 -12 {_CHART_WIDTH + 100} {_CHART_HEIGHT + 50}">'
    for quarter in range(5):
        y = _CHART_HEIGHT * (1 - quarter / 4)
        yield f'<path d="M0 {y}h{_CHART_WIDTH}"/><text x="-8" y="{y + 4}" text-anchor="end">'
        yield f"{_amount(arena * quarter / 4, 'B')}</text>"
    step, scale = _CHART_WIDTH / launches, _CHART_HEIGHT / arena
    for launch in range(0, launches, -(-launches // 20)):
        yield f'<text x="{(launch + 0.5) * step:.0f}" y="{_CHART_HEIGHT + 16}" text-anchor="middle">{launch}</text>'
    yield f'<text x="{_CHART_WIDTH / 2}" y="{_CHART_HEIGHT + 34}" text-anchor="middle">launch</text>'
    for number, each in enumerate(temporaries):
        first, end, size = each["first_launch"], each["end_launch"], each["bytes"]
        maker = graph.kernels[first] if first < end else None
        tip = f"{each['type']}, {_amount(size, 'B')} at offset {each['offset']:,}"
        tip += f"\nlaunches {first} to {end - 1}, from {maker.ops}" if maker else ""
        yield f'<rect data-lines="{escape(json.dumps(maker.lines if maker else []))}" x="{first * step:.1f}"'
        yield f' width="{max((end - first) * step, 1):.1f}" y="{_CHART_HEIGHT - (each["offset"] + size) * scale:.1f}"'
        yield f' height="{max(size * scale, 1):.1f}" fill="hsl({number * 47 % 360} 60% 72%)">'
        yield f"<title>{escape(tip)}</title></rect>"
    yield "</svg>"


def _figures(graph: Measured) -> Iterator[str]:
    facts = graph.facts
    figures = {
        "traced ops": f"{sum(op['op'] not in ('input', 'weight', 'constant', 'output') for op in facts['traced']):,}",
        "launches": f"{len(graph.kernels):,}",
        "distinct kernels": f"{len({kernel.code for kernel in graph.kernels}):,}",
        "in kernels": _amount(sum(kernel.seconds for kernel in graph.kernels), "s") if graph.peaks else "not timed",
        "arena": _amount(_arena_bytes(facts["temporaries"]), "B"),
        "target": facts["target"],
    }
    yield '<p class="figures">'
    yield from (f"<span><b>{value}</b> {name}</span>" for name, value in figures.items())
    yield "</p>"


def _article(graph: Measured, heading: str) -> Iterator[str]:
    yield f"<article>{heading}"
    yield from _figures(graph)
    if remarks := graph.facts["remarks"]:
        yield f"<details><summary>Rewrites that change values</summary><pre>{escape(remarks)}</pre></details>"
    tabs = {
        "Kernels": _kernels(graph),
        "Graph": _graphs(graph.facts),
        "Memory": _memory(graph),
        "Passes": diffs.sections(graph.facts["passes"]),
    }
    yield "<nav>"
    yield from (f'<button aria-pressed="{str(title == "Kernels").lower()}">{title}</button>' for title in tabs)
    yield "</nav>"
    for title, parts in tabs.items():
        yield f'<section class="{title.lower()}"{"" if title == "Kernels" else " hidden"}>{"".join(parts)}</section>'
    yield "</article>"


def render(name: str, graphs: Sequence[Measured], notes: Sequence[str]) -> str:
    style, script = (resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        '<meta http-equiv="Content-Security-Policy"',
        f" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'\">",
        f"<title>{escape(name)} - tracejit</title><style>{style}</style><h1>{escape(name)}</h1>",
    ]
    if notes:
        listed = "".join(f"<li>{escape(note)}</li>" for note in notes)
        parts.append(f"<details><summary>Why it was split or traced again</summary><ul>{listed}</ul></details>")
    if not graphs:
        parts.append("<p>The latest call ran no graph.</p>")
    for number, graph in enumerate(graphs, 1):
        parts += _article(graph, f"<h2>Graph {number} of {len(graphs)}</h2>" if len(graphs) > 1 else "")
    return "".join([*parts, f"<script>{script}</script></html>\n"])
