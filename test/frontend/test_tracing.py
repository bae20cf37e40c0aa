"""The options of `trace`, and what later calls do."""

import collections
import dataclasses
import gc
import json
import os
import pickle
import re
import subprocess
import sys
import threading
import warnings
import weakref

import numpy as np
import pytest
from oracle import assert_same, check, check_call, is_skipped, normal

import tracejit as tj
import tracejit.functional as F

A, V = normal(4, 6), normal(6)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    value: object


def run_counts(traced, *arguments, calls=5):
    for _ in range(calls):
        traced(*arguments)
    return traced.stats.body_runs, traced.stats.compiles


@pytest.mark.parametrize(("without_host", "body_runs"), [(None, 2), (True, 1), (False, 5)])
def test_without_host(without_host, body_runs):
    assert run_counts(tj.trace(lambda x: x + 1, without_host=without_host), A) == (body_runs, 1)


def test_a_body_with_effects_runs_unless_the_user_vouches_for_it():
    calls = []

    def count(x):
        calls.append(x + 1)
        return x * 2

    assert run_counts(tj.trace(count), A) == (5, 1)
    assert run_counts(tj.trace(count, without_host=True), A) == (1, 1)
    assert len(calls) == 6


def test_captured_values_stay_live_without_the_body():
    table, weight = np.ones(100_000), tj.Tensor(V)
    traced = tj.trace(lambda x: (x * table).sum() + weight, without_host=True)
    traced(np.ones(1))
    table[0] = 2
    weight += 1
    assert_same(traced(np.ones(1)), V + 1 + 100_001)


def test_nested_arguments_and_results():
    def shuffle(pair, options, scale=1):
        return {
            "sum": [pair.first + options["bias"][0], None],
            "pair": Pair(pair.second * scale, "text"),
            "n": (1, 2.5),
        }

    traced = check(shuffle, Pair(A, V), {"bias": [V, 3]})
    assert is_skipped(traced)
    assert_same(traced(Pair(A, V), options={"bias": [A]}, scale=2), shuffle(Pair(A, V), {"bias": [A]}, 2))


def test_a_record_comes_back_with_real_arrays():
    traced = tj.trace(lambda x: Record(x + 1))
    for _ in range(3):
        assert_same(traced(A).value, A + 1)


def test_changes_to_containers_reach_the_caller():
    def update(state, log, x):
        state["total"] = state["total"] + x
        log.append(len(log))
        return state

    check(update, {"total": V}, [], V)
    state = {"total": V}
    assert tj.trace(update)(state, [], V) is state


def test_methods_and_nested_traces():
    inner = tj.trace(lambda x: x * 2)

    class Model:
        def __init__(self, bias):
            self.bias = tj.Tensor(bias)

        @tj.trace
        def forward(self, x):
            return inner(x) + self.bias

    first, second = Model(V), Model(-V)
    for _ in range(4):
        assert_same([first.forward(tj.Tensor(A)), second.forward(tj.Tensor(A))], [A * 2 + V, A * 2 - V])
    assert first.forward.stats.kernels == 1
    assert inner.stats.traces == 0


@pytest.mark.parametrize(("symbolic_shape", "compiles"), [(None, 2), (True, 1), (False, 6)])
def test_symbolic_shape(symbolic_shape, compiles):
    def center(x):
        return x - x.sum(0) / x.shape[0], x.shape, x.size // 2

    traced = tj.trace(center, symbolic_shape=symbolic_shape)
    for rows in [3, 5, 1, 70, 8, 2, 3, 5]:
        check_call(traced, center, normal(rows, 4))
    assert traced.stats.compiles == compiles


