"""What each pass did to the IR."""

from __future__ import annotations

import collections
import difflib
import itertools
import re
from collections.abc import Iterator, Sequence
from html import escape

_VALUE_NAME = re.compile(r"%[\w#:]+")
_CONTEXT_LINES = 2
_MAX_TABLE_BITS = 1 << 30


class _LeastChanges(difflib.SequenceMatcher[str]):
    """difflib would pair one layer of a model with another, and call all between them changed. This finds a longest
    common subsequence, with each row of its table as the bits of one integer."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.a, self.b = self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new = self._old, self._new
        end = difflib.Match(len(old), len(new), 0)
        if len(old) * len(new) > _MAX_TABLE_BITS:
            return [end]
        places: dict[str, int] = collections.defaultdict(int)
        for place, line in enumerate(old):
            places[line] |= 1 << place
        rows = [ones := (1 << len(old)) - 1]  # A zero marks an old line that makes the subsequence longer.
        for line in new:
            matched = rows[-1] & places[line]
            rows.append((rows[-1] + matched | rows[-1] - matched) & ones)
        blocks, i, j = [end], len(old), len(new)
        while i and j:
            if old[i - 1] == new[j - 1]:
                joined = blocks.pop().size if blocks[-1] is not end and blocks[-1][:2] == (i, j) else 0
                i, j = i - 1, j - 1
                blocks.append(difflib.Match(i, j, joined + 1))
            elif rows[j] >> i - 1 & 1:
                i -= 1
            else:
                j -= 1
        return blocks[::-1]


def _block(kind: str, sign: str, lines: Sequence[str]) -> str:
    text = "".join(f"{sign} {line}\n" for line in lines)
    return f"<{kind}>{escape(text, quote=False)}</{kind}>" if lines else ""


def _diff(old: list[str], new: list[str]) -> tuple[str, int, int]:
    """Also counts the lines that came and went. One new value renumbers all after it, so names are not compared."""
    matcher = _LeastChanges(*([_VALUE_NAME.sub("%", line) for line in lines] for lines in (old, new)))
    parts, added, removed = [], 0, 0
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        parts.append(f"<i>line {group[0][3] + 1}</i>")
        for action, old_start, old_end, new_start, new_end in group:
            if action == "equal":
                parts.append(_block("span", " ", new[new_start:new_end]))
                continue
            parts += _block("del", "-", old[old_start:old_end]), _block("ins", "+", new[new_start:new_end])
            added, removed = added + new_end - new_start, removed + old_end - old_start
    return "".join(parts), added, removed


def sections(passes: Sequence[Sequence[str]]) -> Iterator[str]:
    """Each pass comes with the whole IR after it. The first is no pass, but the traced graph."""
    (_, traced), *_ = passes
    yield f"<details><summary>traced <small>{len(traced.splitlines()):,} lines</small></summary>"
    yield f"<pre>{escape(traced, quote=False)}</pre></details>"
    for (_, before), (name, after) in itertools.pairwise(passes):
        if before == after:
            yield f'<p class="idle">{name} <small>no change</small></p>'
            continue
        changes, added, removed = _diff(before.splitlines(), after.splitlines())
        counts = f"<ins>+{added:,}</ins> <del>-{removed:,}</del>" if changes else "only which values are read"
        yield f"<details><summary>{name} <small>{counts}</small></summary>"
        yield f"<pre>{changes or escape(after, quote=False)}</pre></details>"
