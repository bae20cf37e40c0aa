"""tj-run on dumped files and on .npy files as NumPy writes them."""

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


def test_info_help_and_bench():
    assert output_of("model.tj", "--info").startswith(
        "input x: f32[batch, 3]\ninput y: f32[3]\noutput sum: f32[batch, 3]"
    )
    assert "tj-run model.tj --input x=x.npy" in output_of("--help")
    printed = output_of("model.tj", "-i", "x.npy", "-i", "y.npy", "--bench", "--seconds", 0.01, "--threads", 3)
    assert re.search(r"median [\d.]+ us, .*threads: 3", printed)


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
        (["-i", "x.npy", "-i", "y.npy", "-i", "y.npy"], "no input is left for 'y.npy'"),
        (["-i", "x.npy", "-i", "x.npy"], "argument 'y': expected f32[3], got f32[4, 3]"),
        (["-i", "x.npy", "-i", "none.npy"], "none.npy: No such file"),
        (["-i", "x.npy", "-i", "model.tj"], "model.tj: not an .npy file"),
        (["-i", "x.npy", "-i", "y.npy", "-o", "z=z.npy"], "no output 'z'; it has sum, rows"),
        (["-i", "x.npy", "-i", "y.npy", "-o", "none/z.npy"], "none/z.npy: cannot write"),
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
