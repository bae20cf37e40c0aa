"""A write that fails or is killed leaves the earlier file whole, and so does one to the cache."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from deployed import run

import tracejit as tj

# A write past the limit either fails, as on a full disk, or kills the process in the middle of the file.
PROGRAM = """
import resource, signal, sys
import numpy as np, tracejit as tj
factor, limit, ending, action = int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if ending == "kill" else signal.SIG_IGN)
weight = tj.Tensor(np.arange(5000, dtype="f4") * factor)
function = tj.trace(lambda x: x + weight, capture_as_const=True)
if action != "compile":
    function(np.float32([1]))
    function.dump("/dev/null")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
if action == "compile":
    print(function(np.float32([1]))[2].item())
else:
    function.dump("model.tj", append=action == "append")
"""


def attempt(*arguments):
    return subprocess.run([sys.executable, "-Bc", PROGRAM, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ending", ["fail", "kill"])
@pytest.mark.parametrize(("action", "limit"), [("replace", 0), ("replace", 15_000), ("append", 30_000)])
def test_dump(ending, action, limit):
    assert attempt(2, -1, ending, "replace").returncode == 0
    before = Path("model.tj").read_bytes()
    done = attempt(3, limit, ending, action)
    if ending == "kill":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in done.stderr
        assert os.listdir() == ["model.tj"]
    assert Path("model.tj").read_bytes() == before
    assert tj.load("model.tj")(np.float32([1]))[2] == 5


def test_a_full_device():
    double = tj.trace(lambda x: x * 2, capture_as_const=True)
    double(np.ones(2))
    with pytest.raises(OSError, match="No space left"):
        double.dump("/dev/full")


@pytest.mark.parametrize("ending", ["fail", "kill"])
def test_the_cache(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEJIT_CACHE_DIR", str(tmp_path / "cache"))
    run(sys.executable, "-c", "import tracejit as tj; (tj.Tensor([1, 2]) * 3).numpy()")
    earlier = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert earlier
    done = attempt(2, 0 if ending == "kill" else 100, ending, "compile")
    assert (done.returncode, done.stdout) == ((-signal.SIGXFSZ, "") if ending == "kill" else (0, "5.0\n"))
    assert all(path.read_bytes() == contents for path, contents in earlier.items())
    assert attempt(2, -1, ending, "compile").stdout == "5.0\n"
