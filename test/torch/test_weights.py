"""A packed weight is never stale."""

import gc

import numpy as np
import pytest
import torch
from comparing import compiled
from torch import nn
from torch.testing import assert_close


def is_packed(backend):
    return ["when the weights are bound" in function.explain() for function in backend.functions]


def make_layer():
    return nn.Linear(64, 48, bias=False)


CHANGES = {
    "in place": lambda layer: layer.weight[1, 2].add_(1),
    "through data": lambda layer: layer.weight.data[1, 2].add_(1),
    "through NumPy": lambda layer: layer.weight.detach().numpy()[1, 2:3].fill(5),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(48, 64)),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(48, 64))),
    "checkpoint": lambda layer: layer.load_state_dict(make_layer().state_dict()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen_and_packed_again(change):
    layer, x = make_layer(), torch.randn(9, 64)
    ours, backend = compiled(layer)
    for _ in range(5):
        assert_close(ours(x), layer(x))
    CHANGES[change](layer)
    assert_close(ours(x), layer(x))
    assert is_packed(backend) == [True]


@pytest.mark.parametrize("calls_before", [0, 1])
def test_a_write_through_a_lasting_numpy_view_is_seen(calls_before):
    layer, x = make_layer(), torch.randn(9, 64)
    ours, backend = compiled(layer)
    for _ in range(calls_before):
        ours(x)
    array = layer.weight.detach().numpy()
    for _ in range(6):
        assert_close(ours(x), layer(x))
        array[3, 7] += 100
    assert is_packed(backend) == [False]


def test_a_change_to_borrowed_memory_is_seen():
    layer, x, array = make_layer(), torch.randn(9, 64), np.ones((48, 64), np.float32)
    layer.weight.data = torch.from_numpy(array)
    ours, _ = compiled(layer)
    for change in (lambda: None, lambda: layer.weight[1, 2].add_(1), lambda: None, lambda: array.fill(3)):
        change()
        assert_close(ours(x), layer(x))


def test_unpacked_weights_are_read_where_they_lie():
    layer, x = make_layer(), torch.randn(9, 64)
    array = layer.weight.detach().numpy()
    ours, backend = compiled(layer, options={"pack_weights": False})
    for _ in range(2):
        assert_close(ours(x), layer(x))
        array[1, 2] += 1
    assert is_packed(backend) == [False]


@pytest.mark.parametrize("change", ["in place", "new parameter"])
def test_a_weight_that_keeps_changing_is_no_longer_packed(change):
    layer, x = make_layer(), torch.randn(9, 64)
    ours, backend = compiled(layer)
    for _ in range(6):
        assert_close(ours(x), layer(x))
        CHANGES[change](layer)
    assert is_packed(backend) == [False]


def test_models_that_share_a_graph_keep_their_own_weights_while_they_live():
    layers, x = [make_layer() for _ in range(4)], torch.randn(9, 64)
    ours, backend = compiled(lambda layer, x: layer(x))
    for place in [0, 1, 2, 3] * 2:
        assert_close(ours(layers[place], x), layers[place](x))
    assert is_packed(backend) == [True] * 4
    del layers[1:]
    gc.collect()
    assert len(backend.functions) == 1


def test_weights_made_in_inference_mode():
    with torch.inference_mode():
        layer, x = make_layer(), torch.randn(9, 64)
        ours, _ = compiled(layer)
        for _ in range(2):
            assert_close(ours(x), layer(x))
            layer.weight[1, 2] += 1


def test_a_buffer_that_the_model_changes():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = nn.Buffer(torch.zeros(2))

        def forward(self, x):
            self.count += 1
            return x * self.count

    model = Counter()
    ours, _ = compiled(model)
    assert [ours(torch.ones(2))[0].item() for _ in range(4)] == [1, 2, 3, 4]
    assert model.count.tolist() == [4, 4]


def test_folding_batch_norm_spares_a_shared_weight_and_follows_the_statistics():
    conv, norm, x = nn.Conv2d(1, 1, 1, bias=False), nn.BatchNorm2d(1, eps=1e-12).eval(), torch.ones(1, 1, 1, 1)
    conv.weight.fill_(2)
    norm.weight.fill_(3)
    ours, _ = compiled(lambda x: (norm(conv(x)), conv(x)))
    assert [result.item() for result in ours(x)] == [6, 2]
    norm.running_var.fill_(4)
    assert [result.item() for result in ours(x)] == [3, 2]


def test_batch_norm_after_a_grouped_transposed_convolution():
    model = nn.Sequential(nn.ConvTranspose2d(4, 6, 3, 2, groups=2), nn.BatchNorm2d(6, eps=0.1)).eval()
    for tensor in (model[1].weight, model[1].running_mean, model[1].running_var):
        tensor.uniform_(0.5, 2)
    x = torch.randn(1, 4, 5, 5)
    assert_close(compiled(model.to(memory_format=torch.channels_last))[0](x), model(x))
