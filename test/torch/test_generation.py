"""`tracejit.models` against transformers, on small models with random weights."""

import functools
import json

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal

import tracejit as tj
from benchmarks.generation import bert

WORDS, PAD, END = 24, 1, 2
ENCODER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
ENCODER |= {"initializer_range": 0.3}
TOKENS = {"vocab_size": WORDS, "pad_token_id": PAD, "eos_token_id": END, "bos_token_id": 0}
DECODER = ENCODER | TOKENS | {"num_key_value_heads": 2}
T5 = TOKENS | {"d_model": 32, "d_kv": 4, "d_ff": 48, "num_layers": 1, "num_heads": 4, "decoder_start_token_id": 0}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 7}
ROPE = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPE |= {"original_max_position_embeddings": 32}
MODELS = {
    "bert": ("BertForMaskedLM", ENCODER | TOKENS),
    "bert-bare": ("BertModel", ENCODER | TOKENS),
    "bert-sequences": ("BertForSequenceClassification", ENCODER | TOKENS),
    "bert-tokens": ("BertForTokenClassification", ENCODER | TOKENS),
    "vit": ("ViTForImageClassification", ENCODER | {"image_size": 12, "patch_size": 4, "head_dim": 16}),
    "gpt2": ("GPT2LMHeadModel", TOKENS | {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.15}),
    "llama": ("LlamaForCausalLM", DECODER | {"rope_parameters": ROPE}),
    "qwen2": ("Qwen2ForCausalLM", DECODER | {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    "mixtral": ("MixtralForCausalLM", DECODER | {"num_local_experts": 3, "sliding_window": 4}),
    "mixtral-stacked": ("MixtralForCausalLM", DECODER | {"num_local_experts": 3}),
    "encoder-of-t5": ("T5EncoderModel", T5),
    "t5": ("T5ForConditionalGeneration", T5),
    "t5-gated": ("T5ForConditionalGeneration", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    @functools.cache
    def build(name):
        kind, options = getattr(transformers, MODELS[name][0]), MODELS[name][1]
        torch.manual_seed(0)
        theirs = kind(kind.config_class(**options)).eval()
        for parameter in theirs.parameters():  # Biases and norms start as zeros and ones, which would hide a mix-up.
            parameter.data += 0.1 * torch.randn_like(parameter)
        folder = tmp_path_factory.mktemp(name)
        theirs.save_pretrained(folder, max_shard_size="10KB", save_original_format=name != "mixtral-stacked")
        assert (folder / "model.safetensors.index.json").exists()
        return tj.models.load(folder), theirs

    return build


def prompts(length=11, lengths=(11, 4, 7), on_left=True):
    ids = np.random.default_rng(length).integers(3, WORDS, (len(lengths), length))
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    mask = mask[:, ::-1].copy() if on_left else mask
    return {"input_ids": np.where(mask, ids, PAD), "attention_mask": mask}


def in_torch(inputs):
    return {name: torch.from_numpy(array) for name, array in inputs.items()}


@pytest.mark.parametrize("name", MODELS)
def test_forward(pair, name):
    ours, theirs = pair(name)
    inputs = prompts(on_left=False)
    compared = inputs["attention_mask"] != 0
    if name == "vit":
        inputs, compared = {"pixel_values": torch.randn(2, 3, 12, 12).numpy()}, ...
    elif name.startswith("t5"):
        inputs["decoder_input_ids"] = inputs["input_ids"][::-1].copy()
    elif name.startswith("bert"):
        inputs["token_type_ids"] = inputs["input_ids"] % 2
    got, wanted = tj.trace(ours, symbolic=True)(**inputs), theirs(**in_torch(inputs))
    for key in ["logits"] if "logits" in wanted else wanted:
        rows = compared if wanted[key].ndim == 3 else ...
        assert_allclose(getattr(got, key).numpy()[rows], wanted[key].numpy()[rows], atol=3e-5, rtol=1e-5)


RULES = {"repetition_penalty": 1.4, "no_repeat_ngram_size": 2, "min_new_tokens": 4, "bad_words_ids": [[5], [7, 9]]}


@pytest.mark.parametrize(("name", "keywords"), [("gpt2", RULES), ("llama", {}), ("mixtral", {}), ("t5-gated", RULES)])
def test_greedy(pair, name, keywords):
    ours, theirs = pair(name)
    for length, lengths, count in [(11, (11, 4, 7), 14), (1, (1, 1), 1), (6, (6, 5, 2, 6), 25)]:
        inputs = prompts(length, lengths, on_left=name != "t5-gated")
        wanted = theirs.generate(**in_torch(inputs), max_new_tokens=count, **keywords)
        assert_array_equal(ours.generate(**inputs, max_new_tokens=count, **keywords).numpy(), wanted)
    assert ours.traced.stats.compiles == 1


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("gpt2", {"early_stopping": True, "eos_token_id": [END, 8], "min_length": 13}),
        ("mixtral", {"early_stopping": "never", "eos_token_id": [END, 8, 11, 17]}),
        ("t5", RULES),
    ],
)
def test_beams(pair, name, keywords):
    ours, theirs = pair(name)
    inputs, endings = prompts(on_left=name != "t5"), set()
    for penalty in (1.0, 0.0, 2.0, -0.5):
        options = {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 16, "length_penalty": penalty}
        options |= keywords | {"return_dict_in_generate": True}
        got, wanted = (
            ours.generate(**inputs, **options),
            theirs.generate(**in_torch(inputs), **options, output_scores=True),
        )
        assert_array_equal(got.sequences.numpy(), wanted.sequences)
        assert_allclose(got.sequences_scores.numpy(), wanted.sequences_scores, rtol=1e-4)
        endings.update(got.lengths.tolist())
    assert len(endings) > 2
    assert ours.traced.stats.compiles == 1


def test_defaults_and_the_mask_that_padding_implies(pair):
    ours, theirs = pair("llama")
    ids = prompts()["input_ids"]
    for keywords in ({}, {"max_length": 15}):
        assert_array_equal(ours.generate(ids, **keywords).numpy(), theirs.generate(torch.from_numpy(ids), **keywords))


def test_settings_that_config_json_leaves_out(pair, tmp_path):
    pair("mixtral")[1].save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - {"rope_parameters"}}))
    ids, theirs = prompts()["input_ids"][:1], transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    got = tj.trace(tj.models.load(tmp_path))(ids).logits
    assert_allclose(got.numpy(), theirs(torch.from_numpy(ids)).logits, atol=3e-5, rtol=1e-5)

    pair("llama")[1].save_pretrained(folder := tmp_path / "mistral")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "mistral"}))
    assert tj.models.load(folder).window == transformers.AutoConfig.from_pretrained(folder).sliding_window


