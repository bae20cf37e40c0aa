"""Each engine turns a case into a call with no arguments, set up as its own users would for speed."""

from __future__ import annotations

import functools
import os
import types
import warnings
from collections.abc import Callable

import numpy as np

from benchmarks.cases import Case
from benchmarks.workloads import Array, Namespace, Results

Call = Callable[[], Results]


def _threads() -> int:
    return len(os.sched_getaffinity(0))


def numpy(case: Case) -> Call:
    return functools.partial(case.function, np, *case.inputs(), *case.weights())


@functools.cache
def import_torch() -> tuple[types.ModuleType, Namespace]:
    """PyTorch, and a namespace that gives its functions NumPy's names."""
    import torch

    torch.set_num_threads(_threads())
    torch.set_grad_enabled(False)
    xp: Namespace = types.ModuleType("torch_as_numpy")
    for name in "abs clip cos exp log maximum mean minimum sin sqrt sum tanh where".split():
        setattr(xp, name, getattr(torch, name))
    xp.max, xp.min = torch.amax, torch.amin
    return torch, xp


def _torch_module(case: Case) -> tuple[Callable[..., Results], tuple[Array, ...]]:
    torch, xp = import_torch()

    class Model(torch.nn.Module):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.weights = torch.nn.ParameterList(map(torch.from_numpy, case.weights()))

        def forward(self, *inputs: Array) -> Results:
            return case.function(xp, *inputs, *self.weights)

    return Model().eval(), tuple(map(torch.from_numpy, case.inputs()))


def torch_eager(case: Case) -> Call:
    torch, xp = import_torch()
    return functools.partial(case.function, xp, *map(torch.from_numpy, case.inputs() + case.weights()))


def check_inductor() -> None:
    """When its probe of the CPU fails, Inductor writes scalar code without a word."""
    torch, _ = import_torch()
    from torch._inductor import cpu_vec_isa

    chosen, best = str(cpu_vec_isa.pick_vec_isa()), torch.backends.cpu.get_cpu_capability().lower()
    if best not in chosen:
        raise RuntimeError(f"torch.compile would use {chosen}, on a CPU that has {best}")


def torch_compile(case: Case) -> Call:
    torch, xp = import_torch()
    check_inductor()
    torch.compiler.reset()
    if not case.weights():
        compiled = torch.compile(case.function, dynamic=False, fullgraph=True)
        return functools.partial(compiled, xp, *map(torch.from_numpy, case.inputs()))
    model, inputs = _torch_module(case)
    with torch._inductor.config.patch(freezing=True):  # Freezing packs the weights.
        compiled = torch.compile(model, dynamic=False, fullgraph=True)
        compiled(*inputs)
    return functools.partial(compiled, *inputs)


def import_jax() -> Namespace:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jax_jit(case: Case) -> Call:
    jax = import_jax()
    inputs, weights = jax.block_until_ready(jax.device_put((case.inputs(), case.weights())))
    compiled = jax.jit(lambda *inputs: case.function(jax.numpy, *inputs, *weights))

    def call() -> Results:
        results = compiled(*inputs)
        (results[0] if type(results) is tuple else results).block_until_ready()
        return results

    return call


def onnx_runtime(case: Case) -> Call:
    import onnxruntime

    torch, _ = import_torch()
    with warnings.catch_warnings(action="ignore"):
        model = torch.onnx.export(*_torch_module(case), verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    feed = {each.name: array for each, array in zip(session.get_inputs(), case.inputs(), strict=True)}
    return functools.partial(session.run, [each.name for each in session.get_outputs()], feed)


def tracejit(case: Case) -> Call:
    import tracejit as tj

    function, weights = case.function, [tj.Tensor(weight) for weight in case.weights()]
    if not weights:
        return functools.partial(tj.trace(function), np, *case.inputs())
    return functools.partial(tj.trace(lambda *inputs: function(np, *inputs, *weights)), *map(tj.Tensor, case.inputs()))


def tracejit_eager(case: Case) -> Call:
    import tracejit as tj

    return functools.partial(case.function, tj.functional, *map(tj.Tensor, case.inputs()))


ENGINES: dict[str, Callable[[Case], Call]] = {
    "numpy": numpy,
    "torch": torch_eager,
    "torch.compile": torch_compile,
    "jax.jit": jax_jit,
    "onnxruntime": onnx_runtime,
    "tracejit": tracejit,
    "tracejit.eager": tracejit_eager,
}
