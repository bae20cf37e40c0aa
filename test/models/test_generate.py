"""`generate`, against a loop in NumPy that runs the whole sequence through the model for each token."""

import copy
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tiny_models
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from tiny_models import END, WORDS, tokens

import tracejit as tj


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tj.models.load(tiny_models.write(tmp_path_factory.mktemp("llama"), "llama"))


@pytest.fixture(scope="module")
def next_logits(model):
    forward = tj.trace(model, symbolic_shape=True)
    return lambda sequence: forward(np.array([sequence], np.int32)).logits.numpy()[0, -1].astype(np.float64)


def greedy(next_logits, prompt, count, presence_penalty=0.0, stop_sequences=()):
    sequence, total = list(prompt), 0.0
    for _ in range(count):
        logits = next_logits(sequence)
        sequence.append(int(np.argmax(logits - presence_penalty * np.isin(np.arange(WORDS), sequence))))
        total += log_softmax(logits)[sequence[-1]]
        if any(sequence[len(prompt) :][-len(stop) :] == stop for stop in stop_sequences):
            break
    return sequence, total


def test_one_compile_serves_all_lengths(model, next_logits):
    for length, count in [(5, 9), (1, 30), (17, 1), (2, 2), (70, 3)]:
        prompt = tokens(1, length)
        assert model.generate(prompt, max_new_tokens=count).tolist() == [greedy(next_logits, prompt[0], count)[0]]
    stats = model.traced.stats
    assert (stats.traces, stats.compiles) == (1, 1)
    assert stats.body_runs < 4


@pytest.mark.parametrize("beams", [1, 3])
def test_a_round_writes_only_its_slice_of_the_cache(model, beams):
    model.generate(tokens(1, 4), num_beams=beams)
    before, loop = model.traced.ir("plan").split("plan.while")
    cache = r"f32\[1, 2, s0 \+ v\d+, 16\]"
    assert len(re.findall(rf"plan.alloc.* : {cache}", before)) == 2
    lines = [line for line in loop.splitlines() if re.search(cache, line)]
    users = [re.search(r'plan.launch @\w+ "([^"]*)"', line) for line in lines if "plan.launch" in line]
    assert [user[1].split(", ")[-1] for user in users] == 2 * ["update_slice"] + 2 * ["scaled_dot_product_attention"]
    assert not any(re.search("plan.(alloc|copy)", line) for line in lines)
    assert all(len(re.findall(cache, line)) == 1 for line in lines if "plan.launch" in line)


def test_rows_stop_apart_and_padding_changes_nothing(model, next_logits):
    ids, mask = tokens(3, 6), np.arange(6) >= np.array([[0], [4], [2]])
    prompts = [row[kept] for row, kept in zip(ids, mask, strict=True)]
    free = [greedy(next_logits, prompt, 12, 1.5)[0][len(prompt) :] for prompt in prompts]
    # The last lies across the end of a prompt, and so stops nothing.
    stops = [free[0][3:5], free[1][5:8], [int(prompts[2][-1]), free[2][0]]]
    options = {"presence_penalty": 1.5, "stop_sequences": stops}
    found = model.generate(ids, mask, max_new_tokens=12, pad_token_id=1, return_dict_in_generate=True, **options)
    assert len(set(found.lengths.tolist())) == 3
    for prompt, row, total, length in zip(prompts, *(each.numpy() for each in found), strict=True):
        wanted, wanted_total = greedy(next_logits, prompt, 12, **options)
        assert row[6 - len(prompt) : length].tolist() == wanted
        assert (row[length:] == 1).all()
        assert_allclose(total, wanted_total, rtol=1e-5)


def test_as_many_beams_as_words_find_the_best_pairs(model, next_logits):
    prompt = tokens(1, 3)
    first = log_softmax(next_logits(list(prompt[0])))
    totals = np.array([first[word] + log_softmax(next_logits([*prompt[0], word])) for word in range(WORDS)])
    best = np.argsort(-totals, axis=None)[:5]
    found = model.generate(
        prompt, num_beams=WORDS, num_return_sequences=5, max_new_tokens=2, return_dict_in_generate=True
    )
    assert_array_equal(found.sequences.numpy()[:, 3:].T, np.unravel_index(best, totals.shape))
    assert_allclose(found.sequences_scores.numpy(), totals.flat[best] / 2, rtol=1e-5)


