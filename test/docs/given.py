"""What a page takes for granted, in a small form. Each function has a page's name, writes its files into the current
folder, and gives its Python names."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M


def _normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _save_onnx(path, text, **weights):
    import onnx
    import onnx_models

    onnx.save(onnx_models.model(text, **weights), path)


def _classifier():
    net = M.Sequential(M.Linear(32, 32), M.ReLU(), M.Linear(32, 4))
    net.eval()
    return net


def cuda():
    net = _classifier()
    return {"tj": tj, "array": _normal(8, 32), "net": net, "predict": tj.trace(lambda x: F.softmax(net(x)))}


def generation():
    import tiny_models

    Path("openai-community").mkdir()
    folder = tiny_models.write(Path("openai-community/gpt2"), "gpt2", eos_token_id=tiny_models.END)
    weights = folder / "model.safetensors"
    save_file(load_file(weights) | {"wpe.weight": _normal(128, tiny_models.WIDTH)}, weights)  # For longer texts.
    ids = tiny_models.tokens(1, 5)
    np.savez("inputs.npz", input_ids=ids, attention_mask=np.ones_like(ids), max_new_tokens=np.int32(4))
    return {"tj": tj, "ids": ids}


def importing():
    text = """(int64[batch, length] input_ids) => (float[batch, length, 8] hidden) {
        rows = Gather(table, input_ids)
        hidden = MatMul(rows, weight) }"""
    for seed, path in enumerate(["model.onnx", "retrained.onnx"]):
        _save_onnx(path, text, table=_normal(1000, 8, seed=seed), weight=_normal(8, 8, seed=seed))
    return {}


def quantization():
    text = "(float[1, 3, 8, 8] x) => (float[1, 16, 6, 6] y) { y = Conv(x, weight) }"
    _save_onnx("resnet50.onnx", text, weight=_normal(16, 3, 3, 3))
    images = [_normal(1, 3, 8, 8, seed=seed) for seed in range(3)]
    net = M.Sequential(M.Conv2d(3, 4, 8), M.ReLU())
    net.eval()
    names = {"F": F, "GradManager": tj.autodiff.GradManager, "net": net, "labels": np.int32([[[1]]])}
    return names | {"batches": images, "image": images[0], "x": images[1]}
