"""A traced function as a page, and as a picture. docs/performance.md is the manual."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Callable

from tracejit import _core
from tracejit._atomic import write_atomically
from tracejit.report.drawing import draw
from tracejit.report.measuring import Tracer, measure
from tracejit.report.page import render


def write(
    function: _core.Function, name: str, file: str | os.PathLike[str], call: Callable[[], object] | None, trace: Tracer
) -> None:
    """`call`, if there is one, calls the function with the data to time it on."""
    path = os.fspath(file)
    if call:
        _core.want_samples(True)
        try:
            call()
        finally:
            _core.want_samples(False)
    page = render(name, [measure(program, trace) for program in _core.programs(function)], _core.notes(function))
    write_atomically(path, page.encode(errors="replace"))


def picture(function: _core.Function, name: str) -> str | None:
    """HTML with no script or style sheet, which a notebook would drop. None before the first call."""
    try:
        programs = _core.programs(function)
    except _core.TraceError:
        return None
    graphs = "".join(draw(json.loads(program.outline())) for program in programs)
    return f'<div style="max-height:40em;overflow:auto"><code>{html.escape(name)}</code><br>{graphs}</div>'
