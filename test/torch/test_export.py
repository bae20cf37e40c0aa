"""`tj.torch.export`, and the files that it gives."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tracejit as tj


def module_of(forward):
    return type("Model", (nn.Module,), {"forward": forward})()


def test_a_file_has_the_models_names_and_a_copy_of_its_weights(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 3)

        def forward(self, x, scale, *, shift):
            return {"scores": self.layer(x) * scale + shift, "best": x.argmax(1), "nothing": None, "same": x}

    model, x, shift = Model(), torch.randn(2, 4), torch.tensor([2**40, 0, 1])
    expected = model(x, 2.0, shift=shift)
    exported = tj.torch.export(model, (x, 2.0), {"shift": shift})
    model.layer.weight.zero_()
    assert exported.dump(tmp_path / "model.tj", keep_param_name=True).params == ["layer.weight", "layer.bias"]
    graph = tj.load(tmp_path / "model.tj")
    assert [port.name for port in graph.inputs + graph.outputs] == ["x", "shift", "scores", "best", "same"]
    for results in (graph(x, shift), exported(x.numpy(), shift=shift.numpy()), exported(x, shift)):
        assert_close([torch.from_dlpack(each) for each in results], [expected[key] for key in exported.output_names])
    assert "tj.matmul" in exported.ir("traced")


def test_a_dynamic_axis_takes_any_size_even_from_an_example_of_one(tmp_path):
    model = module_of(lambda self, x: (torch.arange(x.shape[0]) + x).reshape(-1, 1) * x.shape[0] ** -0.5)
    exported = tj.torch.export(model, torch.ones(1), dynamic_axes={"x": {0: tj.Dim("n", max=9)}})
    exported.dump(tmp_path / "model.tj")
    graph = tj.load(tmp_path / "model.tj")
    for x in map(torch.randn, (1, 3, 5)):
        assert_close(torch.from_numpy(graph(x)), model(x))
        assert_close(torch.from_dlpack(exported(x)), model(x))
    assert exported.stats.compiles == 1
    with pytest.raises(tj.ShapeError, match="9"):
        graph(np.ones(10, np.float32))


@pytest.mark.parametrize(
    "model",
    [
        nn.UpsamplingBilinear2d(scale_factor=2),
        nn.Upsample(scale_factor=0.5, mode="bilinear"),
        nn.Upsample(scale_factor=2, mode="bicubic", align_corners=True),
        nn.Upsample(scale_factor=1.5),
        nn.AdaptiveAvgPool2d((4, 5)),
        nn.AdaptiveAvgPool3d((1, 3, 7)),
    ],
    ids=repr,
)
def test_images_of_any_size_are_resized(model, tmp_path):
    axes = {"input": {2: "h", 3: "w"}}
    tj.torch.export(model, torch.ones(1, 2, 8, 10), dynamic_axes=axes).dump(tmp_path / "model.tj")
    graph = tj.load(tmp_path / "model.tj")
    for x in (torch.randn(1, 2, *size) for size in [(8, 10), (13, 7), (2, 3), (5, 34)]):
        assert_close(torch.from_numpy(graph(x.numpy())), model(x))


@pytest.mark.parametrize(
    "is_special, size",
    [(lambda n: n == 1, 1), (lambda n: n > 6, 8), (lambda n: n % 2 == 1, 5), (lambda n: (n == 3) | (n == 7), 7)],
)
def test_sizes_that_take_another_branch_are_refused(is_special, size, tmp_path):
    model = module_of(lambda self, x: x + 1 if is_special(x.shape[0]) else x - 1)
    exported = tj.torch.export(model, torch.ones(4), dynamic_axes={"x": {0: "n"}})
    exported.dump(tmp_path / "model.tj")
    for function in (exported, tj.load(tmp_path / "model.tj")):
        assert function(torch.ones(6)).tolist() == [0] * 6
        with pytest.raises(tj.ShapeError):
            function(torch.ones(size))


def test_what_pytorch_assumes_without_a_condition_is_checked(tmp_path):
    axes = {"x": {0: "n"}}
    model = module_of(lambda self, x: x.squeeze().sum(0) if len(x.shape) and x.shape[0] > 0 else x.new_ones(4))
    exported = tj.torch.export(model, torch.ones(3, 1, 4), dynamic_axes=axes)
    exported.dump(tmp_path / "model.tj")
    for function in (exported, tj.load(tmp_path / "model.tj")):
        assert function(torch.ones(2, 1, 4)).tolist() == [2] * 4
        for rows in (0, 1):
            with pytest.raises(tj.ShapeError):
                function(torch.ones(rows, 1, 4))
    by_rank = module_of(lambda self, x: x * x.squeeze(0).dim())
    with pytest.raises(tj.ShapeError):
        tj.torch.export(by_rank, torch.ones(3, 4), dynamic_axes=axes)(torch.ones(1, 4))
    with pytest.raises(tj.ShapeError, match="squeeze"):
        tj.torch.export(by_rank, torch.ones(1, 4), dynamic_axes=axes)
    flattened = tj.torch.export(module_of(lambda self, x: x.T.reshape(-1)), torch.zeros(()).expand(2, 2))
    assert flattened(torch.arange(4.0).view(2, 2)).tolist() == [0, 2, 1, 3]
    picked = tj.torch.export(module_of(lambda self, x: x.nonzero().squeeze()), torch.ones(3))
    assert picked(torch.tensor([1.0, 0, 1])).tolist() == [0, 2]
    with pytest.raises(AssertionError, match="squeeze"):
        picked(torch.tensor([1.0, 0, 0]))


def test_inputs_and_results_keep_their_order_and_names():
    model = module_of(lambda self, X, b, *, c, d: {"p/3": X * 2 - b, "p-3": c - d})
    one, given = torch.ones(2), [torch.tensor([2.0**i] * (2 if i else 1)) for i in range(4)]
    exported = tj.torch.export(model, kwargs=dict.fromkeys(["d", "c", "b", "X"], one))
    assert exported.input_names == ["X", "b", "c", "d"]
    assert [each.tolist() for each in exported(one, *given[1:])] == [[0, 0], [-4, -4]]
    dynamic = tj.torch.export(module_of(lambda self, X: X + 1), one, dynamic_axes={"X": {0: "n"}})
    negated = torch.tensor([1j, 2j, 4j]).conj().imag
    assert dynamic(X=negated).tolist() == [0, -1, -3]
    assert dynamic.stats.compiles == 1


def test_sizes_that_depend_on_data_stay_in_the_file(tmp_path):
    model = module_of(
        lambda self, x: (x[x > 0] * 2, x.nonzero(), torch.ones((x > 0).sum().item()), x * x.long().min().item())
    )
    tj.torch.export(model, torch.ones(4)).dump(tmp_path / "model.tj")
    x = torch.tensor([1.0, 0, -1, 3])
    assert_close(tuple(map(torch.from_numpy, tj.load(tmp_path / "model.tj")(x))), model(x))


def test_other_shapes_and_dtypes_are_refused():
    exported = tj.torch.export(nn.ReLU(), torch.ones(4))
    with pytest.raises(tj.ShapeError, match=r"'input' must have the shape \(4,\), not \(5,\)"):
        exported(torch.ones(5))
    with pytest.raises(TypeError, match="exported for float32 in 'input', not float64"):
        exported(torch.ones(4).double())


def test_what_cannot_be_exported_is_named():
    x = torch.ones(2, 3)
    with pytest.raises(NotImplementedError, match=r"aten\.digamma\.default, aten\.lgamma\.default"):
        tj.torch.export(module_of(lambda self, x: x.lgamma().digamma()), x)
    with pytest.raises(tj.TraceError, match=r"changes running_mean, .*eval\(\)"):
        tj.torch.export(nn.BatchNorm1d(3), x)
    with pytest.raises(ValueError, match="dynamic_axes names 'y'"):
        tj.torch.export(nn.ReLU(), x, dynamic_axes={"y": {0: "n"}})
    with pytest.raises(ValueError, match="axis 2 of 'input', which has 2 axes"):
        tj.torch.export(nn.ReLU(), x, dynamic_axes={"input": {2: "n"}})
    with pytest.raises(TypeError, match=r"takes a torch\.nn\.Module, not a function"):
        tj.torch.export(lambda x: x, x)
