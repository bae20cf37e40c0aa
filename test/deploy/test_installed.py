"""Programs that are built outside the checkout, against the installed package."""

import os
import shutil
import subprocess
import tomllib

import numpy as np
from deployed import ROOT, run
from sklearn.datasets import load_digits

import tracejit as tj
from examples import digits

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def test_the_c_example_runs_a_trained_model(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    package = (tmp_path / "first/tracejit").rename(tmp_path / "moved")
    source = shutil.copytree(ROOT / "examples/c", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={package}")
    run("cmake", "--build", tmp_path / "build")
    environment = os.environ | {"PKG_CONFIG_PATH": str(package / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "tracejit", env=environment).split()
    run("cc", "-std=c11", *STRICT, source / "classify.c", *flags, "-o", tmp_path / "classify")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("pkg-config", "--modversion", "tracejit", env=environment).strip() == version

    digits.main(["--epochs", "3", "--output", str(model := tmp_path / "digits.tj")])
    data = load_digits()
    text = "\n".join(" ".join(map(str, row)) for row in data.data)
    for program in (tmp_path / "build/classify", tmp_path / "classify"):
        found = np.int32(run(program, model, input=text).split())
        np.testing.assert_array_equal(found, tj.load(model)(data.images.astype(np.float32)))
        assert np.mean(found == data.target) > 0.95
    assert "64 numbers" in subprocess.run([program, model], input="1 2 x", capture_output=True, text=True).stderr


def test_the_headers_suit_older_standards():
    include = ROOT / "runtime/include"
    for compiler, standard, header in [("gcc", "c99", "runtime.h"), ("g++", "c++17", "runtime.hpp")]:
        source = f"#include <tracejit/{header}>\n"
        language = standard.rstrip("0123456789")
        run(compiler, f"-std={standard}", *STRICT, "-fsyntax-only", f"-I{include}", f"-x{language}", "-", input=source)
