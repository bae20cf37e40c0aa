"""`custom_op`, defined by a composite, a Python function and a C function."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import gpu
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tracejit as tj
import tracejit.functional as F
from tracejit.autodiff import GradManager

PACKAGE = Path(tj.__file__).parent
X = np.random.default_rng(0).standard_normal((4, 3), np.float32)
HERE = r"test_custom_ops\.py:\d+: "
DEVICES = ["cpu0", "gpu0"]

SOURCE = """
#include <stdio.h>
#include <tracejit/runtime.h>

static size_t count_of(const tj_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis)
    count *= tensor->shape[axis];
  return count;
}

// Gives alpha * x + y, and its sum.
int axpy(const tj_call *call) {
  if (call->inputs[0].dtype != TJ_F32) {
    snprintf(call->error, TJ_MAX_ERROR, "x must be float32");
    return 1;
  }
  const float *x = call->inputs[0].data, *y = call->inputs[1].data;
  float *out = call->outputs[0].data, *sum = call->outputs[1].data;
  const float alpha = (float)tj_find_attribute(call, "alpha")->floats[0];
  *sum = 0;
  for (size_t i = 0; i < count_of(&call->inputs[0]); ++i)
    *sum += out[i] = alpha * x[i] + y[i];
  return 0;
}

// Fails with all that it was told.
int describe(const tj_call *call) {
  char *at = call->error;
  at += sprintf(at, "device %d stream %zu", call->device, (size_t)call->stream);
  for (const tj_attribute *each = call->attributes; each != call->attributes + call->num_attributes; ++each) {
    at += sprintf(at, "; %s:%s", each->name, each->text);
    for (size_t i = 0; i < each->count; ++i)
      at += each->ints ? sprintf(at, " %lld", (long long)each->ints[i]) : sprintf(at, " %.1f", each->floats[i]);
  }
  return 1;
}
"""

log = []


@pytest.fixture(autouse=True)
def _clear_log():
    log.clear()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "libtest ops.so"
    command = ["clang-22", "-shared", "-fPIC", "-I", PACKAGE / "include", "-xc", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


def axpy_in(library):
    @tj.custom_op(outputs=lambda x, y, alpha: [x, ((), x.dtype)], library=library, pure=True)
    def axpy(x, y, *, alpha: float = 1.0): ...

    @axpy.gradient
    def _(inputs, outputs, grads, *, alpha):
        return alpha * (grads[0] + grads[1]), grads[0] + grads[1]

    return axpy


@tj.custom_op(outputs=lambda x, times: [((times * x.shape[0], x.shape[1]), x.dtype), (x.shape[:1], "int32")])
def repeat_rows(x, *, times: int):
    log.append(x.shape)
    return np.repeat(x, times, 0), x.argmax(1)


@tj.custom_op(outputs=lambda *values, label: None)
def note(*values, label: str):
    log.append((label, *(value.tolist() for value in values)))


@tj.custom_op(outputs=lambda x: x, pure=True)
def cube(x):
    log.append("cube")
    return x**3


def gradients(function, *arrays):
    tensors = [tj.Tensor(array) for array in arrays]
    with GradManager().attach(tensors) as manager:
        manager.backward(function(*tensors))
    return [tensor.grad.numpy() for tensor in tensors]


def test_a_composite_fuses_and_has_its_own_gradient():
    @tj.custom_op
    def quantize(x, bias=None, *, step=0.5):
        return F.floor((x if bias is None else x + bias) / step) * step

    @quantize.gradient
    def _(inputs, outputs, grads, *, step):
        return [grads[0] * step] * len(inputs)

    traced = tj.trace(lambda x: F.relu(quantize(x * 2, step=0.25)) + 1)
    for _ in range(4):
        assert_array_equal(traced(tj.Tensor(X)), np.maximum(np.floor(X * 8) / 4, 0) + 1)
    assert (traced.stats.kernels, traced.stats.body_runs) == (1, 2)
    assert "quantize (" in traced.explain()
    assert_array_equal(quantize(X, 1.0), np.floor((X + 1) * 2) / 2)
    assert_array_equal(gradients(lambda x: 3 * quantize(x), X)[0], np.full_like(X, 1.5))


def test_a_body_is_not_skipped_once_what_an_op_reaches_has_changed():
    settings = {"rows": 2}

    @tj.custom_op(outputs=lambda x: ((settings["rows"], 3), x.dtype))
    def head(x):
        return x[: settings["rows"]]

    traced = tj.trace(lambda x: head(x) + 1)
    for settings["rows"] in (2, 2, 2, 2, 3):
        assert_array_equal(traced(tj.Tensor(X)), X[: settings["rows"]] + 1)
    assert traced.stats.body_runs == 3


@pytest.mark.parametrize("device", DEVICES)
def test_a_python_function_runs_inside_one_graph_of_symbolic_sizes(device):
    @tj.trace(symbolic=True, symbolic_shape=True)
    def traced(x):
        rows, places = repeat_rows(x.T * 2, times=2)
        return rows + 1, places

    sizes = [3, 3, 3, 7, 0]
    for size in sizes:
        x = np.random.default_rng(size).standard_normal((5, size), np.float32)
        rows, places = traced(tj.Tensor(x, device=device))
        assert rows.device == device
        assert_array_equal(rows, np.repeat(x.T * 2, 2, 0) + 1)
        assert_array_equal(places.numpy(), x.argmax(0).astype(np.int32), strict=True)
    assert log == [(size, 5) for size in sizes]
    assert (traced.stats.compiles, traced.stats.body_runs) == (1, 2)
    assert "custom call: " in traced.explain()


@pytest.mark.parametrize("level", [0, 1, 2])
def test_effects_keep_their_order_and_number(level):
    weight = tj.Tensor(5.0)

    def body(total, row):
        note(weight, label="invariant")
        F.cond(row > 0, lambda: note(row, label="positive"), lambda: None)
        return total + row, None

    @tj.trace(opt_level=level, symbolic=True)
    def traced(x):
        note(label="twice")
        note(label="twice")
        repeat_rows(x[None], times=1)
        F.scan(body, 0.0, x)
        note(weight * 2, x, label="last")

    for _ in range(4):
        log.clear()
        traced(tj.Tensor([1.0, -2.0]))
        rounds = [("invariant", 5), ("positive", 1), ("invariant", 5)]
        assert log == [("twice",), ("twice",), (1, 2), *rounds, ("last", 10, [1, -2])]
    assert traced.stats.body_runs == 2


def test_pure_calls_are_merged_and_dropped():
    @tj.trace
    def traced(x):
        cube(x + 1)
        return cube(x) + cube(x)

    assert_allclose(traced(tj.Tensor(X)), 2 * X**3, rtol=1e-6)
    assert log == ["cube"]


@pytest.mark.parametrize("device", DEVICES)
def test_an_exception_reaches_the_caller_after_the_writes_before_it(device):
    class RefusalError(Exception):
        pass

    @tj.custom_op(outputs=lambda x: x)
    def refuse_negative(x):
        if x < 0:
            raise RefusalError(float(x))
        return x

    count = tj.Tensor(0, device=device)

    @tj.trace
    def traced(x):
        count[...] += 1
        checked = refuse_negative(x)
        count[...] += 10
        return checked

    for _ in range(3):
        assert traced(tj.Tensor(2.0, device=device)).item() == 2
    with pytest.raises(RefusalError, match=r"-1\.0"):
        traced(tj.Tensor(-1.0, device=device))
    assert (count.item(), traced.stats.body_runs) == (34, 2)


def test_no_effect_follows_a_failure():
    @tj.trace
    def traced(x, index):
        picked = x[index]
        note(label="too late")
        return picked + 1

    with pytest.raises(IndexError):
        traced(tj.Tensor(X), tj.Tensor([9]))
    assert not log


def test_a_python_function_may_use_tracejit_but_not_the_values_that_are_being_computed():
    state = tj.Tensor(X)

    @tj.custom_op(outputs=lambda x, reads_state: x)
    def nested(x, *, reads_state=False):
        return (F.exp(state if reads_state else x) + np.zeros(3, np.float32)).numpy()

    @tj.trace
    def traced(x, reads_state):
        state[...] += 1
        return nested(x, reads_state=reads_state).sum().item()

    assert_allclose(traced(tj.Tensor(X), False), np.exp(X).sum(), rtol=1e-6)
    with pytest.raises(tj.TraceError, match="pass that as an input"):
        traced(tj.Tensor(X), True)


def test_attributes_arrive_with_their_types(library):
    def declaration(
        x, *, flag: bool, size: int, scale: float, mode: str, dtype: np.dtype, axes: Sequence[int], none: list[float]
    ):
        log.append((flag, size, scale, mode, dtype, axes, none))

    given = {"flag": True, "size": np.int8(-3), "scale": 2, "mode": 'é"\n', "dtype": "int16", "axes": [2**40, 1]}
    options = {"outputs": lambda x, **_: None}
    tj.custom_op(declaration, **options)(X, **given, none=())
    assert repr(log) == repr([(True, -3, 2.0, 'é"\n', np.dtype("int16"), (2**40, 1), ())])

    describe = tj.custom_op(declaration, **options, library=library, symbol="describe")
    with pytest.raises(RuntimeError, match=HERE + "describe: ") as error:
        describe(X, **given, none=())
    told = 'device 0 stream 0; axes: 1099511627776 1; dtype: 2; flag: 1; mode:é"\n; none:; scale: 2.0; size: -3'
    assert str(error.value).endswith(told)
    for name, value in {"flag": 1, "size": 2.0, "scale": "1", "mode": "a\0", "dtype": "U2", "axes": 3}.items():
        with pytest.raises(TypeError, match=HERE + f"declaration: {name} must be"):
            describe(X, **(given | {name: value}), none=())


@pytest.mark.parametrize("device", DEVICES)
def test_a_c_function(library, device):
    axpy = axpy_in(library)
    out, total = axpy(tj.Tensor(X, device=device).T, np.ones((3, 4), np.float32), alpha=2)
    assert_array_equal(out, 2 * X.T + 1)
    assert_allclose(total.item(), (2 * X + 1).sum(), rtol=1e-6)
    with pytest.raises(RuntimeError, match=HERE + "axpy: x must be float32"):
        axpy(tj.Tensor([1], device=device), [1])


def test_a_gpu_function_gets_the_device_and_the_stream(library):
    describe = tj.custom_op(lambda x: ..., outputs=lambda x: x, library=library, gpu_symbol="describe")
    stream = gpu.new_stream()
    with tj.cuda.stream(stream), pytest.raises(RuntimeError, match=f"device 1 stream {stream}$"):
        describe(tj.Tensor(X, device="gpu0"))
    with pytest.raises((ValueError, RuntimeError), match="only a function for GPUs"):
        describe(X)


def test_gradients_of_host_calls(library):
    axpy = axpy_in(library)

    def loss(x, y):
        out, total = axpy(x, y, alpha=3)
        return (out * out).sum() + total

    dx, dy = gradients(loss, X, X + 1)
    assert_allclose(dy, 2 * (4 * X + 1) + 1, rtol=1e-5)
    assert_allclose(dx, 3 * dy, rtol=1e-6)
    with pytest.raises(tj.TraceError, match="cube has no gradient"):
        gradients(cube, X)


@tj.custom_op(outputs=lambda x: x)
def counted_exp(x):
    log.append("exp")
    return np.exp(x)


counted_exp.gradient(lambda inputs, outputs, grads: grads[0] * outputs[0])


def test_a_backward_pass_after_a_host_read_repeats_no_effect():
    def loss(x):
        scale, _ = F.scan(lambda total, row: (total + counted_exp(row), None), 0.0, tj.Tensor([0.0, 0.0]))
        y = counted_exp(x)
        note(label="read")
        z = y * y * scale
        assert z.sum().item() > 0
        return z

    assert_allclose(gradients(loss, X)[0], 4 * np.exp(2 * X), rtol=1e-5)
    assert log == ["exp"] * 3 + [("read",)]


def test_recomputation_repeats_no_effect():
    def chain(x, exp):
        for _ in range(12):
            x = F.tanh(exp(x) * x)
        return x

    traced = tj.trace(sublinear_memory_config=tj.jit.SublinearMemoryConfig())(
        tj.grad(lambda x: chain(x, counted_exp).sum())
    )
    actual = traced(tj.Tensor(X))
    assert log == ["exp"] * 12
    assert "tj.again" in traced.ir("traced")
    assert_allclose(actual, gradients(lambda x: chain(x, F.exp), X)[0], rtol=1e-3, atol=1e-7)


def test_the_gradient_of_a_loop_skips_or_refuses_effects(library):
    def through(step):
        return gradients(lambda x: F.scan(lambda total, row: (step(total, row), None), F.zeros(3), x)[0], X)[0]

    axpy = axpy_in(library)
    actual = through(lambda total, row: note(label="round") or axpy(total, row, alpha=2)[0])
    assert_array_equal(actual, np.repeat([[8], [4], [2], [1]], 3, 1))
    assert log == [("round",)] * 4
    with pytest.raises(tj.TraceError, match=r"counted_exp at .*test_custom_ops\.py:\d+ has effects"):
        through(lambda total, row: total + counted_exp(row))


def test_a_c_function_survives_dump_and_is_found_on_another_machine(library, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    (first / library.name).write_bytes(library.read_bytes())
    axpy = axpy_in(first / library.name)
    bias = tj.Tensor(X[0])

    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "batch"}}, check=True)
    def traced(x):
        return axpy(x, F.broadcast_to(bias * 2, x.shape), alpha=3)[0] - 1

    traced(tj.Tensor(X))
    traced.dump(tmp_path / "model.tj")
    assert_allclose(tj.load(tmp_path / "model.tj")(X[:2]), 3 * X[:2] + 2 * X[0] - 1, rtol=1e-5)
    for stage in ("traced", "plan"):
        subprocess.run([PACKAGE / "bin/tj-opt"], input=traced.ir(stage), text=True, check=True, capture_output=True)

    first.rename(second)
    np.save(tmp_path / "x.npy", X[:3])
    command = [PACKAGE / "bin/tj-run", "model.tj", "-i", "x.npy", "-o", "y.npy"]
    missing = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert missing.returncode == 1
    assert "axpy: libtest ops.so: cannot open" in missing.stderr
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"LD_LIBRARY_PATH": str(second)}, check=True)
    assert_allclose(np.load(tmp_path / "y.npy"), 3 * X[:3] + 2 * X[0] - 1, rtol=1e-5)


def test_what_cannot_hold_or_repeat_a_call_refuses_it(tmp_path):
    traced = tj.trace(lambda x: cube(x), capture_as_const=True)
    traced(tj.Tensor(X))
    line = traced.__wrapped__.__code__.co_firstlineno
    with pytest.raises(tj.TraceError, match=f"test_custom_ops.py:{line}: cube calls a Python function"):
        traced.dump(tmp_path / "model.tj")
    with pytest.raises(tj.TraceError, match=r"repeat the effects of .*" + HERE + "custom_call in note"):
        tj.trace(lambda x: note(x, label=""), check=True)(tj.Tensor(X))


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda x: x[0], {}, tj.ShapeError, r"output 0 has shape \(3,\), not \(4, 3\)"),
        (lambda x: (x, x), {}, ValueError, "gives 2 values for 1 outputs"),
        (lambda x: x * 1j, {}, TypeError, "complex64, which cannot become float32"),
        (lambda x: x, {"outputs": lambda x: x.shape}, TypeError, "a Tensor or a pair"),
        (lambda x: x, {"outputs": lambda x: ((-1,), "float32")}, ValueError, "negative size"),
        (lambda x, y: x, {}, TypeError, "missing a required argument: 'y'"),
        (lambda x, k=2: x, {}, TypeError, "an attribute follows"),
        (lambda x, *, k=None: x, {}, TypeError, "k must be annotated"),
        (lambda x: x, {"library": "libm.so.6", "symbol": "absent"}, RuntimeError, "undefined symbol: absent"),
        (lambda x: x, {"library": "libm.so.6", "outputs": None}, TypeError, "outputs must be a function"),
    ],
)
def test_mistakes_are_named(function, options, error, message):
    with pytest.raises(error, match=message):
        tj.custom_op(function, **({"outputs": lambda x: x} | options))(X)
