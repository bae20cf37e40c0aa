"""`torch.compile` with this back end does what PyTorch does, to results, arguments and gradients."""

import copy
import math
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from comparing import compiled, ops_in_torch
from torch import nn
from torch.testing import assert_close

import tracejit as tj
from tracejit.torch import tensors


def test_the_entry_point_is_found_with_no_import(tmp_path):
    """tracejit is also the second LLVM in that process, where this one has it first."""
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    entries = settings["project"]["entry-points"]["torch_dynamo_backends"]
    (folder := tmp_path / "tracejit-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: tracejit\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[torch_dynamo_backends]\ntracejit = {entries['tracejit']}\n")
    script = """
import sys, torch
assert torch.compile(lambda x: x * 2 + 1, backend="tracejit")(torch.ones(2)).tolist() == [3, 3]
assert sys.modules["tracejit"].compiled_kernel_count() == 1
"""
    paths = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    environment = os.environ | {"PYTHONPATH": paths, "TRACEJIT_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_importing_registers_the_name():
    x = torch.randn(5)
    function = torch.compile(lambda x: x.sin() + 1, backend="tracejit")
    assert_close(function(x), x.sin() + 1)
    assert tj.torch.backend.functions[-1].stats.kernels == 1


def test_tensors_are_shared_both_ways(device):
    x = torch.randn(6, 4, device=device)[1:, ::2]
    back = tensors.give(tensors.share(x))
    assert (back.data_ptr(), back.stride(), back.device) == (x.data_ptr(), x.stride(), x.device)
    function, _ = compiled(lambda x: x * 2)
    assert_close(function(x), x * 2)
    assert ops_in_torch(lambda: function(x)) == []


def test_one_compile_serves_all_sizes(device):
    def function(x, y):
        rows, columns = x.shape
        joined = torch.cat([x, y]).reshape(-1)[1:] + torch.arange(2 * rows * columns, 1, -1.0, device=x.device)
        return joined / math.sqrt(columns), x[: rows // 2].softmax(-1), rows * 2

    ours, backend = compiled(function, dynamic=True)
    for shape in ((5, 3), (6, 40), (71, 9)):
        x, y = torch.randn(2, *shape, device=device)
        assert_close(ours(x, y), function(x, y))
    assert [(each.stats.compiles, each.stats.body_runs) for each in backend.functions] == [(1, 1)]


def test_an_op_with_no_lowering_runs_in_pytorch_and_is_logged(caplog, device):
    def function(x):
        h = (x.T * 2).abs()
        return torch.lgamma(h[1:]).T.sum(0) + h[0, 0], torch.fft.fft(h).abs() + 1

    x = torch.randn(4, 5, device=device)
    ours, backend = compiled(function)
    assert_close(ours(x), function(x))
    assert "no lowering for aten.lgamma.default, so it runs in PyTorch" in caplog.text
    assert backend.fallbacks[0] == "aten.lgamma.default"
    assert "aten.abs.default on torch.complex64" in backend.fallbacks
    assert len(backend.functions) == 2


def test_branches_of_torch_cond_run_in_pytorch():
    ours, backend = compiled(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1, fullgraph=True)
    for x, branch in ((torch.ones(3), torch.sin), (-torch.ones(3), torch.cos)):
        assert_close(ours(x), branch(x * 2) + 1)
    assert backend.fallbacks == ["cond"]


def test_random_draws_are_pytorchs_own():
    def function(x):
        return nn.functional.dropout(x + torch.rand(50), 0.5) * torch.randn_like(x)

    ours, x = compiled(function)[0], torch.ones(50)
    draws = []
    for each in (ours, function):
        torch.manual_seed(1)
        draws.append([each(x) for _ in range(3)])
    assert_close(*draws)


def test_arguments_are_changed_in_place(device):
    def function(x, y):
        x[1:] += y.mul_(2)[:-1] + 1
        return x.sum()

    ours, _ = compiled(function)
    for make in (
        lambda base: (base[0], base[1]),
        lambda base: (base[0], base[0]),
        lambda base: (base[0, 1:], base[0, :-1]),
    ):
        mine, theirs = (torch.arange(12.0, device=device).reshape(2, 6) for _ in range(2))
        assert_close(ours(*make(mine)), function(*make(theirs)))
        assert_close(mine, theirs)


def test_results_share_memory_only_where_pytorchs_do():
    def function(x):
        h = x.T + 1
        return x[1], h, h[:, 1:], x.clone(), x.T + 1, torch.ones(3)

    ours, x = compiled(function)[0], torch.randn(3, 4)
    for _ in range(3):
        mine, theirs = x.clone(), x.clone()
        results = ours(mine), function(theirs)
        for each in results:
            for amount, result in enumerate(each, 1):
                result.add_(amount)
        assert_close((mine, results[0]), (theirs, results[1]))
        assert [result.stride() for result in results[0]] == [result.stride() for result in results[1]]


def test_as_strided_of_an_argument_sees_all_its_storage():
    base = torch.arange(10.0)
    ours, backend = compiled(lambda x: x.as_strided((4,), (2,)) + 1)
    assert_close(ours(base[2:4]), base[2::2] + 1)
    assert "storage" in backend.fallbacks[0]


def test_training_gives_pytorchs_gradients_and_statistics(device):
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 3)).to(device)
    twin = copy.deepcopy(model)
    ours, backend = compiled(model)
    for _ in range(3):
        x = torch.randn(5, 2, 8, device=device)
        for function, owner in ((ours, model), (twin, twin)):
            owner.zero_grad()
            with torch.enable_grad():
                function(x).square().mean().backward()
            for weight in owner.parameters():
                weight -= 0.1 * weight.grad
        assert_close([each.grad for each in model.parameters()], [each.grad for each in twin.parameters()])
        assert_close(model.state_dict(), twin.state_dict())
    assert backend.fallbacks == ["aten.convolution_backward.default"]