def test_questions_about_sizes_become_conditions():
    def choose(x):
        n = x.shape[0]
        return x + 1 if n > 4 else x[: n // 2] * n if n % 2 == 0 else x * len(x) ** 0.5

    traced = tj.trace(choose, symbolic_shape=True)
    for n in [6, 7, 8, 2, 4, 4, 3, 3, 1, 9, 2, 3]:
        check_call(traced, choose, normal(n))


def test_a_size_of_one_broadcasts_only_when_it_is_one():
    traced = tj.trace(np.add, symbolic_shape=True)
    for m, n in [(1, 1), (1, 1), (3, 3), (1, 3), (1, 3), (3, 1), (4, 4)]:
        check_call(traced, np.add, normal(m), normal(n, seed=1))
    with pytest.raises(ValueError, match=r"test_tracing\.py:\d+: add: .*f32\[2\] and f32\[3\]"):
        traced(normal(2), normal(3))


def test_dynamic_axes():
    axes = {"x": {0: tj.Dim("batch", min=1, opt=8, max=64)}, "y": {-1: "batch"}}
    traced = tj.trace(lambda x, y: x * y[:, None], dynamic_axes=axes)
    for n in (1, 64, 7):
        assert_same(traced(normal(n, 3), y=normal(n)), normal(n, 3) * normal(n)[:, None])
    assert traced.stats.compiles == 1
    with pytest.raises(ValueError, match="'batch' has size 65, but its greatest is 64"):
        traced(normal(65, 3), y=normal(65))
    with pytest.raises(ValueError, match="'batch' has size 1 in one place and 2 in another"):
        traced(normal(2, 3), y=normal(1))
    with pytest.raises(ValueError, match="names 'z'"):
        tj.trace(lambda x: x, dynamic_axes={"z": {0: "n"}})


def test_changing_indices_do_not_compile_again():
    def window(x, i):
        x[i] += 1
        return x[i : i + 3] * 2, x[:i].sum()

    traced = tj.trace(window)
    for i in range(2, 15):
        check_call(traced, window, normal(20), i)
    assert traced.stats.compiles == 2


def test_a_tensor_serves_as_a_size_a_bound_and_a_count():
    def run(x, n):
        return x[:n], F.ones((n, 2)), F.topk(x, n)[0], x[: 2 * n].reshape(n, 2), F.arange(n)

    traced = tj.trace(run, symbolic=True)
    for n in (2, 3, 1, 0):
        expected = (
            V[:n],
            np.ones((n, 2), np.float32),
            -np.sort(-V)[:n],
            V[: 2 * n].reshape(n, 2),
            np.arange(n, dtype="f"),
        )
        assert_same(traced(tj.Tensor(V), tj.Tensor([n])), expected)
    assert (traced.stats.compiles, is_skipped(traced)) == (1, True)


def test_the_graphs_of_one_function_are_bounded():
    traced = tj.trace(lambda x: x.sum(), symbolic_shape=False, without_host=False)
    with pytest.warns(UserWarning, match="has been compiled"):
        for n in [*range(1, 131), 130, 1]:
            traced(np.ones((n, 0)))
    assert traced.stats.compiles == 131


def test_a_split_graph_keeps_its_symbols():
    def normalize(x):
        tail, n = (x * 2)[1:], x.shape[0]
        return tail / float(tail.max()) + x[:-1] * n

    traced = tj.trace(normalize, symbolic_shape=True)
    for n in range(5, 12):
        check_call(traced, normalize, normal(n))
    assert traced.stats.compiles <= 3
    assert "the graph is split: an array's value is read" in traced.explain()


def test_symbolic_forbids_reads_outside_exclude_from_trace():
    def read(x):
        doubled = x * 2
        with tj.exclude_from_trace():
            scale = doubled.max() * doubled.numpy().size
        return doubled * scale

    assert_same(tj.trace(read, symbolic=True)(tj.Tensor(V)), read(tj.Tensor(V)).numpy())
    with pytest.raises(tj.TraceError, match=r"test_tracing\.py:\d+: .*exclude_from_trace"):
        tj.trace(lambda x: (x + 1).numpy(), symbolic=True)(tj.Tensor(V))
    assert_same(tj.trace(lambda x: x.numpy(), symbolic=True)(tj.Tensor(V)), V)


def test_what_an_excluded_block_makes_is_an_input():
    @tj.trace
    def shift(x):
        with tj.exclude_from_trace():
            noise = tj.Tensor(np.random.rand(6))
        return x + noise

    assert run_counts(shift, tj.Tensor(V), calls=8) == (8, 1)


def test_writes_to_tensors_reach_the_caller():
    total = tj.Tensor(V * 0)

    def step(x):
        nonlocal total
        before = total.detach()
        total += x
        x[0] = 1
        return before

    traced = tj.trace(step)
    snapshots = []
    for i in range(5):
        x = tj.Tensor(V)
        assert_same([traced(x), x[0]], [V * i, np.float32(1)])
        snapshots.append(total.detach())
    assert_same(snapshots, [V * (i + 1) for i in range(5)])
    assert is_skipped(traced)


def test_a_captured_tensor_that_grows():
    cache = tj.Tensor(V[:0])

    @tj.trace
    def append(x):
        cache[...] = F.concat([cache, x])
        return cache.sum()

    for i in range(1, 9):
        assert_same(append(tj.Tensor(V)), V.sum() * i)
    assert append.stats.compiles <= 2


def test_a_weight_is_bound_again_and_becomes_an_input_if_it_keeps_changing():
    weight = tj.Tensor(normal(6, 32))
    traced = tj.trace(lambda x: x @ weight)
    compiles = []
    for _ in range(8):
        assert_same(traced(tj.Tensor(A)), A @ weight.numpy())
        compiles.append(traced.stats.compiles)
        weight[0] += 1
    assert (compiles[2], compiles[-1]) == (1, 2)
    assert "keeps changing" in traced.explain()


def test_an_exported_weight_is_read_afresh():
    weight = tj.Tensor(normal(6, 32))
    traced = tj.trace(lambda x: x @ weight)
    run_counts(traced, tj.Tensor(A))
    shared = np.from_dlpack(weight)
    for _ in range(4):
        shared += 1
        assert_same(traced(tj.Tensor(A)), A @ shared)


@pytest.mark.parametrize("without_host", [None, True])
def test_an_argument_that_is_also_captured(without_host):
    weight, array = tj.Tensor(V), V.copy()

    def overwrite(x):
        doubled = x * 2
        array[:] = 1
        x += 1
        return doubled + array.sum()

    subtract = tj.trace(lambda x: x - weight, without_host=without_host)
    run_counts(subtract, weight)
    assert_same(subtract(tj.Tensor(V * 3)), V * 2)
    traced = tj.trace(overwrite, without_host=without_host)
    for _ in range(3):
        array[:] = V
        assert_same(traced(array), V * 2 + 12)


def test_overlapping_arguments():
    def shift(a, b):
        a += b
        return b * 2

    traced = check(shift, V[1:], V[:-1])
    for _ in range(3):
        ours, theirs = V.copy(), V.copy()
        assert_same([traced(ours[1:], ours[:-1]), ours], [shift(theirs[1:], theirs[:-1]), theirs])


def test_a_strided_argument_is_used_in_place():
    def double(x):
        x *= 2

    traced = tj.trace(double)
    whole = np.ones((2048, 2048), np.float32)
    before = sum(tj._core.pool_stats()[:2])
    run_counts(traced, whole[::2, ::-2].T, calls=3)
    assert sum(tj._core.pool_stats()[:2]) - before < 1 << 20
    assert (whole[0, 1], whole.sum()) == (8, 2048 * 2048 * 2.75)


def test_writes_before_an_exception_reach_the_caller():
    error = KeyError("mine")

    def fail(x, should):
        x += 1
        if should:
            raise error
        return x * 2

    traced, x = tj.trace(fail), V.copy()
    with pytest.raises(KeyError) as caught:
        traced(x, True)
    assert caught.value is error
    assert_same([x.copy(), traced(x, False)], [V + 1, (V + 2) * 2])


def test_stability_rewrites_and_strict_math():
    x = np.float32([1000, 1])
    assert_same(tj.trace(lambda x: np.log(np.exp(x)))(x), x)
    for options in ({"opt_level": 0}, {"strict_math": True}):
        assert_same(tj.trace(lambda x: np.log(np.exp(x)), **options)(x), np.float32([np.inf, 1]))
    zero = np.float32([0])
    assert_same([tj.trace(lambda y: y / y)(y) for y in (zero, tj.Tensor(zero))], [zero + np.nan, zero + 1])


def test_ir_and_explain():
    traced = tj.trace(lambda x: F.softmax(x * 2, 1))
    with pytest.raises(tj.TraceError, match="call it first"):
        traced.ir()
    traced(tj.Tensor(A))
    assert "tj.exp" in traced.ir("traced")
    assert "tj.fusion" in traced.ir()
    assert "plan.launch" in traced.ir("plan")
    assert "define" in traced.ir("llvm")
    assert "ret" in traced.ir("asm")
    assert "test_tracing.py" in traced.explain()
    traced(tj.Tensor(A[:2]))
    assert "traced again: a size or stride changed from 4 to 2" in traced.explain()
    assert traced.stats.traces == 2


def test_explain_gives_the_reason_for_each_trace():
    scale = [2]

    @tj.trace
    def run(x, i, k, rounds=0):
        y = x[i] * scale[0]
        y = y + k
        for _ in range(rounds):
            y = y * y
        return y

    def reason(*arguments):
        run(*arguments)
        return re.sub(r"\S*test_tracing.py:(\d+)", line, re.findall("traced again: (.*)", run.explain())[-1])

    def line(match):
        return str(int(match[1]) - run.__wrapped__.__code__.co_firstlineno)

    run_counts(run, V, 1, 5, 0)
    scale[0] = 3
    assert reason(V, 1, 5, 0) == "scale[0] changed"
    assert reason(V, 2, 5, 0) == "2: a size, an index or a type changed"
    assert reason(V, 2, 6, 0) == "3: a number changed"
    assert reason(V, 2, 6, 1) == "5: it takes another path"
    assert reason(A.T, 2, 6, 1).endswith("layout or flag; the arrays are f32[6, 4] with strides")


def test_explain_names_the_line_of_each_split():
    @tj.exclude_from_trace()
    def helper(x):
        return x

    @tj.trace
    def run(x):
        first = float((x + 1).sum())
        second = x * first
        with tj.exclude_from_trace():
            pass
        return helper(second + 1)

    run(V)
    start = run.__wrapped__.__code__.co_firstlineno
    splits = re.findall(r"test_tracing.py:(\d+): the graph is split: (\w+)", run.explain())
    assert [(int(line) - start, why) for line, why in splits] == [
        (2, "an"),
        *((n, "exclude_from_trace") for n in (4, 6)),
    ]


def test_a_function_that_keeps_compiling_warns_once():
    traced = tj.trace(lambda x: x + 1, symbolic_shape=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for n in range(1, 20):
            traced(normal(n))
    (warning,) = caught
    assert warning.filename == __file__
    assert "compiled 16 times, most recently because a size or stride changed from 1 to 16" in str(warning.message)


def test_a_constant_that_changes_causes_a_new_trace():
    weight = tj.Tensor(V)
    traced = tj.trace(lambda x: x + weight, capture_as_const=True)
    run_counts(traced, V)
    weight += 1
    for _ in range(3):
        assert_same(traced(V), V * 2 + 1)
    assert (traced.stats.traces, traced.stats.compiles, traced.stats.body_runs) == (2, 1, 3)
    assert "traced again: a captured Tensor changed" in traced.explain()


def test_arguments_of_every_kind_let_the_body_be_skipped():
    tagged = tj.Parameter(V)
    tagged.scale = 2

    def run(record, pair, x):
        return Record(record.value[0] + pair.second * x.scale / x.shape[0] ** 0.5)

    traced = tj.trace(run, symbolic_shape=True)
    for n in range(2, 7):
        assert_same(traced(Record([V[:n]]), Pair(1, V[:n]), tagged).value, V[:n] + V[:n] * 2 / 6**0.5)
    assert (traced.stats.body_runs, traced.stats.compiles) == (2, 1)


@pytest.mark.parametrize(
    "function", [lambda x: x * (1 / len(x)), lambda x: x.reshape(len(x), -1) + 1, lambda x: x / np.sqrt(x.shape[0])]
)
def test_a_size_that_python_has_seen_needs_no_graph_of_its_own(function):
    traced = tj.trace(function)
    for n in range(2, 12):
        check_call(traced, function, normal(n, 2, 2))
    assert traced.stats.compiles == 2


def test_c_code_that_refuses_a_symbolic_size_gets_advice():
    with pytest.raises(TypeError, match=r"Pass it int\(n\)"):
        tj.trace(lambda x: json.dumps(x.shape), symbolic_shape=True)(V)


@tj.trace(opt_level=1)
def halve(x):
    return x / 2


def test_pickle_keeps_the_name_or_else_the_options():
    assert pickle.loads(pickle.dumps(halve)) is halve
    restored = pickle.loads(pickle.dumps(tj.trace(np.tanh, without_host=False)))
    assert run_counts(restored, V) == (5, 1)


def test_a_module_is_traced_with_the_names_of_its_forward():
    class Scale(tj.module.Module):
        def forward(self, rows):
            return rows * 2

    traced = tj.trace(Scale(), dynamic_axes={"rows": {0: "n"}})
    for n in (2, 3, 4):
        assert_same(traced(tj.Tensor(A[:n])), A[:n] * 2)
    assert traced.stats.compiles == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opt_level": 4}, ValueError, "opt_level must be one of 0, 1, 2, 3, not 4"),
        ({"without_host": "no"}, ValueError, "without_host must be one of None, False, True"),
        ({"check": "yes"}, ValueError, "check must be one of"),
        ({"dynamic_axes": {"x": [0]}}, TypeError, "must look like"),
        ({"dynamic_axes": {"x": {0: "n"}}}, ValueError, "no argument of that name"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        tj.trace(lambda *arguments, **keywords: None, **options)(V)


def test_a_warm_call_takes_no_new_memory(request):
    tj.set_num_threads(1)  # A worker takes its scratch when it first gets a share, which may be on any call.
    request.addfinalizer(lambda: tj.set_num_threads(0))
    traced = tj.trace(lambda x: (x - x.mean(0)) @ x.T)
    x = normal(300, 200)
    run_counts(traced, x)
    before = tj._core.pool_stats()
    run_counts(traced, x)
    assert tj._core.pool_stats() == before


def test_a_call_keeps_neither_arguments_nor_its_function_alive():
    def make():
        traced = tj.trace(lambda x: x + 1 if traced else None)
        return traced

    traced, x = make(), V.copy()
    run_counts(traced, x)
    references = [weakref.ref(x), weakref.ref(traced)]
    del x
    assert references[0]() is None
    del traced
    gc.collect()
    assert references[1]() is None


def test_a_class_whose_method_returns_an_instance_can_die():
    class Box:
        @tj.trace
        def make(x):
            box = kind()
            box.value = x + 1
            return box

    kind = Box
    assert run_counts(Box.make, V) == (2, 1)
    reference = weakref.ref(Box)
    del Box
    kind = None
    gc.collect()
    assert reference() is None


def test_other_threads_run_while_kernels_do():
    flag = np.zeros(1, np.int32)
    shared, started = tj.from_dlpack(flag), threading.Event()
    limit = 10**8
    # The loop reads the flag in each round, and ends early only if Python sets it.
    wait = tj.trace(lambda: F.while_loop(lambda i: (shared[i // (limit + 1)] == 0) & (i < limit), lambda i: i + 1, 0))
    flag[0] = 1
    run_counts(wait)
    flag[0] = 0

    def release():
        started.wait()
        flag[0] = 1

    worker = threading.Thread(target=release)
    worker.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        started.set()
        assert 0 < wait().item() < limit
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert is_skipped(wait)


def test_another_thread_may_use_a_pending_value():
    def parallel(x):
        doubled, results = x * 2, []
        worker = threading.Thread(target=lambda: results.append(doubled + 1))
        worker.start()
        worker.join()
        return results[0] + doubled

    check(parallel, V)


def test_every_stage_is_written_to_the_dump_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEJIT_DUMP_DIR", str(tmp_path))
    tj.trace(lambda x: x * 1.25)(V)
    (folder,) = tmp_path.iterdir()
    assert {"0-traced", "2-optimized", "3-plan"} <= {file.stem for file in folder.iterdir()}


def test_import_compiles_nothing_and_tracing_can_be_disabled():
    script = """if True:
        import numpy as np, tracejit as tj
        assert tj.trace(lambda x: type(x + 1))(np.ones(2)) is np.ndarray
        assert tj.compiled_kernel_count() == 0
    """
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "TRACEJIT_DISABLE": "1"}, check=True)
