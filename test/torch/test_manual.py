"""The blocks of the manual that need PyTorch."""

from pathlib import Path

import tracejit.torch  # noqa: F401 (A build tree has no entry point, so this registers the back end.)


def test_the_blocks_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "docs")
    import pages

    with_torch = [blocks for page in pages.PAGES if (blocks := pages.blocks_of(page)[1])]
    assert with_torch
    for blocks in with_torch:
        pages.run(blocks, {})
