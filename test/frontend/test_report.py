"""`report`, and the picture for a notebook. Nothing here depends on how long a kernel takes."""

import ctypes
import html
import json
import random
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tracejit as tj
import tracejit.functional as F
from tracejit.report import diffs, layout, measuring

HOSTILE = "</title></script><img src=x onerror=\"document.title='run'\">"
WEIGHT = tj.Tensor(np.ones((32, 48), np.float32))


def rows(count):
    return tj.Tensor(np.ones((count, 32), np.float32))


def layer(x):
    hidden = F.relu(x @ WEIGHT)
    return F.softmax(hidden, axis=1), hidden.T @ hidden


def measured(function):
    return [measuring.measure(program, tj.trace) for program in tj._core.programs(function)]


def test_costs_and_memory_are_at_the_sizes_of_the_call():
    function = tj.trace(lambda x: F.relu(x @ WEIGHT) @ WEIGHT.T, dynamic_axes={"x": {0: tj.Dim("n", opt=1000)}})
    function(rows(10))
    (graph,) = measured(function)
    first = graph.kernels[0]
    assert (first.ops, first.rounds) == ("matmul, relu", 1)
    assert first.operations == 10 * 48 * (2 * 32 + 1)
    assert first.bytes == 4 * (10 * 32 + 32 * 48 + 10 * 48)
    assert first.lines == [f"{__file__}:{function.__wrapped__.__code__.co_firstlineno}"]
    assert all(kernel.seconds > 0 for kernel in graph.kernels)
    assert [(each["type"], each["bytes"]) for each in graph.facts["temporaries"]] == [("f32[n, 48]", 10 * 48 * 4)]


def test_arguments_make_one_call_and_timing_changes_nothing(tmp_path):
    total = tj.Tensor(np.zeros(40, np.float32))

    @tj.trace
    def step(x):
        x *= 2
        total[...] += tj.Tensor(x)

    x = np.ones(80, np.float32)[::-2]
    step.report(tmp_path / "step.html", x)
    assert "on the arguments of report()" in (tmp_path / "step.html").read_text()
    step.report(tmp_path / "step.html")
    assert "on zeros" in (tmp_path / "step.html").read_text()
    assert x.tolist() == total.tolist() == [2] * 40


def test_a_graph_that_zeros_do_not_suit(tmp_path):
    grow = tj.trace(lambda x: F.while_loop(lambda y: y.sum() < 1000, lambda y: y * 2, x))
    grow.report(tmp_path / "loop.html", rows(1))
    assert "in 5 rounds" in (tmp_path / "loop.html").read_text()
    grow.report(tmp_path / "loop.html")
    assert "Not timed, as it fails on zeros" in (tmp_path / "loop.html").read_text()


def test_a_split_call_and_none(tmp_path):
    split = tj.trace(lambda x: x * 2 if (x + 1).sum() > 0 else x)
    assert split._repr_html_() is None
    with pytest.raises(tj.jit.TraceError, match="call it first"):
        split.report(tmp_path / "split.html")
    split.report(tmp_path / "split.html", rows(2))
    assert "Graph 2 of 2" in (tmp_path / "split.html").read_text()


def test_on_a_gpu(tmp_path):
    tj.trace(lambda x: x.sum(1) + 1).report(tmp_path / "gpu.html", rows(4).to("gpu0"))
    page = (tmp_path / "gpu.html").read_text()
    assert all(text in page for text in ("<b>cuda</b>", "cuda-emit", "Median times"))


def hostile_function():
    scope = {"layer": layer, "F": F}
    exec(compile("def f(x):\n    y, z = layer(x)\n    return F.exp(y), z", HOSTILE, "exec"), scope)
    scope["f"].__qualname__ = HOSTILE
    function = tj.trace(scope["f"], dynamic_axes={"x": {0: HOSTILE}})
    function(rows(64))
    return function


