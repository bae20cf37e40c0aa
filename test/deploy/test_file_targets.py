"""One file for several machines."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from deployed import PACKAGE, Network, inspect, normal, run

import tracejit as tj

ALL = ["cuda", "avx512", "avx2", "x86-64", "neon"]
HAS_AVX512 = "avx512vl" in Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_default_file_uses_avx512_where_it_is_and_runs_on_avx2():
    net = Network(0)
    net.traced().dump("model.tj")
    assert [variant["target"] for variant in inspect("model.tj")["variants"]] == ["avx512", "avx2"]
    assert tj.load("model.tj").target == ("avx512" if HAS_AVX512 else "avx2")
    net.check(tj.load("model.tj"))
    net.check(tj.load("model.tj", target="avx2"))


@pytest.mark.unsanitized
@pytest.mark.parametrize(("cpu", "target"), [("Haswell", "avx2"), ("Nehalem", "x86-64")])
def test_an_older_cpu_takes_the_best_that_it_can(cpu, target):
    def emulated(x):
        np.save("x.npy", x)
        command = ["model.tj", "-i", "x.npy", "-o", "y.npy", "--bench", "--seconds=0.001"]
        assert f"target: {target}," in run("qemu-x86_64", "-cpu", cpu, PACKAGE / "bin/tj-run", *command)
        return np.load("y.npy")

    net = Network(0)
    net.traced().dump("model.tj", targets=["neon", "x86-64", "avx2", "avx512"])
    net.check(emulated)


@pytest.mark.parametrize("targets", [ALL, ALL[1:]])
def test_targets_share_one_copy_of_the_weights(targets):
    net = Network(0)
    dumped = net.traced().dump("model.tj", targets=targets[::-1], profiles=[{"batch": (1, 2, 4)}, {"batch": (5, 8, 9)}])
    variants = inspect("model.tj")["variants"]
    assert [variant["target"] for variant in variants[::2]] == targets
    assert dumped.tot_bytes - sum(variant["code_bytes"] for variant in variants) < 1.3 * dumped.tensor_value_bytes
    assert tj.load("model.tj").target == ("cuda" if "cuda" in targets else "avx512" if HAS_AVX512 else "avx2")
    for target in {"cuda", "avx2", "x86-64"}.intersection(targets):
        graph = tj.load("model.tj", target=target)
        net.check(graph, batch=1)
        net.check(graph, batch=5)
        graph.save("again.tj")
        assert Path("again.tj").read_bytes() == Path("model.tj").read_bytes()


def test_a_file_for_another_machine_has_no_code_for_this_one():
    Network(0).traced().dump("model.tj", targets="neon", input_data="#rand(0, 1, 2, ...)")
    (variant,) = inspect("model.tj")["variants"]
    assert (variant["target"], variant["runs_here"]) == ("neon", False)
    with pytest.raises(Exception, match="compiled for neon, and this CPU lacks the instruction set 'armv8-a'"):
        tj.load("model.tj")


@pytest.mark.parametrize(("targets", "message"), [(["avx2", "z80"], "unknown target 'z80'"), ([], "at least one")])
def test_wrong_targets(targets, message):
    with pytest.raises(ValueError, match=message):
        Network(0).traced().dump("model.tj", targets=targets)
    assert not os.listdir()


def test_the_same_input_gives_the_same_bytes(tmp_path):
    program = f"import sys, deployed; deployed.Network(0).traced().dump(sys.argv[1], targets={ALL[1:]})"
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parent)])
    for name, cache, threads in [("cold", "a", "1"), ("warm", "a", "2"), ("other", "b", "3")]:
        settings = {"PYTHONPATH": paths, "TRACEJIT_CACHE_DIR": str(tmp_path / cache), "TRACEJIT_NUM_THREADS": threads}
        run(sys.executable, "-c", program, name, env=os.environ | settings)
    assert Path("cold").read_bytes() == Path("warm").read_bytes() == Path("other").read_bytes()


def test_large_weights_are_mapped_and_read_only_when_asked():
    weight = tj.Tensor(normal(2048, 2304))
    layer = tj.trace(lambda x: x @ weight, capture_as_const=True)
    layer(tj.Tensor(x := normal(2, 2048)))
    layer.dump("large.tj")

    def mapped():
        entry = Path("/proc/self/smaps").read_text().split("large.tj\n")[1]
        return [int(re.search(rf"{field}: *(\d+)", entry)[1]) for field in ("Rss", "Anonymous")]

    graph = tj.load("large.tj")
    assert mapped()[0] < 6000
    np.testing.assert_allclose(graph(x), x @ weight.numpy(), atol=1e-3)
    resident, copied = mapped()
    assert (resident > 18000, copied) == (True, 0)

    damaged = bytearray(Path("large.tj").read_bytes())
    damaged[-1000] ^= 1
    Path("damaged.tj").write_bytes(damaged)
    with pytest.raises(Exception, match="wrong checksum of derived weight 0"):
        tj.load("damaged.tj", verify=True)
    with pytest.raises(Exception, match="wrong checksum of derived weight 0"):
        tj.load("damaged.tj").save("laundered.tj")
