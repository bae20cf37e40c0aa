import json

import numpy as np
import pytest
from quantized_models import Perceptron, normal

import tracejit.module as M
from tracejit.quantization import quantize

X = (normal(256, 64) + 5) * np.where(np.arange(64) == 0, 50, 1).astype(np.float32)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / "net.json"
    return path, *quantize(Perceptron(), [X], activations="static", cache=path)


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_it_gives_the_same_model_with_no_data(calibrated, tmp_path, encoding, newline):
    path, fast, report = calibrated
    (tmp_path / "copy.json").write_text(path.read_text(), encoding, newline=newline)
    again = quantize(Perceptron(), cache=tmp_path / "copy.json")
    assert again.report == report and report.layers[0].center and report.layers[0].smoothing
    np.testing.assert_array_equal(again.model(X).numpy(), fast(X).numpy())


@pytest.mark.parametrize(
    "change, message",
    [
        ({"range": [1, 2]}, "range must be null or two numbers with zero between them, not"),
        ({"range": ["-1,5", 2]}, "range must be"),
        ({"range": [-1, float("nan")]}, "range must be"),
        ({"range": None}, "static activations need a range"),
        ({"smoothing": [1, 2]}, "has 64 channels, but 2 factors"),
        ({"center": [1, 2]}, "has 64 channels, but a center for 2"),
        ({"center": [None] * 64}, "center must be numbers"),
        ({"bits": 5}, "bits must be 8, 7 or 4"),
        ({"group_size": 96}, "group_size does not divide"),
        ({"scale": 1}, "layer 1 has the unknown field 'scale'"),
        ({"name": "head.weight"}, "layer 2 repeats the name"),
    ],
)
def test_a_bad_layer_is_named(calibrated, tmp_path, change, message):
    document = json.loads(calibrated[0].read_text())
    document["layers"][0] |= change
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"bad.json is not a valid calibration cache: .*{message}"):
        quantize(Perceptron(), cache=tmp_path / "bad.json")


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda text: text[:-9], "line 3"),
        (lambda text: "[]", 'it lacks "format"'),
        (lambda text: text.replace('"version": 1', '"version": 2'), "it has version 2"),
        (lambda text: text.replace('"bits": 8', '"bits": 8, "bits": 4'), "'bits' is given twice"),
    ],
)
def test_a_bad_file_is_refused(calibrated, tmp_path, spoil, message):
    (tmp_path / "bad.json").write_text(spoil(calibrated[0].read_text()))
    with pytest.raises(ValueError, match=message):
        quantize(Perceptron(), cache=tmp_path / "bad.json")


def test_another_models_cache_is_noticed(calibrated):
    net = Perceptron()
    net.head = M.Linear(48, 7)
    with pytest.raises(
        ValueError, match=r"head.weight was calibrated with a weight of \(48, 20\), and now has \(48, 7\)"
    ):
        quantize(net, cache=calibrated[0]).model(X)
