"""Builds the runtime alone with GCC for AArch64, and runs NEON code under QEMU. NumPy gives the expected values."""

import shutil

import ml_dtypes
import numpy as np
import pytest
from deployed import PACKAGE, ROOT, Network, normal, run
from scipy import special

import tracejit as tj
import tracejit.functional as F

COMPILER = "aarch64-linux-gnu-g++"
FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, 1.5, 2.5, 1e-7, 6e4]
UNARY = "exp expm1 log log1p sqrt sin cos tan tanh arctan arcsin sinh floor ceil rint trunc abs sign isnan".split()
BINARY = "add subtract multiply maximum minimum floor_divide remainder less equal".split()


def build_runner(folder):
    """From a copy, so that nothing else of the project is within reach."""
    source, prefix = shutil.copytree(ROOT / "runtime", folder / "runtime"), folder / "installed"
    settings = {"SYSTEM_NAME": "Linux", "SYSTEM_PROCESSOR": "aarch64", "CXX_COMPILER": COMPILER, "UNITY_BUILD": "ON"}
    settings |= {"UNITY_BUILD_BATCH_SIZE": 0, "BUILD_TYPE": "None", "INSTALL_PREFIX": prefix}
    run("cmake", "-S", source, "-B", folder / "build", "-GNinja", *(f"-DCMAKE_{k}={v}" for k, v in settings.items()))
    run("cmake", "--build", folder / "build", "--target", "install")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltracejit_runtime"]
    run(COMPILER, ROOT / "test/deploy/RawRunner.cpp", *flags, "-o", folder / "runner")
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", folder / "runner"]


def numpy_cases():
    """Each is a function that also runs in plain NumPy, and its arguments. The sizes leave tails."""
    rng = np.random.default_rng(0)
    for dtype in FLOATS:
        x = np.concatenate([SPECIAL, rng.standard_normal(91) * 3]).astype(dtype)
        y = rng.permutation(x)
        yield lambda x: [getattr(np, name)(x) for name in UNARY], x
        yield lambda x, y: [getattr(np, name)(x, y) for name in [*BINARY, "divide", "power", "arctan2"]], x, y
        yield lambda x: [x.astype(other) for other in [*FLOATS, bool]], x
        yield lambda x: [x.astype(other) for other in INTEGERS], rng.uniform(0, 127, 37).astype(dtype)
        m = rng.uniform(0.5, 1, (37, 53)).astype(dtype)
        yield lambda m: [f(m, axis=axis) for f in (np.mean, np.max, np.argmin) for axis in (0, 1, None)], m
        yield lambda m: [m.T * 2, m[::-1, ::2] + 1, np.concatenate([m, m], 1), np.pad(m, 2)], m
        for rows, depth, columns in [(1, 70, 33), (37, 53, 1), (29, 400, 67)]:
            a, b = (rng.uniform(0, 1, shape).astype(dtype) for shape in [(rows, depth), (depth, columns)])
            copy = b.copy()
            yield lambda a, b, frozen=copy: [a @ b, np.tanh(a @ frozen / 99), b.T @ a.T], a, b
    for dtype in INTEGERS:
        x, y = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 67), dtype)
        y[:3] = 0, 1, 7
        yield lambda x, y: [*(getattr(np, name)(x, y) for name in BINARY), x ^ y, x >> (y & 15), x << (y & 15)], x, y
        yield lambda x: [x.sum(), x.cumsum(), x.argmax(), *(x.astype(other) for other in [*INTEGERS, *FLOATS])], x
    for dtype in [np.float32, np.float64, np.int32, np.uint64]:
        for count in (7, 61, 3001):
            x = rng.integers(0, 1000, count).astype(dtype)
            yield lambda x: [np.sort(x), np.argsort(x, kind="stable"), np.searchsorted(np.sort(x), x), x[x > 500]], x
    z = (normal(19) + 1j * normal(19, seed=1)).astype(np.complex64)
    yield lambda z: [z * z, np.exp(z), np.abs(z)], z
    places = rng.integers(-37, 37, 50)
    yield lambda m, places: [m[places], m[:, places], np.bincount(abs(places))], normal(37, 53), places
    yield (
        lambda m: [np.exp(m).sum(1), m.cumsum(0)],
        rng.uniform(0, 1, (300, 700)).astype(np.float32),
    )  # For the workers.


