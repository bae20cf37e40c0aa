"""Draws docs/speed.svg from each table of docs/benchmarks.md that has a column "vs best peer"."""

import math
import re
import statistics
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1]
COLUMN = "vs best peer"
WIDTH, LEFT, RIGHT, TOP, ROW = 820, 330, 750, 64, 40
INK, FAINT, ACCENT = "#1f2328", "#d0d7de", "#0969da"


def read_suites(text: str) -> list[tuple[str, list[float]]]:
    """Each such table's heading, and its cases' ratios."""
    suites = []
    for heading, section in re.findall(r"(?ms)^#+ ([^\n]*)(.*?)(?=^#|\Z)", text):
        for table in re.findall(r"(?m)(?:^\|.*\n)+", section):
            head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
            if COLUMN in head:
                cells = [row[head.index(COLUMN)] for row in rows if row[0] != "geometric mean"]
                suites.append((heading.replace("`", ""), [float(cell.removesuffix("x")) for cell in cells if cell]))
    return suites


def draw(suites: list[tuple[str, list[float]]]) -> str:
    logs = [math.log2(ratio) for _, ratios in suites for ratio in ratios]
    low, high = math.floor(min(0, *logs)), math.ceil(max(1, *logs))
    bottom = TOP + ROW * len(suites)

    def across(ratio: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low))

    def label(x: int, y: int, text: str, anchor: str, weight: str = "normal") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{escape(text)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 34}" width="{WIDTH}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        label(12, 24, "Speed against the fastest peer of each case", "start", "bold"),
        label(12, 44, "A dot is a case, and a stroke their geometric mean. Right of 1x, tracejit is faster.", "start"),
        label(WIDTH - 12, TOP - 4, "Mean", "end"),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{across(tick)} {TOP}V{bottom}" stroke="{INK if tick == 1 else FAINT}"/>')
        parts.append(label(across(tick), bottom + 20, f"{tick:g}x", "middle"))
    for place, (heading, ratios) in enumerate(suites):
        y, mean = TOP + ROW * place + ROW // 2, statistics.geometric_mean(ratios)
        parts += [label(LEFT - 14, y + 4, heading, "end"), label(WIDTH - 12, y + 4, f"{mean:.2f}x", "end", "bold")]
        parts += [f'<circle cx="{across(ratio)}" cy="{y}" r="5" fill="{ACCENT}" opacity="0.5"/>' for ratio in ratios]
        parts.append(f'<path d="M{across(mean)} {y - 12}v24" stroke="{INK}" stroke-width="3"/>')
    return "\n".join([*parts, "</svg>\n"])


def files() -> dict[Path, str]:
    return {DOCS / "speed.svg": draw(read_suites((DOCS / "benchmarks.md").read_text()))}
