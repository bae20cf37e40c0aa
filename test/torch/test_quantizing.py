"""`tj.quantization` with PyTorch's modules, and against its fake quantization."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tracejit as tj
from tracejit.quantization import quantize


def test_an_exported_module_is_quantized_and_dumped(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 10)).eval()
    x = torch.randn(4, 3, 6, 6)
    with pytest.raises(TypeError, match=r"what tracejit\.torch\.export makes"):
        quantize(model, [x])
    exported = tj.torch.export(model, x, dynamic_axes={"input": {0: "batch"}})
    fast, report = quantize(exported, [x], activations="static", smoothing=0)
    assert [layer.name for layer in report.layers] == ["0.weight", "3.weight"]

    for layer, (low, high) in zip(model[::3], (layer.range for layer in report.layers), strict=True):
        scales, step = layer.weight.flatten(1).abs().amax(1) / 127, (high - low) / 255
        zeros = torch.zeros(len(scales), dtype=torch.int32)
        layer.weight.copy_(torch.fake_quantize_per_channel_affine(layer.weight, scales, zeros, 0, -127, 127))
        grid = step, round(-low / step), 0, 255
        layer.register_forward_pre_hook(lambda _, x, grid=grid: torch.fake_quantize_per_tensor_affine(*x, *grid))
    fast.dump(tmp_path / "model.tj")
    assert_close(torch.from_dlpack(fast(x[:3])), model(x[:3]))
    assert_close(torch.from_numpy(tj.load(tmp_path / "model.tj")(input=x[:2].numpy())), model(x[:2]))
