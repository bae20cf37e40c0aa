"""The manual is true: its blocks run, its links lead somewhere, and what is generated is current."""

import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import given
import pages
import pytest
from pages import PAGES, ROOT

from docs.tools import chart, references


def run_page(page):
    pages.run(pages.blocks_of(page)[0], getattr(given, page.stem, dict)())


@pytest.mark.stand_in
@pytest.mark.parametrize("page", [page for page in PAGES if pages.blocks_of(page)[0]], ids=lambda page: page.stem)
def test_the_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "onnx"):
        monkeypatch.syspath_prepend(ROOT / "test" / folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:  # A page may change settings.
        process.submit(run_page, page).result()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```python\nassert 1 + 1 == 3, 'sum'\n```", "sum"),
        ("```sh\ntj-run missing.tj | cat\ntrue\n```", "missing.tj"),
        ("```python\nprint('a b')\n```\n```text\nb ... a\n```", "does not hold"),
        ("```cpp\n// ops/Graph.h\nclass Missing\n```", "does not hold"),
        ("```cpp\n// unused.cpp\n```", "nothing uses"),
        ("```rust\n```", "cannot be run"),
        ("```sh\n./dev missing\n```", "no command"),
        ("```sh\npip install '.[missing]'\n```", "no extra"),
    ],
)
def test_a_wrong_block_is_caught(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=message):
        pages.run(pages.blocks_of(page)[0], {})


def prose(page):
    return pages.FENCE.sub("", page.read_text())


def links(page):
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_code_names_pages_that_exist():
    named = subprocess.check_output(["git", "grep", "-hoE", r"docs/[a-z/-]+\.md"], cwd=ROOT, text=True).split()
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_index_has_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {path for path, _ in links(index)} <= {index, ROOT / "README.md"}


@pytest.mark.parametrize("tool", [chart, references])
def test_what_is_generated_is_current(tool):
    for path, text in tool.files().items():
        assert path.read_text() == text, f"{path.name} is out of date: run ./dev docs"


@pytest.mark.parametrize("tool", pages.PROJECT["scripts"])
def test_each_tool_s_help_has_an_example(tool):
    assert re.search(rf"Examples?:\n +{tool} \w+\.\w+", pages.shell(f"{tool} --help"))


def test_tj_import_names_the_extra_that_it_needs():
    program = "import sys; sys.modules['onnx'] = sys.modules['tqdm'] = None; import tracejit._tools as t; t.tj_import()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 1 and re.fullmatch(r"tj-import: error: .* 'tracejit\[onnx\]'\n", done.stderr)