def test_gradients_through_attention():
    q = torch.randn(1, 2, 5, 8, requires_grad=True)
    attend = nn.functional.scaled_dot_product_attention
    with torch.enable_grad():
        results = [each(q, q * 2, q, is_causal=True) for each in (compiled(attend)[0], attend)]
        assert_close(*(torch.autograd.grad(result.square().sum(), q) for result in results))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v: (q @ k.mT / 3).softmax(-1) @ v,
        lambda q, k, v: torch.einsum("bnij,bnjd->bind", torch.einsum("bnid,bnjd->bnij", q, k).softmax(3), v),
        lambda q, k, v: nn.functional.scaled_dot_product_attention(q, k, v, q[..., :1] > k[:, :, None, :, 0]),
        lambda q, k, v: nn.functional.scaled_dot_product_attention(q[0], k[0], v[0], is_causal=True),
    ],
    ids=["matmul", "einsum", "masked", "three axes"],
)
def test_attention_is_recognized_however_it_is_written(attend, dynamic):
    q, k, v = (torch.randn(2, 3, 20, 16) for _ in range(3))
    ours, backend = compiled(attend, dynamic=dynamic)
    assert_close(ours(q, k, v), attend(q, k, v))
    assert backend.functions[0].ir().count("tj.attend") == 1


def test_errors_and_kernels_name_the_models_line():
    def function(table, index):
        return table[index]

    ours, backend = compiled(function)
    line = f"test_compile.py:{function.__code__.co_firstlineno + 1}: "
    with pytest.raises(IndexError, match=line):
        ours(torch.ones(3), torch.tensor([3]))
    ours(torch.ones(3), torch.tensor([2]))
    assert line in backend.functions[0].explain()


def test_threads_each_get_their_own_result():
    model = nn.Linear(64, 64).requires_grad_(False)
    ours, inputs = compiled(model)[0], torch.randn(32, 9, 64)
    with torch.enable_grad():  # As in a new thread.
        ours(inputs[0])
    with ThreadPoolExecutor(8) as pool:
        assert_close(torch.stack(list(pool.map(ours, inputs))), model(inputs))


def test_options_reach_the_trace():
    ours, backend = compiled(lambda x: (x + 1).tanh() * x, options={"opt_level": 0, "profiling": True})
    ours(torch.randn(4))
    assert len(backend.functions[0].get_profile()["profiler"]) >= 3
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=r"must be one of 'pack_weights'.*not 'fast'"):
        compiled(lambda x: x + 2, options={"fast": True})[0](torch.randn(4))


def test_disabling_leaves_all_to_pytorch(monkeypatch):
    monkeypatch.setenv("TRACEJIT_DISABLE", "1")
    ours, backend = compiled(lambda x: x + 1)
    assert (ours(torch.ones(1)).item(), backend.functions) == (2, [])
