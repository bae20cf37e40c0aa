"""Faults that users of other compilers have reported, as they would show through `torch.compile`."""

import math

import pytest
import torch
import torch.nn.functional as N
from comparing import compiled
from torch import tensor
from torch.testing import assert_close

inf, nan = math.inf, math.nan
GRID = torch.arange(9.0).reshape(3, 3)
ONE = tensor([1.0])

# A function, and the arguments of its calls in turn. Each call must give just what PyTorch gives.
EXACT = {
    "frozen argument": (lambda x, i: x + i, [(ONE, i) for i in (1, 2, 3, 0.5, 1.5, 2.5)]),
    "frozen branch": (lambda x: x * 2 if x.any() else x - 1, [(ONE,), (ONE * 0,)]),
    "frozen size": (lambda x: torch.arange(x.shape[0]) + x, [(torch.ones(n),) for n in (3, 5, 8)]),
    "size 1 taken for a broadcast": (lambda x: x.sum(), [(tensor([5]),), (tensor([5, 6, 7]),)]),
    "one object in two slots": (lambda a, b: a - b, [(ONE, ONE), (ONE * 5, ONE * 2)]),
    "write overtakes read": (lambda x: (y := x.clone()).add_(y.flip(0)), [(torch.arange(5),)]),
    "unsound algebra": (lambda x: (x * 0, x - x, 1 / (x + 0)), [(tensor([inf, nan, -2, -0.0]),)]),
    "NaN lost in a vector": (lambda x: x.amax(1), [(torch.eye(40).masked_fill(torch.eye(40) > 0, nan),)]),
    "constant loses digits": (lambda x: x * (1 / 3), [(GRID,)]),
    "masked-out row": (lambda x: x.softmax(-1) @ GRID, [(torch.full((1, 3), -inf),)]),
    "half accumulator": (lambda x: (x.sum(), (x * 100).mean()), [(torch.ones(5000).half(),)]),
    "skipped wrap": (lambda x: (x + x).int(), [(tensor([200], dtype=torch.uint8),)]),
    "empty operand": (lambda a, b: a @ b, [(torch.ones(2, 0), torch.ones(0, 3))]),
    "wrapped bound": (lambda x: (x.clamp(0, 256), x.clamp(min=-1)), [(tensor([0, 100], dtype=torch.uint8),)]),
    "narrowed 0-d operand": (lambda x, scale: (x * scale, x / scale), [(tensor([0, 0.5]).half(), tensor(65536.0))]),
    "quotient of equals": (lambda x: (x / x, x.sum() / x.sum()), [(tensor([0, 0]),), (tensor([0, 2.0]).half(),)]),
    "half scatter": (lambda x: x[:2].scatter_add(0, x.long(), x), [(torch.ones(3000).half(),)]),
    "product overflows before its scale": (
        lambda x: torch.addmm(x, x, x, alpha=1 / 256),
        [(tensor([[256.0]]).half(),)],
    ),
    "sum of bools": (lambda x: (x.sum(dtype=torch.bool), x.prod(dtype=torch.bool)), [(tensor([0, 2]),)]),
    "size that wraps": (lambda x: x + x.shape[0], [(torch.ones(n, dtype=torch.uint8),) for n in (3, 5, 260)]),
    "strides of other bits": (lambda x: (x * 2).view(torch.int32).as_strided((2,), (2,)), [(GRID,)]),
    "0-d taken as 1-d": (lambda x: x + 1, [(tensor(2.0),)]),
    "layout assumed": (lambda x: x + 1, [(GRID,), (GRID.T,), (GRID[:1].expand(3, 3),), (GRID._neg_view(),)]),
}


@pytest.mark.parametrize("name", EXACT)
def test_each_call_is_exact_and_stays_so(name):
    function, calls = EXACT[name]
    ours, backend = compiled(function)
    results = [ours(*arguments) for arguments in calls * 2]
    assert_close(results, [function(*arguments) for arguments in calls * 2], rtol=0, atol=0, equal_nan=True)
    assert backend.functions


def test_a_changing_argument_is_not_compiled_for_each_value():
    ours, backend = compiled(lambda x, i: x + i)
    assert [ours(ONE, i).item() for i in range(2, 12)] == list(range(3, 13))
    assert sum(each.stats.compiles for each in backend.functions) <= 3


def test_a_captured_tensor_is_read_on_each_call():
    buffer = torch.ones(2)
    ours, _ = compiled(lambda x: (x + buffer, buffer.zero_())[0])
    assert [ours(ONE).tolist() for _ in range(2)] == [[2, 2], [1, 1]]


def test_sums_do_not_drift_and_variances_do_not_cancel():
    ours, _ = compiled(lambda x, y: (x.sum(0), N.layer_norm(y, (3,))))
    total, normal = ours(torch.full((1_000_000, 2), 0.1), tensor([30000.0, 30001, 30002]))
    assert_close(total, tensor([1e5, 1e5]), rtol=1e-6, atol=0)
    assert_close(normal, tensor([-1.2247, 0, 1.2247]), rtol=0, atol=1e-4)
