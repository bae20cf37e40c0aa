"""Small models of each kind, whole: they match PyTorch, and leave it nothing to compute."""

import pytest
import small_models
import torch
from comparing import compiled, from_file, largest_error, ops_in_torch

import tracejit as tj

ATTENTION_LAYERS = {"vit": 1, "bert": 1, "detr": 3, "whisper_encoder": 1, "swin": 3, "deberta": 1, "xlnet": 1}


@pytest.mark.parametrize("name", small_models.SMALL_MODELS)
def test_a_compiled_model_matches(name, device):
    model, inputs = small_models.build(name)
    model, inputs = model.to(device), {key: value.to(device) for key, value in inputs.items()}
    function, backend = compiled(model)
    torch.testing.assert_close(dict(function(**inputs)), dict(model(**inputs)), rtol=1e-4, atol=1e-4)
    assert backend.fallbacks == ops_in_torch(lambda: function(**inputs)) == []
    assert all(each.stats.body_runs == 1 for each in backend.functions)
    if device == "cpu" and name in ATTENTION_LAYERS:
        assert backend.functions[0].ir().count("tj.attend") == ATTENTION_LAYERS[name]


def test_longformer_with_global_tokens():
    model, inputs = small_models.with_global_tokens(*small_models.build("longformer"))
    function, backend = compiled(model)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert largest_error(function(**inputs), model(**inputs)) < 1e-5
    assert backend.fallbacks == []


def test_bert_is_one_file_for_all_sizes(tmp_path):
    model, inputs = small_models.build("bert")
    axes = {name: {0: "batch", 1: "length"} for name in inputs}
    graph = from_file(model, inputs, tmp_path / "bert.tj", dynamic_axes=axes)
    for rows, length in ((2, 12), (1, 7), (2, 100)):
        inputs = {name: value[:rows] for name, value in small_models.text(length).items()}
        assert largest_error(graph(**inputs), model(**inputs)) < 1e-5


def test_a_convolutional_model_is_one_file_for_all_sizes(tmp_path):
    model, inputs = small_models.build("resnet")
    graph = from_file(model, inputs, tmp_path / "resnet.tj", dynamic_axes={"pixel_values": {0: "batch", 3: "width"}})
    for shape in ((1, 3, 32, 32), (3, 3, 32, 45)):
        inputs = {"pixel_values": torch.randn(shape)}
        assert largest_error(graph(**inputs), model(**inputs)) < 1e-5


@pytest.mark.parametrize("options", [{"num_layers": 2, "bidirectional": True, "batch_first": True}, {"bias": False}])
@torch._dynamo.config.patch(allow_rnn=True)
def test_an_lstm_is_a_loop_in_the_graph(options):
    model, x = torch.nn.LSTM(5, 7, **options).eval(), torch.randn(3, 9, 5)
    state = model(x)[1]
    function, _ = compiled(model, fullgraph=True)
    assert largest_error(function(x, state), model(x, state)) < 1e-5
    assert ops_in_torch(lambda: function(x, state)) == []
    assert largest_error(list(tj.torch.export(model, x)(x)), model(x)) < 1e-5
