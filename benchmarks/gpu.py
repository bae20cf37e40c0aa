"""The cases and engines of the GPU's suites. Inputs are on the device already, and a call waits for its results."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.cases import CASES, Case, as_tuple
from benchmarks.engines import Call, import_torch
from benchmarks.workloads import KERNELS, Array, MakeArrays, Namespace, Results, boxes, nearest, normal, uniform

_REPEATS = 512


def _nearest_of_repeated(xp: Namespace, points: Array, centres: Array) -> Array:
    return np.tile(nearest(xp, points[: len(points) // _REPEATS], centres), _REPEATS)


# Inputs and results together have at least 256 MB.
_LARGE_INPUTS: dict[str, MakeArrays] = {
    "tiny": lambda: [normal(22 << 20), uniform(22 << 20)],
    "bias_gelu": lambda: [normal(32768, 1024), normal(1024)],
    "add_layernorm": lambda: [normal(32768, 768), uniform(32768, 768), normal(768), uniform(768)],
    "masked_softmax": lambda: [normal(512, 256, 256), uniform(256, 256)],
    "focal_loss": lambda: [normal(425984, 80), uniform(425984, 80)],
    "adam": lambda: [normal(10 << 20), uniform(10 << 20), normal(10 << 20), uniform(10 << 20)],
    "box_iou": lambda: [boxes(8000), boxes(8400)],
    "stencil": lambda: [normal(6144, 6144)],
    "standardize": lambda: [normal(131072, 256)],
    "nearest": lambda: [np.tile(normal(8192, 16), (_REPEATS, 1)), normal(64, 16)],
}

GPU_CASES = {
    "gpu-kernels": CASES["kernels"],
    "gpu-large": {
        name: Case(KERNELS[name][0], inputs, reference=_nearest_of_repeated if name == "nearest" else None)
        for name, inputs in _LARGE_INPUTS.items()
    },
    "gpu-copy": {"copy": Case(lambda xp, x: x.clone() if xp is not np else x, lambda: [normal(32 << 20)])},
    "gpu-matmul": {
        "4096x4096x4096_f16": Case(
            lambda xp, a, b: a @ b, lambda: [each.astype(np.float16) for each in normal(2, 4096, 4096)]
        )
    },
}

QUEUED_CALLS = {"gpu-kernels": 1, "gpu-large": 10, "gpu-copy": 10, "gpu-matmul": 10}
"""How many are started before the wait. Several keep the device busy, so that the host's time does not count."""


class _Engine(NamedTuple):
    start: Call
    wait: Callable[[Results], object]
    download: Callable[[Array], Array]


def _torch(case: Case, compiles: bool) -> _Engine:
    torch, xp = import_torch()
    torch.compiler.reset()
    function = torch.compile(case.function, dynamic=False, fullgraph=True) if compiles else case.function
    start = functools.partial(function, xp, *(torch.from_numpy(array).cuda() for array in case.inputs()))
    return _Engine(start, lambda _: torch.cuda.synchronize(), lambda tensor: tensor.cpu())


def _jax(case: Case) -> _Engine:
    import jax

    inputs = jax.block_until_ready(jax.device_put(case.inputs(), jax.devices("gpu")[0]))
    start = functools.partial(jax.jit(functools.partial(case.function, jax.numpy)), *inputs)
    return _Engine(start, lambda results: as_tuple(results)[0].block_until_ready(), np.asarray)


def _tracejit(case: Case) -> _Engine:
    import tracejit as tj

    inputs = [tj.Tensor(array, dtype=array.dtype, device="gpu0") for array in case.inputs()]
    start = functools.partial(tj.trace(case.function), tj.functional, *inputs)
    return _Engine(start, lambda _: tj.cuda.synchronize(), np.asarray)


_ENGINES: dict[str, Callable[[Case], _Engine]] = {
    "torch": functools.partial(_torch, compiles=False),
    "torch.compile": functools.partial(_torch, compiles=True),
    "jax.jit": _jax,
    "tracejit": _tracejit,
}


def on_gpu(engine: str, suite: str, name: str) -> tuple[Call, Callable[[Results], None]]:
    """A call that runs the case `QUEUED_CALLS` times, and the check of its results."""
    case, queued = GPU_CASES[suite][name], range(QUEUED_CALLS[suite])
    start, wait, download = _ENGINES[engine](case)

    def call() -> Results:
        for _ in queued:
            results = start()
        wait(results)
        return results

    return call, lambda results: case.check([download(result) for result in as_tuple(results)])


def traffic(suite: str, name: str) -> int:
    """The bytes of inputs and results, which is the least that any engine moves."""
    import tracejit as tj

    case = GPU_CASES[suite][name]
    inputs = case.inputs()
    results = inputs if suite == "gpu-copy" else as_tuple(tj.trace(case.function)(np, *inputs))
    return sum(array.nbytes for array in (*inputs, *results))