def test_a_seed_decides_its_row_alone(model):
    ids, options = tokens(3, 4), {"do_sample": True, "top_k": 0, "top_p": 0.95, "num_return_sequences": 2}
    first = model.generate(ids, seed=[7, 8, -9], **options).numpy()
    assert len(np.unique(first, axis=0)) == 6
    assert_array_equal(model.generate(ids[[2, 0]], seed=[-9, 7], **options).numpy(), first[[4, 5, 0, 1]])
    assert_array_equal(model.generate(ids[:2], seed=7, **options).numpy(), first[:4])
    draws = []
    for seed in (1, 2, 1):
        tj.random.seed(seed)
        draws.append(model.generate(ids, **options).tolist())
    assert draws[0] == draws[2] != draws[1]


def test_narrow_sampling_is_greedy_and_numbers_need_no_compile(model, next_logits):
    prompt, plain = tokens(1, 4), {"do_sample": True, "top_p": 0.99, "seed": 0}
    wanted = [greedy(next_logits, prompt[0], 20)[0]]
    assert model.generate(prompt, **plain).tolist() != wanted
    for narrow in ({"top_k": 1}, {"top_p": 0}, {"temperature": 1e-30}):
        assert model.generate(prompt, **plain | narrow).tolist() == wanted
    assert model.traced.stats.compiles == 1


class Collector:
    def __init__(self, limit=100):
        self.parts, self.limit, self.ends = [], limit, 0

    def put(self, part):
        if len(self.parts) == self.limit:
            raise InterruptedError
        self.parts.append(part)

    def end(self):
        self.ends += 1


def test_streaming(model, next_logits):
    ids = tokens(2, 3)
    for limit in (100, 4, 100, 100):
        collector = Collector(limit)
        if limit == 4:
            with pytest.raises(InterruptedError):
                model.generate(ids, streamer=collector)
        else:
            result = model.generate(ids, max_new_tokens=6, streamer=collector)
            assert np.column_stack(collector.parts).tolist() == result.tolist()
            assert result.tolist() == [greedy(next_logits, row, 6)[0] for row in ids]
        assert (len(collector.parts), collector.ends) == (min(limit, 7), 1)


def test_changed_weights_are_seen_and_a_copy_has_its_own(model):
    prompt = tokens(1, 5)
    before = model.generate(prompt).tolist()
    other = copy.deepcopy(model)
    for _ in range(3):
        assert other.generate(prompt).tolist() == before
    other.head.weight *= 0
    assert (other.generate(prompt).numpy()[0, 5:] == 0).all()
    other.head = model.head
    assert other.generate(prompt).tolist() == before == model.generate(prompt).tolist()


@pytest.mark.parametrize(
    ("kind", "batch", "keywords"), [("gpt2", 1, {"do_sample": True}), ("t5", 3, {"num_beams": 2, "min_length": 3})]
)
def test_the_dumped_loop_runs_without_python(tmp_path, kind, batch, keywords):
    model = tj.models.load(tiny_models.write(tmp_path, kind, eos_token_id=END))
    model.dump_generate(tmp_path / "model.tj", batched=batch > 1, targets="native", **keywords)
    ids = tokens(batch, 7)
    inputs = {"input_ids": ids, "attention_mask": (np.arange(7) >= np.arange(batch)[:, None]).astype(np.int32)}
    inputs |= {"max_new_tokens": np.int32(11)} | ({"seed": np.array([5])} if "do_sample" in keywords else {})
    np.savez(tmp_path / "inputs.npz", **inputs)
    runner = Path(tj.__path__[0], "bin/tj-run")
    subprocess.run(
        [runner, "model.tj", "--input", "inputs.npz", "--output", "sequences=out.npy"], cwd=tmp_path, check=True
    )
    assert_array_equal(np.load(tmp_path / "out.npy"), model.generate(**inputs, **keywords).numpy())

    graph = tj.load(tmp_path / "model.tj")
    assert graph(**inputs | {"input_ids": ids[:, :1], "attention_mask": np.ones_like(ids[:, :1])})[0].shape[0] == batch
    with pytest.raises(AssertionError, match="max_new_tokens must be at least 1"):
        graph(**inputs | {"max_new_tokens": np.int32(0)})