def test_a_notebook_gets_a_picture():
    picture = ElementTree.fromstring(hostile_function()._repr_html_().replace("<br>", "<br/>"))
    texts = [element.text for element in picture.iter() if element.tag.endswith("text")]
    assert {"input", "weight", "matmul, max", "output"} <= set(texts)
    assert picture.find("code").text == HOSTILE
    assert not [element for element in picture.iter() if element.tag.endswith(("img", "script"))]


DRIVER = """<iframe src="report.html" width=1400 height=900></iframe><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const shown = () => all("section").filter((each) => !each.hidden).map((each) => each.className);
  const launches = () => all("tbody tr").filter((row) => !row.hidden).map((row) => row.cells[0].textContent);
  const seen = { title: page.querySelector("h1").textContent, images: all("img").length, first: shown() };
  seen.launches = launches();
  all(".sort")[0].click();
  seen.reversed = launches();
  page.querySelector("input").value = "RELU(X";
  page.querySelector("input").dispatchEvent(new Event("input"));
  seen.filtered = launches();
  all("tbody tr").find((row) => !row.hidden).click();
  all("nav button")[1].click();
  seen.second = shown();
  seen.marked = all(".op.marked text:first-of-type").map((text) => text.textContent);
  seen.passes = all(".passes summary").map((each) => each.firstChild.textContent.trim());
  document.body.textContent = JSON.stringify(seen);
};</script>"""


@pytest.mark.unsanitized
def test_the_page_works_in_a_browser(tmp_path):
    hostile_function().report(tmp_path / "report.html")
    assert not re.search(r"(src|href)=[\"']|url\(", (tmp_path / "report.html").read_text())
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--disable-dev-shm-usage", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "driver.html").as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", document)[1]))
    assert (seen["title"], seen["images"]) == (HOSTILE, 0)
    assert (seen["first"], seen["second"]) == (["kernels"], ["graph"])
    assert seen["launches"] == seen["reversed"][::-1] == ["0", "1", "2"]
    assert seen["filtered"] == ["0"]
    assert {"matmul", "max in relu", "matmul, max"} <= set(seen["marked"])
    assert not any("exp" in title for title in seen["marked"])
    assert {"traced", "tj-fuse", "plan-memory", "cpu-emit"} <= set(seen["passes"])


def test_a_diff_is_as_short_as_can_be():
    rng = random.Random(0)
    for _ in range(200):
        old, new = (rng.choices("abc", k=rng.randrange(12)) for _ in range(2))
        common = np.zeros((len(old) + 1, len(new) + 1), int)
        for i, j in np.ndindex(len(old), len(new)):
            common[i + 1, j + 1] = common[i, j] + 1 if old[i] == new[j] else max(common[i, j + 1], common[i + 1, j])
        assert diffs._diff(old, new)[1:] == (len(new) - common[-1, -1], len(old) - common[-1, -1])


def test_no_box_covers_another_and_every_edge_arrives():
    rng = random.Random(0)
    reads = [rng.sample(range(node), min(node, rng.randrange(3))) for node in range(80)]
    spots = layout.arrange([rng.randrange(40, 200) for _ in reads], reads)
    for a in spots:
        assert all(a is b or a.row != b.row or abs(a.x - b.x) > (a.width + b.width) / 2 for b in spots)

    def origins(spot):
        return {origin for upper in spot.above for origin in ([spots.index(upper)] if upper.width else origins(upper))}

    assert [origins(spot) for spot in spots[:80]] == list(map(set, reads))


def test_a_call_keeps_no_more_of_a_column_than_its_elements():
    wide = np.ones((4, 1 << 22), np.float32)
    runtime = ctypes.CDLL(str(Path(tj.__file__).parent / "lib/libtracejit_runtime.so"))
    runtime.tj_pool_get_stats.restype = type("Stats", (ctypes.Structure,), {"_fields_": [("all", ctypes.c_size_t * 3)]})
    before = runtime.tj_pool_get_stats().all[0]
    (function := tj.trace(lambda x: x + 1))(wide[:, 0])
    assert function.stats.kernels == 1
    assert runtime.tj_pool_get_stats().all[0] - before < 1 << 20
