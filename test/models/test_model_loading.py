"""`tj.models.load`: precisions, ranks and bad files."""

import json

import numpy as np
import pytest
import tiny_models
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from tiny_models import tokens

import tracejit as tj
import tracejit.distributed as dist
from tracejit.autodiff import GradManager


@pytest.mark.parametrize(
    ("options", "stored", "least", "most"),
    [
        ({"dtype": "bfloat16"}, "bfloat16", 1e-3, 3e-2),
        ({"weights": "float16"}, "float16", 1e-4, 2e-3),
        ({"weights": "int8"}, "int8", 2e-3, 3e-2),
        ({"weights": "int4", "dtype": "float16", "group_size": 64}, "int8", 3e-2, 0.4),
    ],
)
def test_low_precision(tmp_path, options, stored, least, most):
    """The bounds are a few times the format's step, and a fraction of it."""
    folder, ids = tiny_models.write(tmp_path, "gpt2"), tokens(1, 6)
    model = tj.models.load(folder, **options)
    matrices = [each for name, each in model.layers[0].named_tensors() if each.ndim == 2 and "scales" not in name]
    assert [each.dtype.name for each in matrices] == 4 * [stored]
    assert all(each.bits == 8 for each in model.head.modules() if hasattr(each, "bits"))
    sequence = model.generate(ids, max_new_tokens=8)
    got, wanted = (tj.trace(each)(sequence).logits for each in (model, tj.models.load(folder)))
    assert got.dtype.name == options.get("dtype", "float32")
    got, wanted = got.numpy()[0].astype(np.float32), wanted.numpy()[0]
    assert least < np.linalg.norm(got - wanted) / np.linalg.norm(wanted) < most
    assert_allclose(got[np.arange(5, 13), sequence.numpy()[0, 6:]], got[5:13].max(1), rtol=2e-2)


def results_of(folders, group=None):
    llama, t5 = (tj.models.load(folder, group=group) for folder in folders)
    manager = GradManager().attach([llama.words])

    @tj.trace
    def gradient(ids):
        with manager:
            manager.backward((llama(ids).logits ** 2).mean())
        return llama.words.grad

    logits = tj.trace(t5)(tokens(2, 5), decoder_input_ids=tokens(2, 3)).logits
    results = llama.generate(tokens(1, 4)), gradient(tokens(2, 5)), logits
    return [each.numpy() for each in results], llama.layers[0].attention.joined.weight.shape


def test_two_ranks_each_hold_half_and_give_the_same(tmp_path):
    folders = [tiny_models.write(tmp_path / kind, kind) for kind in ("llama", "t5")]
    wanted, shape = results_of(folders)
    for got, own_shape in dist.launcher(lambda: results_of(folders, dist.WORLD), n_gpus=2)():
        assert own_shape == (shape[0], shape[1] // 2)
        assert_array_equal(got[0], wanted[0])
        for ours, theirs in zip(got[1:], wanted[1:], strict=True):
            assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def test_the_files_give_defaults(tmp_path):
    tiny_models.write(tmp_path, "gpt2", eos_token_id=5, num_beams=2)
    defaults = {"max_new_tokens": 3, "forced_bos_token_id": 0, "typical_p": 0.5, "guidance_scale": 1, "use_cache": True}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))
    with pytest.warns(UserWarning, match="does not apply the model's forced_bos_token_id, typical_p$"):
        model = tj.models.load(tmp_path)
    assert model.generation_config == {"eos_token_id": 5, "max_new_tokens": 3}
    assert model.generate(tokens(1, 2), eos_token_id=None).shape == (1, 5)
    assert model.generate(tokens(1, 2), eos_token_id=None, max_length=9).shape == (1, 9)


def test_rotary_models_stop_at_their_last_position_by_default(tmp_path):
    model = tj.models.load(tiny_models.write(tmp_path, "llama", max_position_embeddings=8, pad_token_id=-1))
    assert model.generate(tokens(1, 5), eos_token_id=None).shape == (1, 8)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"model_type": "mamba"}, {}, "model_type.*'mamba'"),
        ({"model_type": "gpt2"}, {}, "the checkpoint has no 'wte.weight'"),
        ({"model_type": "bert"}, {}, "config.json has no 'layer_norm_eps'"),
        ({"rope_scaling": {"rope_type": "yarn"}}, {}, "rope_type.*'yarn'"),
        ({"use_sliding_window": True}, {}, "only False is supported"),
        ({"is_causal": False}, {}, "is_causal=False"),
        ({"rope_parameters": {"rope_type": "default"}, "rope_scaling": {"rope_type": "yarn"}}, {}, "rope_type.*'yarn'"),
        ({"hidden_act": "mish"}, {}, "activation.*'mish'"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, {}, "layer_types"),
        ({"quantization_config": {"bits": 4}}, {}, "quantized already"),
        ({}, {"dtype": "int8"}, "dtype.*'int8'"),
        ({}, {"weights": "int2"}, "weights.*'int2'"),
        ({}, {"weights": "int8", "group_size": 20}, "multiple of 32"),
    ],
)
def test_what_is_not_supported_is_refused(tmp_path, changes, options, message):
    with pytest.raises(ValueError, match=message):
        tj.models.load(tiny_models.write(tmp_path, "llama", **changes), **options)


def test_embeddings_score_words_only_if_they_are_tied(tmp_path):
    def without_head(**changes):
        weights = tiny_models.write(tmp_path, "llama", **changes) / "model.safetensors"
        save_file({name: array for name, array in load_file(weights).items() if name != "lm_head.weight"}, weights)
        return tj.models.load(tmp_path)

    bare = without_head()
    assert tj.trace(bare)(tokens(1, 2)).logits is None
    with pytest.raises(ValueError, match="cannot generate"):
        bare.generate(tokens(1, 2))
    hidden, logits, _ = tj.trace(without_head(tie_word_embeddings=True))(tokens(1, 2))
    assert_allclose(logits.numpy(), hidden.numpy() @ bare.words.numpy().T, atol=1e-5)


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        tj.models.load(tmp_path / "absent")
    weights = tiny_models.write(tmp_path, "gpt2") / "model.safetensors"
    save_file({name: array for name, array in load_file(weights).items() if name != "h.0.ln_2.bias"}, weights)
    with pytest.raises(ValueError, match=r"has no 'h\.0\.ln_2\.bias'"):
        tj.models.load(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(ValueError, match="truncated or damaged"):
        tj.models.load(tmp_path)
    weights.unlink()
    with pytest.raises(FileNotFoundError, match=r"cannot find model\.safetensors"):
        tj.models.load(tmp_path)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(ValueError, match="is not JSON"):
        tj.models.load(tmp_path)