def tensor_cases():
    """Each is a function of Tensors, its arguments, and what it must give."""
    q, k, v = normal(3, 2, 2, 21, 16)
    weights = special.softmax(q @ k.swapaxes(-1, -2) / 4, axis=-1)
    yield lambda q, k, v: [F.softmax(q @ k.transpose(0, 1, 3, 2) / 4, axis=-1) @ v], (q, k, v), [weights @ v]
    yield lambda x: [F.gelu(x)], (q,), [q * np.float32(0.5) * (1 + special.erf(q * np.float32(0.5**0.5)))]
    narrow = q.astype(ml_dtypes.bfloat16).astype(np.float32)
    yield lambda x: [x.astype("bfloat16").astype("float32")], (q,), [narrow]
    yield (
        lambda x: [F.while_loop(lambda y: y.max() < 100, lambda y: y * 2, x)],
        (np.float32([1, 3]),),
        [np.float32([64, 192])],
    )
    steps, matrix = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in [(9, 64), (64, 21)])
    weight, sums = tj.Tensor(matrix, dtype="int8"), steps.astype(np.int32) @ matrix.astype(np.int32)
    yield lambda x: [x.astype("int8").astype("int32") @ weight.astype("int32")], (steps.astype(np.int32),), [sums]
    rows = steps.astype(np.float32)
    yield lambda x: [x @ (F.clip(weight, -8, 7).astype("float32") * 2)], (rows,), [rows @ matrix.clip(-8, 7) * 2]
    for size in (1, 3):  # The larger kernel goes through Winograd's transforms.
        images, kernel = normal(2, 32, 14, 14), normal(48, 32, size, size, seed=1) / 16
        windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), (2, 3))
        expected = np.einsum("nchwij,ocij->nohw", windows, kernel)
        yield lambda x, kernel=tj.Tensor(kernel): [F.conv2d(x, kernel)], (images,), [expected]  # noqa: B008


def emulate(runner, path, arrays, like, target="neon"):
    path.with_suffix(".tj.in").write_bytes(b"".join(array.tobytes() for array in arrays))
    assert run(*runner, path) == f"{target}\n"
    rest, results = path.with_suffix(".tj.out").read_bytes(), []
    for array in map(np.asarray, like):
        results.append(np.frombuffer(rest[: array.nbytes], array.dtype).reshape(array.shape))
        rest = rest[array.nbytes :]
    assert not rest
    return results


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_neon(tmp_path):
    """One test, as all its cases need the build."""
    runner, path = build_runner(tmp_path), tmp_path / "case.tj"
    cases = [(function, arrays, arrays, function(*arrays)) for function, *arrays in numpy_cases()]
    cases += [(function, arrays, map(tj.Tensor, arrays), expected) for function, arrays, expected in tensor_cases()]
    for function, arrays, arguments, expected in cases:
        traced = tj.trace(function, capture_as_const=True)
        traced(*arguments)
        traced.dump(path, targets="neon")
        for place, (result, wanted) in enumerate(zip(emulate(runner, path, arrays, expected), expected, strict=True)):
            case = f"result {place} of line {function.__code__.co_firstlineno}, for {arrays[0].dtype}"
            if result.dtype.kind in "fc":
                tolerance = 4 * np.finfo(result.dtype).eps * (1 if result.dtype == np.float16 else 25)
                np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance, err_msg=case)
            else:
                np.testing.assert_array_equal(result, wanted, err_msg=case)

    # There the weights are folded and packed as the file is loaded.
    net = Network(0)
    traced = tj.trace(net, capture_as_const=True)
    traced(tj.Tensor(normal(3, 3, 6, 6)))
    traced.dump(path, targets=["cuda", "avx2", "neon"], refittable=True)
    net.check(lambda x: emulate(runner, path, [x], [np.empty((3, 1), np.float32)])[0])

    check_byte_dots(runner, path)


def check_byte_dots(runner, path):
    """One file takes them where the CPU has them, and gives the same sums elsewhere."""
    rng = np.random.default_rng(0)
    rows, matrix = rng.integers(0, 256, (37, 160), np.uint8), rng.integers(-128, 128, (160, 75), np.int8)
    weight, sums = tj.Tensor(matrix, dtype="int8"), rows.astype(np.int32) @ matrix.astype(np.int32)
    traced = tj.trace(lambda x: x.astype("int32") @ weight.astype("int32"), capture_as_const=True)
    traced(tj.Tensor(rows, dtype="uint8"))
    assert "usdot" in run(PACKAGE / "bin/tj-opt", "--emit=asm", "--target=neon-i8mm", input=traced.ir("traced"))
    traced.dump(path, targets=["neon", "neon-i8mm"])
    for cpu, target in [("max", "neon-i8mm"), ("cortex-a72", "neon")]:
        (result,) = emulate([runner[0], "-cpu", cpu, *runner[1:]], path, [rows], [sums], target)
        np.testing.assert_array_equal(result, sums)
