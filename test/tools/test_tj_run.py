"""tj-run on dumped files and on .npy files as NumPy writes them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tracejit as tj

BIN = Path(tj.__file__).parent / "bin"
X = np.arange(12, dtype=np.float32).reshape(4, 3)
Y = np.float32([10, 20, 30])


def tj_run(*arguments, prefix=()):
    return subprocess.run([*prefix, BIN / "tj-run", *map(str, arguments)], capture_output=True, text=True, check=False)


def output_of(*arguments):
    done = tj_run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def error_of(*arguments, prefix=()):
    done = tj_run(*arguments, prefix=prefix)
    assert done.returncode == 1, done
    return done.stderr


@tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "batch"}})
def shift(x, y):
    return x + y, x.sum(axis=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shift(X[:2], Y)
    shift.dump("model.tj", arg_names=["x", "y"], output_names=["sum", "rows"])
    np.save("x.npy", X)
    np.save("y.npy", Y)


def test_runs_at_another_size_by_name_or_position():
    printed = output_of("model.tj", "--input", "y=y.npy", "--input", "x=x.npy", "--output", "sum=sum.npy")
    assert printed == "sum: f32[4, 3] -> sum.npy\nrows: f32[4] = 3 12 21 30\n"
    np.testing.assert_array_equal(np.load("sum.npy"), X + Y, strict=True)
    output_of("-i", "x.npy", "-i", "y.npy", "-o", "a.npy", "-o", "b.npy", "model.tj")
    np.testing.assert_array_equal(np.load("b.npy"), X.sum(axis=1), strict=True)


def test_the_first_of_several_graphs_runs():
    shift.dump("model.tj", append=True)
    assert "rows: f32[4] = 3 12 21 30" in output_of("model.tj", "-i", "x.npy", "-i", "y.npy")


def test_help_and_bench():
    assert "tj-run model.tj --input x=x.npy" in output_of("--help")
    printed = output_of("model.tj", "-i", "x.npy", "-i", "y.npy", "--bench", "--seconds", 0.01, "--threads", 3)
    median, least, p90, p99, most = map(float, re.findall(r"([\d.]+) us", printed))
    assert 0 < least <= median <= p90 <= p99 <= most
    assert "threads: 3" in printed


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(save):
    save("named.npz", y=Y.astype(">f4"), x=np.asfortranarray(X))
    save("ordered.npz", X, Y)
    save("mixed.npz", y=Y, other=X)
    for inputs in (["named.npz"], ["ordered.npz"], ["y=mixed.npz", "x.npy"]):
        output_of("model.tj", *(f"--input={item}" for item in inputs), "-o", "all.npz")
        with np.load("all.npz") as results:
            assert list(results) == ["sum", "rows"]
            np.testing.assert_array_equal(results["sum"], X + Y, strict=True)
    assert "no input 'other'" in error_of("model.tj", "-i", "mixed.npz")
    assert "mixed.npz: it has no array 'x'" in error_of("model.tj", "-i", "x=mixed.npz")

    whole = Path("named.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:-30])
    assert "cut.npz: the archive is truncated" in error_of("model.tj", "-i", "cut.npz")
    Path("changed.npz").write_bytes(whole[:70] + bytes([whole[70] ^ 1]) + whole[71:])
    assert "the member 'y.npy' is damaged" in error_of("model.tj", "-i", "changed.npz")


def test_paths_with_an_equals_sign_and_pipes():
    Path("lr=0.1").mkdir()
    np.save("lr=0.1/x.npy", X)
    for item in ("lr=0.1/x.npy", "x=lr=0.1/x.npy"):
        command = [BIN / "tj-run", "model.tj", "-i", item, "-i", "y=/dev/stdin"]
        assert b"= 3 12 21 30" in subprocess.check_output(command, input=Path("y.npy").read_bytes())


def test_random_inputs():
    np.save("zeros.npy", np.zeros(3, np.float32))
    output_of("model.tj", "--shape", "x=500x3", "-i", "y=zeros.npy", "-o", "sum=x.npy")
    made = np.load("x.npy")
    assert made.shape == (500, 3)
    assert -1 <= made.min() < -0.9 < 0.9 < made.max() <= 1
    first = output_of("model.tj", "--random")
    assert first.startswith("sum: f32[16, 3]")
    assert first == output_of("model.tj", "--random") != output_of("model.tj", "--random", "--seed", 1)

    axes = {"ids": {0: "n"}, "mask": {0: "n"}}
    lookup = tj.trace(lambda ids, mask: (ids * 10 + 10) * mask, capture_as_const=True, dynamic_axes=axes)
    lookup(np.int64([0, 2]), np.array([True, False]))
    lookup.dump("lookup.tj", arg_names=["ids", "mask"])
    output_of("lookup.tj", "--shape", "mask=100", "--random", "-o", "found.npy")
    assert set(np.load("found.npy")) == {0, 10, 20}


def test_expected_outputs():
    np.save("x.npy", x := np.where(X == 0, np.nan, X))
    total, rows = (x + Y).astype(np.float64), x.sum(axis=1)
    np.savez("right.npz", sum=total * (1 + 1e-5), rows=rows)
    inputs = ["model.tj", "-i", "x.npy", "-i", "y.npy"]
    assert output_of(*inputs, "-e", "right.npz").endswith("sum is as expected\nrows is as expected\n")
    assert tj_run(*inputs, "-e", "right.npz", "--rtol", 1e-6).returncode == 2

    total[1, 0], total[2, 1] = 13.5, np.inf
    np.savez("wrong.npz", sum=total, rows=rows[:2])
    done = tj_run(*inputs, "--expect", "wrong.npz")
    assert done.returncode == 2
    assert "sum is wrong: 2 of 12 elements differ, most at [2, 1], which is 27 and not inf" in done.stdout
    assert "rows is wrong: it is f32[4], and f32[2] was expected" in done.stdout


def test_large_integers_must_be_equal():
    double = tj.trace(lambda x: x * 2, capture_as_const=True)
    np.save("x.npy", x := np.int64([2**60 + 1]))
    np.save("near.npy", double(x) - 1)
    double.dump("double.tj")
    assert f"which is {2**61 + 2} and not {2**61 + 1}" in tj_run("double.tj", "-i", "x.npy", "-e", "near.npy").stdout


def test_profile():
    printed = output_of("model.tj", "--random", "--profile", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    calls, kernels = ([event for event in events if event.get("cat") == kind] for kind in ("call", "kernel"))
    assert len(calls) == 10
    for call in calls:
        inside = [each for each in kernels if call["ts"] <= each["ts"] <= call["ts"] + call["dur"] - each["dur"]]
        assert len(inside) == len(kernels) / 10 > 0
    assert "add" in " ".join(each["name"] for each in kernels)
    assert "test_tj_run.py:" in kernels[0]["args"]["line"]
    assert kernels[0]["args"]["line"] in printed


def round_trip(array, version=None):
    reverse = tj.trace(lambda x: x[..., ::-1].copy() if x.ndim else x.copy(), capture_as_const=True)
    native = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    expected = reverse(native)
    reverse.dump("reverse.tj", arg_names=["x"], output_names=["y"])
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    output_of("reverse.tj", "-i", "x=in.npy", "-o", "y=out.npy")
    np.testing.assert_array_equal(expected, native[..., ::-1] if native.ndim else native)
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", ">i8", "<u8", ">f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_dtypes_byte_orders_and_layouts(dtype, order):
    round_trip((np.arange(24) % 7).reshape(2, 3, 4).astype(dtype, order=order))


@pytest.mark.parametrize(("shape", "version"), [((), (1, 0)), ((5,), (2, 0)), ((0, 3), (3, 0))])
def test_shapes_and_versions(shape, version):
    round_trip(np.full(shape, 2.5), version)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "x=x.npy"], "missing input y: f32[3]"),
        (["-i", "z=x.npy"], "no input 'z'; it has x, y"),
        (["-i", "x=x.npy", "-i", "x=x.npy"], "input 'x' is given twice"),
        (["-i", "x.npy", "-i", "y.npy", "-i", "y.npy"], "too many inputs: the graph has 2"),
        (["-i", "x.npy", "-i", "x.npy"], "argument 'y': expected f32[3], got f32[4, 3]"),
        (["-i", "x.npy", "-i", "none.npy"], "none.npy: No such file"),
        (["-i", "x.npy", "-i", "model.tj"], "model.tj: not an .npy or .npz file"),
        (["-i", "x.npy", "-i", "y.npy", "-o", "z=z.npy"], "no output 'z'; it has sum, rows"),
        (["-i", "x.npy", "-i", "y.npy", "-o", "none/z.npy"], "none/z.npy: cannot write"),
        (["--random", "-o", "sum=y.npy", "-o", "rows=y.npy"], "cannot both go to 'y.npy'"),
        (["--shape", "x=4by3"], "a shape looks like 8x3, not '4by3'"),
        (["--shape", "x=4x3", "-i", "x=x.npy"], "both a file and a shape"),
        (["--shape", f"x={2**62}x3"], "cannot allocate"),
        (["--random", "--target", "neon"], "no code for 'neon', only for avx512, avx2"),
        (["--random", "--profile", "none/trace.json"], "none/trace.json: cannot write"),
        (["--threads", "-1"], "number of threads"),
    ],
)
def test_wrong_command_lines(arguments, message):
    assert message in error_of("model.tj", *arguments)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (Y.astype(np.float64), "argument 'y': expected f32[3], got f64[3]"),
        (Y.astype("m8[s]"), "unsupported dtype '<m8[s]'"),
        (np.array([None]), "unsupported dtype '|O'"),
        (np.zeros(3, [("a", "f4")]), "unsupported 'descr'"),
    ],
)
def test_wrong_dtypes(array, message):
    np.save("y.npy", array)
    assert message in error_of("model.tj", "-i", "x.npy", "-i", "y.npy")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("y.npy", lambda data: data[:-1], "truncated: it has 11 of the 12 bytes of its data"),
        ("y.npy", lambda data: data[:20], "truncated"),
        ("y.npy", lambda data: data.replace(b"(3,)", b"(-3)"), "impossible shape"),
        ("model.tj", lambda data: data[:-1], "is truncated"),
        ("model.tj", lambda data: b"", "is truncated"),
        ("model.tj", lambda data: b"ONNX" + data, "not a tracejit graph file"),
        ("model.tj", lambda data: data[:8] + b"\x63" + data[9:], "is newer"),
        ("model.tj", lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:], "is corrupt"),
    ],
)
def test_damaged_files(name, damage, message):
    Path(name).write_bytes(damage(Path(name).read_bytes()))
    error = error_of("model.tj", "-i", "x.npy", "-i", "y.npy")
    assert error.startswith(f"tj-run: error: {name}: ")
    assert message in error


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("target", "cpu", "missing"),
    [("avx512", "Haswell", "avx512f"), ("avx2", "Nehalem", "avx2"), ("x86-64", "qemu64", None)],
)
def test_an_older_cpu_runs_the_file_or_names_what_it_lacks(target, cpu, missing):
    command = [BIN / "tj-opt", "--emit=file", f"--target={target}", "-o", "other.tj"]
    subprocess.run(command, input=shift.ir("traced"), text=True, check=True)
    done = tj_run("other.tj", "-i", "x.npy", "-i", "y.npy", prefix=["qemu-x86_64", "-cpu", cpu])
    if missing:
        assert done.returncode == 1
        assert re.search(f"compiled for {target}, and this CPU lacks .*{missing}", done.stderr)
    else:
        assert "f32[4] = 3 12 21 30" in done.stdout


def test_complex_numbers_in_either_byte_order():
    square = tj.trace(lambda z: z * z, capture_as_const=True)
    z = np.complex64([1 + 2j, 3j])
    square(z)
    square.dump("square.tj", output_names=["square"])
    np.save("z.npy", z.astype(">c8"))
    assert output_of("square.tj", "-i", "z.npy") == "square: c64[2] = (-3,4) (-9,0)\n"
    output_of("square.tj", "-i", "z.npy", "-o", "square.npy")
    np.testing.assert_array_equal(np.load("square.npy"), z * z, strict=True)