def test_the_c_example_continues_prompts(model, tmp_path):
    keywords = {"do_sample": True, "num_return_sequences": 2, "eos_token_id": END}
    model.dump_generate(tmp_path / "model.tj", targets="native", **keywords)
    package, source = Path(tj.__path__[0]), Path(__file__).parents[2] / "examples/c/generate/generate.c"
    flags = [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-ltracejit_runtime"]
    subprocess.run(["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", source, *flags], cwd=tmp_path, check=True)

    def run(text, limit):
        command = ["./a.out", "model.tj", str(limit), "5"]
        return subprocess.run(command, cwd=tmp_path, input=text, capture_output=True, text=True, check=False)

    prompts, wanted = [tokens(1, length) for length in (6, 1, 33)], []
    for prompt in prompts:
        found = model.generate(prompt, max_new_tokens=25, seed=5, return_dict_in_generate=True, **keywords)
        wanted += [row[:length] for row, length in zip(found.sequences.tolist(), found.lengths.tolist(), strict=True)]
    assert {row[-1] == END for row in wanted} == {False, True}
    done = run("\n".join(" ".join(map(str, prompt[0])) for prompt in prompts), 25)
    assert (done.returncode, [list(map(int, line.split())) for line in done.stdout.splitlines()]) == (0, wanted)
    assert "max_new_tokens must be at least 1" in run("3 4", 0).stderr
    assert "out of" in run(f"3 {WORDS}", 5).stderr
    assert "a line of" in run("3 x", 5).stderr


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"typical_p": 0.5}, TypeError, "no keyword 'typical_p'"),
        ({"max_new_tokens": 0}, ValueError, "max_new_tokens must be an integer from 1"),
        ({"max_length": 3}, ValueError, "the prompt has 3 tokens"),
        ({"do_sample": True, "temperature": 0}, ValueError, "temperature must be a positive number"),
        ({"do_sample": True, "top_p": 1.5}, ValueError, "top_p must be from 0 to 1"),
        ({"do_sample": True, "seed": [1, 2]}, ValueError, "one for each of the 1 prompts"),
        ({"do_sample": True, "min_p": -1}, ValueError, "min_p must be from 0 to 1"),
        ({"do_sample": True, "num_beams": 2, "num_return_sequences": 3}, ValueError, "needs as many beams"),
        ({"stop_strings": "."}, TypeError, "needs tokenizer="),
        ({"stop_strings": [".", ""]}, ValueError, "none of them empty"),
        ({"num_return_sequences": 2}, ValueError, "needs as many beams"),
        ({"num_beams": 2, "streamer": Collector()}, ValueError, "cannot stream"),
        ({"eos_token_id": WORDS}, ValueError, "must hold tokens from 0 to 23"),
        ({"bad_words_ids": [3, 4]}, ValueError, "a list of lists"),
        ({"attention_mask": [[1, 1, 0]]}, ValueError, "pad on the left"),
        ({"attention_mask": [[1, 1]]}, tj.ShapeError, r"attention_mask is \(1, 2\)"),
        ({"input_ids": [3, 4]}, tj.ShapeError, r"must be \(batch, length\)"),
        ({"input_ids": [[]]}, tj.ShapeError, "not empty"),
        ({"input_ids": [[0.5]]}, TypeError, "must be integers"),
        ({"input_ids": [[-1]]}, IndexError, "has -1, but the model has 24 tokens"),
    ],
)
def test_bad_input(model, keywords, error, message):
    with pytest.raises(error, match=message):
        model.generate(**{"input_ids": tokens(1, 3)} | keywords)


def test_the_last_position_is_usable_and_the_next_is_refused(tmp_path):
    model = tj.models.load(tiny_models.write(tmp_path, "gpt2"))
    assert model.generate(tokens(1, 30), max_new_tokens=11).shape == (1, 41)
    assert model.generate(tokens(1, 30)).shape == (1, 40)
    with pytest.raises(tj.ShapeError, match="has 40 positions, but this needs 41"):
        model.generate(tokens(1, 30), max_new_tokens=12)