SCORED = {"return_dict_in_generate": True, "output_scores": True}


@pytest.mark.parametrize("beams", [1, 3])
def test_scores(pair, beams, tmp_path):
    """Padding escapes the penalty, and min_new_tokens overrides min_length."""
    ours, theirs = pair("llama")
    options = RULES | {"num_beams": beams, "min_length": 30, "eos_token_id": [END, 8, 11], "output_scores": True}
    got = ours.generate(**prompts(), **options | SCORED, max_new_tokens=12)
    wanted = theirs.generate(**in_torch(prompts()), **options | SCORED, max_new_tokens=12)
    assert_array_equal(got.sequences.numpy(), wanted.sequences)
    assert_allclose(got.scores.numpy(), torch.stack(wanted.scores), atol=1e-4)
    if beams > 1:
        assert_array_equal(got.beam_indices.numpy(), wanted.beam_indices)
        assert (wanted.beam_indices < 0).any()
        return
    ours.dump_generate(tmp_path / "model.tj", batched=True, targets="native", **options)
    dumped = tj.load(tmp_path / "model.tj")(*(each.astype(np.int32) for each in prompts().values()), 12)
    assert_allclose(dumped.scores, torch.stack(wanted.scores), atol=1e-4)


@pytest.mark.parametrize(("beams", "top_k"), [(1, 0), (2, 0), (2, 1)])
def test_the_scores_that_sampling_draws_from(pair, beams, top_k):
    ours, theirs = pair("llama")
    for share in (0.1, 0.6, 1.0):
        options = {"do_sample": True, "temperature": 2.0, "top_k": top_k, "min_p": share, "num_beams": beams}
        options |= SCORED | {"max_new_tokens": 1}
        got, wanted = ours.generate(**prompts(), **options), theirs.generate(**in_torch(prompts()), **options)
        assert_allclose(got.scores.numpy(), torch.stack(wanted.scores), atol=1e-4)
        assert torch.isfinite(
            wanted.scores[0][::beams].gather(1, torch.tensor(got.sequences.numpy()[:, -1:]).long())
        ).all()


