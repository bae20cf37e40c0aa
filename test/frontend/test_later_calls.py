"""Later calls of bodies that keep state, raise, nest or split."""

import collections
import copy
import functools
import pickle
import types

import numpy as np
from oracle import normal
from stories import CALLS, A, V, raised, story

import tracejit as tj


@story
def test_an_object_keeps_state(trace):
    class Average:
        decay = 0.5

        def __init__(self, wrap):
            self.value, self.count, self.history = wrap(V * 0), 0, collections.deque(maxlen=2)

        @trace
        def rebinds(self, x):
            self.value = self.value * self.decay + x
            return self.value

        @trace
        def writes(self, x):
            self.value *= self.decay
            self.value += x

        @trace
        def counts(self, x):
            self.count += 1
            self.history.append(x * self.count)
            return sum(self.history)

        @classmethod
        @trace
        def scaled(cls, x):
            return x * cls.decay

        @staticmethod
        @trace
        def doubled(x):
            return x * 2

        @property
        @trace
        def total(self):
            return self.value.sum()

    for wrap in (np.array, tj.Tensor):
        first, second, x = Average(wrap), Average(wrap), wrap(V)
        for name in ("writes", "rebinds", "counts", "scaled", "doubled"):
            for i in range(9):
                Average.decay = 0.5 if i < 7 else 0.25
                yield [(getattr(each, name)(x), each.value, each.total) for each in (first, second, first)]


@story
def test_a_cache_is_filled_on_first_use(trace):
    cache = {}

    @functools.lru_cache
    def window(n):
        return np.arange(n) * 0.5

    @trace
    def f(x):
        if len(x) not in cache:
            cache[len(x)] = np.ones(len(x)) + x[0]
        return x * cache[len(x)] + window(len(x))

    for n in (3, 3, 3, 3, 4, 4, 3, 4, 4):
        yield f(normal(n, seed=len(cache)))
    cache[4][0] = window(4)[1] = 9
    yield f(normal(4))


@story
def test_exceptions_come_and_go(trace):
    table = {"on": 2}

    @trace
    def f(x, y, key):
        x += 1
        try:
            x *= table[key]
        except KeyError:
            x -= 5
        finally:
            x[0] = 0
        return x + y / len(key), 1 // len(key)

    for y, key in [(V, "on")] * 4 + [(V, "off")] * 4 + [(V[1:], "on"), (V, ""), (V, 3), (None, "on"), (V, "on")]:
        x = V.copy()
        with np.errstate(all="ignore"):
            yield raised(f, x, y, key), x


@story
def test_the_body_catches_an_error_of_shapes(trace):
    @trace
    def f(x, y):
        try:
            return x + y, x[4]
        except (ValueError, IndexError):
            return x

    for m, n in [(5, 5), (6, 6), (6, 6), (6, 6), (6, 7), (6, 7), (6, 7), (7, 7), (3, 3), (3, 3), (3, 3), (8, 8)]:
        yield f(normal(m), normal(n))


@story
def test_traces_nest_and_recurse(trace):
    scale = [2]
    inner = trace(lambda x: x * scale[0])

    @trace
    def power(x, n):
        return x if n == 0 else inner(power(x, n - 1))

    for i in range(10):
        scale[0] = 2 + i // 7
        yield inner(V), power(V, 3), power(tj.Tensor(V), i % 2)


@story
def test_excluded_blocks_change_state(trace):
    counter, log, inner = tj.Tensor(0.0), [], trace(lambda x: x + 1)

    @trace
    def f(x):
        y = x * 2 + counter.sum()
        x += 1
        with tj.exclude_from_trace():
            counter[...] += 1
            x[0] = len(log)
            log.append(float(y.sum()))
            with tj.exclude_from_trace():
                z = inner(y)[: len(log)]
        return z.sum() + x + counter, z.shape[0]

    for wrap in (np.array, tj.Tensor):
        for n in (6, 6, 6, 7, 8):
            yield f(x := wrap(normal(n))), x


@story
def test_an_excluded_block_raises(trace):
    @trace
    def f(x):
        try:
            with tj.exclude_from_trace():
                x += 1
                raise KeyError
        except KeyError:
            return x * 2

    for _ in CALLS:
        yield f(x := tj.Tensor(V)), x


@story
def test_a_module_changes_its_mode_and_weights(trace):
    net = tj.module.Sequential(tj.module.Linear(6, 6), tj.module.BatchNorm1d(6))
    net[0].weight[...] = tj.Tensor(normal(6, 6))
    f = trace(net)
    for i in range(16):
        net.train(i % 8 < 4)
        if i == 14:
            net[0].bias = tj.Parameter(V)
        if i == 15:
            net.load_state_dict({name: value * 2 for name, value in net.state_dict().items()})
        yield f(tj.Tensor(A * i)), net[1].running_mean


@story
def test_a_loop_runs_until_the_data_says_so(trace):
    @trace
    def f(x):
        rounds = 0
        while abs(x).max() > 0.1:
            x, rounds = x / 2, rounds + 1
        return x, rounds

    for i in CALLS:
        yield f(V * 3**i), f(tj.Tensor(V * 3**i))


@story
def test_a_captured_tensor_changes_its_dtype(trace):
    w = tj.Tensor(V)

    @trace
    def f(x):
        w[...] = w.astype("int32") if w.dtype.kind == "f" else w * 1.5
        return x + w

    for _ in range(9):
        yield f(tj.Tensor(V)), w


@story
def test_a_hook_comes_and_goes(trace):
    net = tj.module.ReLU()
    f = trace(net)
    for i in range(10):
        if i == 4:
            h = net.register_forward_hook(lambda m, i, o: o * 2)
        if i == 8:
            h.remove()
        yield f(tj.Tensor(V))


@story
def test_the_body_stores_what_was_already_there(trace):
    s = types.SimpleNamespace(k=1, flag=False)

    @trace
    def f(x):
        s.flag = True
        s.k = 2
        return x * s.k

    for i in range(8):
        if i > 4:
            s.flag = False
            s.k = 7
        yield f(V), s


@story
def test_the_body_uses_global_settings(trace):
    read, write = trace(lambda x: x * tj.get_num_threads()), trace(lambda: tj.set_num_threads(0))
    draw = trace(lambda x: tj.random.seed(1) or x + tj.random.uniform(size=6))
    for count in (3, 3, 3, 3, 5):
        tj.set_num_threads(count)
        yield read(V), write(), tj.get_num_threads(), draw(V), tj.random.uniform(size=2)


@story
def test_copies_follow_their_objects(trace):
    class Model:
        def __init__(self):
            self.bias = tj.Tensor(V)
            self.run = trace(self.forward)

        def forward(self, x):
            return x + self.bias

    first = Model()
    yield [first.run(V) for _ in CALLS]
    second = copy.deepcopy(first)
    second.bias += 1
    yield [(first.run(V), second.run(V)) for _ in CALLS]
    yield pickle.loads(pickle.dumps(trace(np.tanh)))(V)


@story
def test_arithmetic_on_sizes_goes_beyond_64_bits(trace):
    f = trace(
        lambda x: x + pow(x.shape[0], 2, 7) + (x.shape[0] * 10**9) ** 3 % 7 + 1 / (x.shape[0] ** 3 * x.shape[0] ** 2)
    )
    for length in (2, 3, 4, 10000):
        yield f(np.ones(length))
