"""What test/docs checks, for the parts that need PyTorch."""

from pathlib import Path

import tracejit.torch  # A build tree has no entry point, so this registers the back end.

DOCS = Path(__file__).parents[1] / "docs"


def test_the_blocks_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(DOCS)
    import pages

    with_torch = [blocks for page in pages.PAGES if (blocks := pages.blocks_of(page)[1])]
    assert with_torch
    for blocks in with_torch:
        pages.run(blocks, {})


def test_everything_public_has_a_docstring(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    from test_interface import public_things

    assert {path for path, text in public_things(tracejit.torch) if not text} == set()
