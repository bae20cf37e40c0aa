"""`save` and `load`. Resuming a run is in test_training.py."""

import collections
import io
import math
import os
import pickle
import sys
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from oracle import assert_same, normal

import tracejit as tj
import tracejit.module as M

X = normal(4, 3)


def saved(value, **options):
    tj.save(value, file := io.BytesIO(), **options)
    return io.BytesIO(file.getvalue())


def every_kind_of_value():
    """checkpoint-1.safetensors is what the first version of the format made of this."""
    table = np.arange(6).reshape(2, 3)
    return {
        "plain": [None, True, -(2**70), 0.1, -math.inf, 1 - 2j, "é", b"\0\xff", {1, 2}, frozenset({"a"}), (), {}],
        "model": collections.OrderedDict(b=table.astype("f4").T, a=table.astype("f2")[:, ::-2], empty=table[:0] > 0),
        "dtypes": tuple(table.astype(dtype) for dtype in ("u1", "i2", "u8", "f8", "c8", ml_dtypes.bfloat16)),
        "keys": {1: table, "1": table + 1, (2, None): table * (1 + 2j), "__metadata__": np.array(1.5)},
        "scalars": [np.float64(0.5), np.int8(-3), np.bool_(True), np.complex128(1j)],
        "tensors": [tj.Parameter(table, "float16", name="p"), tj.Tensor(2**40, "int64"), tj.Tensor(1.5, "bfloat16")],
    }


@pytest.mark.parametrize("source", ["now", "checkpoint-1.safetensors"])
def test_every_kind_of_value(source):
    expected = every_kind_of_value()
    loaded = tj.load(saved(expected) if source == "now" else Path(__file__).with_name(source))
    assert [(type(each), each.name) for each in loaded["tensors"]] == [(tj.Parameter, "p"), *[(tj.Tensor, None)] * 2]
    assert_same(loaded, expected | {"tensors": [tensor.numpy() for tensor in expected["tensors"]]})
    loaded["keys"][1] += 1  # It is writable.


def test_what_is_one_array_stays_one():
    loaded = tj.load(file := saved([X, {"again": X}, X.astype(">f4"), math.nan]))
    assert loaded[0] is loaded[1]["again"]
    assert_same(loaded[2], X)
    assert math.isnan(loaded[3])
    assert len(safetensors.numpy.load(file.getvalue())) == 2


def test_other_programs_read_ours_and_we_read_theirs(tmp_path):
    state = M.Sequential(M.Linear(2, 3)).state_dict()
    tj.save(state, tmp_path / "ours")
    assert_same(dict(sorted(safetensors.numpy.load_file(tmp_path / "ours").items())), dict(state))
    safetensors.numpy.save_file(state, tmp_path / "theirs", {"format": "pt"})
    assert_same(tj.load(tmp_path / "theirs"), dict(state))


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    tj.save(1, path := tmp_path / "old")
    path.chmod(0o600)
    cycle = [X]
    cycle.append(cycle)
    for value, message in [
        ({"net": [M.ReLU()]}, r"net\.0 is a ReLU.*allow_pickle=True"),
        (np.array(["text"]), "the object is an array of <U4"),
        (cycle, "1 is a container that holds itself"),
    ]:
        with pytest.raises(TypeError, match=message):
            tj.save(value, path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Bad file"):
        patch.setattr(os, "fsync", lambda descriptor: os.close(-1))
        tj.save(2, path)
    assert [tj.load(each) for each in tmp_path.iterdir()] == [1]
    tj.save(3, path)
    assert (tj.load(path), path.stat().st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda contents: contents[:-1], "truncated or damaged"),
        (lambda contents: contents[:20], "truncated or damaged"),
        (lambda contents: contents.replace(b'version\\":1', b'version\\":2'), "newer than this release"),
        (lambda contents: contents.replace(b"ndarray", b"unknown"), "metadata is damaged"),
    ],
)
def test_a_bad_checkpoint_says_what_it_is(spoil, message):
    with pytest.raises(ValueError, match=message):
        tj.load(io.BytesIO(spoil(saved({"x": X}).getvalue())))


def test_a_header_whose_length_looks_like_a_pickle():
    files = [saved("x" * length) for length in range(0, 256, 8)]
    assert pickle.PROTO in [file.getvalue()[:1] for file in files]
    assert [len(tj.load(file)) for file in files] == list(range(0, 256, 8))


def test_a_checkpoint_goes_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        tj.save(X, pipe)
        assert_same(tj.load(reader), X)
    assert pipe.is_fifo()


class Announced:
    def __reduce__(self):
        return print, ("it ran",)


def test_a_pickle_runs_only_when_it_is_allowed(capsys):
    file = saved(Announced(), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle=True"):
        tj.load(file)
    assert capsys.readouterr().out == ""
    tj.load(file, allow_pickle=True)
    assert capsys.readouterr().out == "it ran\n"
    assert_same(tj.load(saved(X, allow_pickle=True)), X)


def test_a_pickle_of_megengine(monkeypatch):
    """These classes pickle as MegEngine's do."""

    class Tensor:
        def __init__(self, data):
            self.data = data

        def __getnewargs__(self):
            return self.data, self.data.dtype.type, "gpux"

        def __getstate__(self):
            return {}

    with monkeypatch.context() as patch:
        classes = {}
        for path, bases in [("tensor.Parameter", (Tensor,)), ("module.linear.Linear", ())]:
            module, name = f"megengine.{path}".rsplit(".", 1)
            classes[name] = type(name, bases, {"__module__": module})
            patch.setitem(sys.modules, module, types.SimpleNamespace(**classes))
        patch.setitem(sys.modules, "megengine", types.ModuleType("megengine"))
        layer = classes["Linear"]()
        layer.weight, layer.bias = classes["Parameter"](X), None
        contents = pickle.dumps({"layer": layer, "tied": layer.weight}, 4)
    loaded = tj.load(io.BytesIO(contents), "cpu0", allow_pickle=True)
    assert (type(loaded["tied"]), loaded["tied"] is loaded["layer"].weight) == (tj.Parameter, True)
    assert_same(loaded["layer"](X), X @ X.T)


@pytest.mark.parametrize("source", [tj.random, tj.random.RNG(0)])
@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_the_random_state_resumes_and_is_not_disturbed(source, seed):
    source.seed(seed)
    expected = [source.uniform(size=2).tolist() for _ in range(6)]
    source.seed(seed)
    states, drawn = zip(*[(source.get_state(), source.uniform(size=2).tolist()) for _ in range(6)], strict=True)
    source.seed(tj.load(saved(states[3])))
    assert [*drawn, *(source.uniform(size=2).tolist() for _ in range(3))] == expected + expected[3:]