def test_sampled_beams_come_as_often_as_in_transformers(pair):
    ours, theirs = pair("llama")
    ids = np.array([[3, 9, 4]]).repeat(1500, 0)
    options = {"do_sample": True, "temperature": 4.0, "top_k": 8, "num_beams": 2, "num_return_sequences": 2}
    options |= {"max_new_tokens": 3, "eos_token_id": None}
    got, wanted = (
        ours.generate(ids, **options, seed=0).numpy(),
        theirs.generate(torch.from_numpy(ids), **options).numpy(),
    )
    assert len(np.unique(got, axis=0)) > 20
    for rank in range(2):
        for place in (3, 4, 5):
            a, b = (np.bincount(each[rank::2, place], minlength=WORDS) for each in (got, wanted))
            assert (np.abs(a - b) <= 4 * np.sqrt(a + b)).all()
    assert_array_equal(ours.generate(ids[:2], **options, seed=[5, 1]).numpy(), got[[10, 11, 2, 3]])


def tokenizer_of(kind):
    """Its tokens overlap in text, and two of them are the halves of an é."""
    own = ["Ġa", "Ġab", "Ġ", "Ã", "©"] if kind == "bytes" else ["▁a", "▁ab", "▁", "<0xC3>", "<0xA9>"]
    words = ["<s>", "<pad>", "</s>", *own, *"abcdef", "ab", "ba", "aab", "bab", "cab", "bc", "aa", "ca", "abc", "bb"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({word: number for number, word in enumerate(words)}, []))
    decoders = tokenizers.decoders
    pieces = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(left=1)]
    )
    backend.decoder = decoders.ByteLevel() if kind == "bytes" else pieces
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.mark.parametrize(("kind", "beams"), [("bytes", 1), ("pieces", 1), ("bytes", 2)])
def test_stop_strings(pair, kind, beams):
    ours, theirs = pair("llama")
    tokenizer, inputs, lengths = tokenizer_of(kind), prompts(3, [3] * 200), []
    for strings in ("é", ["b a", "aaba"], ["abab", "bcc", "c a"]):
        options = {"stop_strings": strings, "tokenizer": tokenizer, "max_new_tokens": 10, "num_beams": beams}
        wanted = theirs.generate(**in_torch(inputs), **options)
        assert_array_equal(ours.generate(**inputs, **options).numpy(), wanted)
        lengths.append(int((wanted != PAD).sum()))
    assert (
        len({*lengths, int((theirs.generate(**in_torch(inputs), max_new_tokens=10, num_beams=beams) != PAD).sum())})
        == 4
    )


def test_samples_follow_the_shares_of_transformers(pair):
    ours, theirs = pair("llama")
    ids, draws = np.array([[3, 9, 4]]), 4000
    options = {"do_sample": True, "temperature": 2.5, "top_k": 12, "top_p": 0.8, "max_new_tokens": 1}
    scores = theirs.generate(torch.from_numpy(ids), **options, return_dict_in_generate=True, output_scores=True).scores
    shares = scores[0][0].softmax(0).numpy()
    counts = np.bincount(ours.generate(ids.repeat(draws, 0), **options, seed=0).numpy()[:, -1], minlength=WORDS)
    assert 4 < np.count_nonzero(shares) < 12
    assert (np.abs(counts - draws * shares) <= 4 * np.sqrt(draws * shares)).all()


def test_the_benchmarks_of_bert_check_its_states(tmp_path):
    transformers.BertModel(transformers.BertConfig(**ENCODER | {"initializer_range": 0.1})).save_pretrained(tmp_path)
    packed = bert.Run(batch=8, is_half_padding=True, remove_padding=True)
    wanted = bert.expected(tmp_path, packed)
    assert bert.prepare(tmp_path, packed, wanted)
    assert bert.prepare(tmp_path, packed._replace(dtype="bfloat16"), wanted)
    with pytest.raises(AssertionError, match="are off by"):
        bert.prepare(tmp_path, packed, wanted * 1.001)


def test_a_decoder_with_a_classifier_is_refused(tmp_path):
    transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**MODELS["gpt2"][1])).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="has a head 'score'"):
        tj.models.load(tmp_path)
