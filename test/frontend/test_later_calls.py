"""Programs with state, each driven twice: plain and traced. Both runs must see the same."""

import collections
import concurrent.futures
import copy
import dataclasses
import enum
import functools
import math
import pickle
import types

import numpy as np
import pytest
from oracle import assert_same, normal

import tracejit as tj
import tracejit.functional as F

V, A = normal(6), normal(4, 6)
STORIES = []
CALLS = range(5)


def story(generator):
    """It takes a decorator, and yields what its caller sees."""
    STORIES.append(generator)
    return generator


def seen(value):
    """A copy that shows all that a caller could tell apart."""
    if isinstance(value, tj.Tensor):
        return type(value).__name__, value.numpy(), seen(vars(value))
    if isinstance(value, np.ndarray):
        return np.array(value)
    if isinstance(value, dict):
        return type(value).__name__, {key: seen(item) for key, item in value.items()}
    if isinstance(value, list | tuple | collections.deque):
        return type(value).__name__, [seen(item) for item in value]
    if dataclasses.is_dataclass(value):
        return type(value).__name__, [seen(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return (type(value).__name__, seen(vars(value))) if hasattr(value, "__dict__") else value


def raised(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, LookupError, ValueError, TypeError, AttributeError) as error:
        return "ValueError" if isinstance(error, ValueError) else type(error).__name__


@dataclasses.dataclass
class Particle:
    position: object
    velocity: object = None
    steps: int = 0

    def energy(self):
        return (self.velocity**2).sum() / 2


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object
    scale: float = 2.0


@story
def a_record_is_changed_in_place_and_by_assignment(trace):
    @trace
    def step(particle, dt):
        particle.position += particle.velocity * dt
        particle.velocity = particle.velocity * 0.5
        particle.steps += 1
        return particle

    for wrap in (np.array, tj.Tensor):
        particle = Particle(position := wrap(V), wrap(V))
        for _ in CALLS:
            yield step(particle, 0.5) is particle, particle, position, type(particle.velocity).__name__


@story
def new_records_come_and_go(trace):
    f = trace(lambda p, q: Frozen(Particle(p.position * q.scale, q.value["v"][0] + p.energy()), q.scale))
    for i in range(8):
        yield f(Particle(V + i, V * i), Frozen({"v": [A - i]}, 2.0 + i // 5))


@story
def a_record_gains_and_loses_attributes(trace):
    @trace
    def f(state):
        state.total = getattr(state, "total", 0) + state.x
        if hasattr(state, "once"):
            del state.once

    state = types.SimpleNamespace(x=V, once=1)
    for _ in CALLS:
        yield f(state), state
    for _ in CALLS:
        yield f(fresh := types.SimpleNamespace(x=V, once=1)), fresh


@story
def one_record_in_two_places_and_in_itself(trace):
    @trace
    def f(a, b):
        a.x = a.x + 1
        return b.x * 2, a is b, a.me is a

    for same in (True, True, True, False, False, False, True):
        a, b = types.SimpleNamespace(x=V), types.SimpleNamespace(x=V)
        a.me = a
        yield f(a, a if same else b), a.x


@story
def one_list_in_two_places(trace):
    f = trace(lambda a, b: a[0] * (a is b) + b[0])
    for same in (True, True, True, False, False, False, True):
        items = [V]
        yield f(items, items if same else [V])


@story
def a_record_that_is_also_captured(trace):
    shared = Particle(V.copy())

    @trace
    def f(particle):
        shared.position = shared.position + 1
        return particle.position * 2

    for particle in [Particle(V)] * 4 + [shared] * 4 + [Particle(V)]:
        yield f(particle), shared


@story
def the_class_of_an_argument_changes(trace):
    f = trace(lambda pair: pair.a - pair.b * pair.weight)
    for fields in ["a b", "b a"] * 3:

        class Pair(collections.namedtuple("Pair", fields)):
            weight = 2

        for weight in (2, 2, 2, 2, 3):
            Pair.weight = weight
            yield f(Pair(V, V * 5))


@story
def the_class_of_a_tensor_changes(trace):
    class Scaled(tj.Tensor):
        scale = 2

    f = trace(lambda x: x * x.scale)
    for scale in (2, 2, 2, 2, 3):
        Scaled.scale = scale
        yield f(Scaled(V))


@story
def tensors_have_attributes_of_their_own(trace):
    @trace
    def f(x):
        y = x * getattr(x, "scale", 1)
        y.unit, y.source, y.extra = "m", x, [x + 1]
        return y

    for scale in (None, None, None, 2, 2, 2, 3, None):
        x = tj.Tensor(V)
        if scale:
            x.scale = scale
        y = f(x)
        yield y, y.source is x
        y.extra.append(0)


@story
def the_body_sets_an_attribute_of_its_argument(trace):
    @trace
    def f(x):
        x.visits = getattr(x, "visits", 0) + 1
        x.grad = x * x.visits

    x = tj.Tensor(V)
    for _ in CALLS:
        yield f(x), x
    for _ in CALLS:
        yield f(fresh := tj.Tensor(V)), fresh


@story
def an_attribute_of_an_argument_is_a_tensor(trace):
    f, x = trace(lambda x: x - x.grad * 0.5), tj.Parameter(V)
    x.grad = tj.Tensor(V)
    for i in range(9):
        yield f(x)
        if i == 3:
            x.grad += 1
        if i >= 6:
            x.grad = tj.Tensor(V * i)


@story
def floats_come_from_sizes(trace):
    @trace
    def f(x):
        n = x.shape[0]
        return x * (1 / n), x / n**0.5, x / np.sqrt(n), x * math.sqrt(n), x + (n - 2.5) * 2, x * -(1 / n), n / 2

    for wrap in (np.array, tj.Tensor):
        for n in (3, 4, 5, 5, 5, 6, 1, 0):
            yield raised(f, wrap(normal(n)))


@story
def sizes_serve_as_python_ints(trace):
    @trace
    def f(x):
        n = x.shape[0]
        texts = f"{n:03d}", str(x.shape), "ab" * n, [0] * n, {n: 1}, isinstance(n, int), n in (3, 5), -n // 2, n % -2
        return x.reshape(len(x), -1) * len(x), sum(x[i] for i in range(n)), texts, max(n, 4), n.bit_length(), slice(n)

    for n in (3, 4, 5, 5, 5, 5, 6, 1, 4):
        yield f(normal(n, 2, 2))


@story
def sizes_promote_weakly_in_numpy(trace):
    @trace
    def f(x):
        n = x.shape[0]
        untraced = np.where(V > 0, V, n), np.clip(V, 0, 1 / n), np.result_type(V, n, 1 / n), np.append(V, [n])
        return untraced, np.where(x > 0, n, x), np.clip(x, 1 / n, n), np.hstack([V, n]), np.sum(n)

    for n in (3, 4, 5, 5, 5, 6):
        yield f(normal(n))


@story
def a_size_is_kept_for_the_next_call(trace):
    state = types.SimpleNamespace(rows=0)

    @trace
    def f(x):
        before, state.rows = state.rows, x.shape[0]
        return x * before, np.ones(before)

    for n in (3, 4, 5, 5, 5, 5, 6, 2):
        yield f(normal(n)), int(state.rows)


@story
def sizes_of_captured_values_change(trace):
    box = {"t": tj.Tensor(V), "a": V}
    f = trace(lambda x: (x + box["t"].sum() / box["t"].shape[0] + box["a"].mean(), box["t"].shape[0]))
    for n in (6, 6, 6, 3, 3, 3, 4, 4, 4, 5, 1):
        if n != len(box["a"]):
            box["t"][...], box["a"] = tj.Tensor(normal(n)), normal(n)
        yield f(tj.Tensor(V))


@story
def numbers_that_compare_equal(trace):
    f = trace(lambda x, k: (1 / (x * k), x * k, k))
    for k in (1, 1.0, True, 0.0, -0.0, np.float32(1), np.float64(1), np.int8(1), 1j, 2**70):
        for _ in range(3):
            with np.errstate(all="ignore"):
                yield raised(f, np.int32([1, 2]), k)


@story
def keywords_defaults_and_options(trace):
    class Mode(enum.Enum):
        ADD, SUB = 1, 2

    def plain(x, y=1, *rest, mode=Mode.ADD, act=abs, **named):
        return act(x + y if mode is Mode.ADD else x - y) + sum(rest), list(named)

    f = trace(plain)
    for arguments, keywords in [
        ((V,), {}),
        ((), {"y": V, "x": A}),
        ((), {"x": V, "y": A}),
        ((V, 2, 3, V), {"mode": Mode.SUB}),
        ((V,), {"act": np.tanh, "b": 1, "a": 2}),
        ((V,), {"act": np.exp, "a": 2, "b": 1}),
        ((V,), {"act": functools.partial(np.maximum, 0)}),
    ]:
        for _ in range(4):
            yield f(*arguments, **keywords)
    plain.__defaults__ = (7,)
    yield f(V)


@story
def a_new_closure_is_passed_each_time(trace):
    f = trace(lambda x, g: g(x))
    for k in range(8):
        yield f(V, lambda x, k=k: x * (k // 4))


@story
def an_object_keeps_state(trace):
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
def a_result_is_changed_by_its_caller(trace):
    table = {"k": [1]}
    f = trace(lambda x: (x + 1, np.zeros(3), [x.sum(), []], {"t": F.ones(2)}, table))
    for _ in CALLS:
        result = f(V)
        yield result, result[4] is table
        result[0][:], result[1][:], result[3]["t"][0] = 7, 7, 7
        result[2][1].append(7)
        table["k"].append(7)


@story
def results_keep_their_identities(trace):
    weight = tj.Tensor(V)

    @trace
    def f(x, t):
        y, u = x + 1, t + 1
        return x, x[1:], y, y, y[::2], t, u, u, weight, x + 0, t[...]

    for _ in CALLS:
        x, t = V.copy(), tj.Tensor(V)
        r = f(x, t)
        r[1][0], r[4][0], r[9][2], r[10][0] = 5, 6, 7, 8
        yield r, x, t, r[0] is x, r[2] is r[3], r[5] is t, r[6] is r[7], r[8] is weight


@story
def results_are_fed_back(trace):
    @trace
    def f(x, old):
        old += 1
        return x * 2, x

    for wrap in (np.array, tj.Tensor):
        pair = wrap(V), wrap(V)
        for _ in range(7):
            pair = f(*pair)
            yield pair


@story
def tensors_that_share_memory_do_not_share_writes(trace):
    @trace
    def f(a, b):
        a[0] = 9
        a += b
        return b * 2

    for _ in CALLS:
        a = tj.Tensor(A)
        b, c = a[...], a[1]
        yield f(a, b), a, b, c, f(c, a[0]), c, f(a, a), a


@story
def two_tensors_are_exchanged(trace):
    a, b = tj.Tensor(V), tj.Tensor(A)

    @trace
    def f():
        old = a[...]
        a[...] = b
        b[...] = old + 1

    for _ in range(7):
        yield f(), a, b


@story
def overlapping_arguments_are_asked_for_their_shapes(trace):
    @trace
    def f(a, b):
        scale = float(np.sum(a * 1) > -99)
        a += scale
        return b.shape, b * 2

    for n in (4, 5, 6):
        x = normal(n)
        yield f(x[1:], x[:-1]), x


@story
def a_cache_is_filled_on_first_use(trace):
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
def a_captured_array_is_the_output(trace):
    out, total = np.zeros(6, np.float32), np.zeros(6)

    @trace
    def f(x):
        np.multiply(x, 2, out=out)
        total[1:] += out[:-1]
        return out

    for i in CALLS:
        yield f(V * i) is out, out, total


@story
def exceptions_come_and_go(trace):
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
def the_body_catches_an_error_of_shapes(trace):
    @trace
    def f(x, y):
        try:
            return x + y, x[4]
        except (ValueError, IndexError):
            return x

    for m, n in [(5, 5), (6, 6), (6, 6), (6, 6), (6, 7), (6, 7), (6, 7), (7, 7), (3, 3), (3, 3), (3, 3), (8, 8)]:
        yield f(normal(m), normal(n))


@story
def traces_nest_and_recurse(trace):
    scale = [2]
    inner = trace(lambda x: x * scale[0])

    @trace
    def power(x, n):
        return x if n == 0 else inner(power(x, n - 1))

    for i in range(10):
        scale[0] = 2 + i // 7
        yield inner(V), power(V, 3), power(tj.Tensor(V), i % 2)


@story
def excluded_blocks_change_state(trace):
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
def an_excluded_block_raises(trace):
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
def a_module_changes_its_mode_and_weights(trace):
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
def a_loop_runs_until_the_data_says_so(trace):
    @trace
    def f(x):
        rounds = 0
        while abs(x).max() > 0.1:
            x, rounds = x / 2, rounds + 1
        return x, rounds

    for i in CALLS:
        yield f(V * 3**i), f(tj.Tensor(V * 3**i))


@story
def lazy_results_outlive_the_call(trace):
    f = trace(lambda x: ((x * k for k in range(2)), lambda: x + 1, {"a": x * 2}.values(), map(abs, [x])))
    for i in CALLS:
        x = V * i
        rows, later, values, mapped = f(x)
        x += 1
        yield list(rows), later(), list(values), list(mapped)


@story
def sizes_and_arrays_come_back_in_any_container(trace):
    @trace
    def f(x):
        n = x.shape[0]
        return {n: x + 1, "next": 0}, {n, n + 1}, collections.deque([x * n]), collections.OrderedDict(a=x - 1)

    for n in (3, 4, 5, 5, 5, 6):
        by_size, sizes, queue, ordered = result = f(normal(n))
        yield result, [type(each).__name__ for each in (*by_size, *sizes, queue[0], ordered["a"])]


@story
def another_thread_changes_what_a_pending_op_reads(trace):
    counter = tj.Tensor(V)
    bump = trace(lambda: counter.__iadd__(1).ndim)

    @trace
    def f(x, change):
        before = x * 2 + counter
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(change, x).result()
        return before, x + counter

    for change in (
        lambda x: x.__iadd__(1),
        lambda x: x.__setitem__(0, 9),
        lambda x: bump(),
        trace(lambda x: x.reset_zero()),
    ):
        for _ in range(4):
            yield f(x := tj.Tensor(V), change), x


@story
def arguments_that_are_not_traced(trace):
    f = trace(lambda x, y: (x[0], y * 2))
    masked = np.ma.masked_array(V, V > 0)
    for x in (masked, np.array(["a", "b"]), np.array([None, 1]), V.astype(">f4"), "text", range(3), b"ab"):
        for i in range(4):
            if isinstance(x, np.ndarray) and i == 3:
                x[0] = x[1]
            yield repr(f(x, V)[0]), f(x, V)[1]


@story
def a_large_captured_array_is_written(trace):
    buf = np.zeros(20000)

    @trace
    def f(x):
        buf[0] += 1
        return x + 1

    for _ in range(6):
        yield f(V), buf[:2]


@story
def a_captured_tensor_changes_its_dtype(trace):
    w = tj.Tensor(V)

    @trace
    def f(x):
        w[...] = w.astype("int32") if w.dtype.kind == "f" else w * 1.5
        return x + w

    for _ in range(9):
        yield f(tj.Tensor(V)), w


@story
def a_hook_comes_and_goes(trace):
    net = tj.module.ReLU()
    f = trace(net)
    for i in range(10):
        if i == 4:
            h = net.register_forward_hook(lambda m, i, o: o * 2)
        if i == 8:
            h.remove()
        yield f(tj.Tensor(V))


@story
def a_tensor_shares_memory_with_an_ndarray(trace):
    a = V.copy()
    t = tj.from_dlpack(a)

    @trace
    def f(x, b):
        y = x * 2
        b[0] += 1
        return y + x

    @trace
    def g(x):
        y = x * 2
        a[0] += 1
        return y + x

    for i in range(7):
        yield f(t, a if i > 3 else V.copy()), a
    for i in range(7):
        yield g(t if i > 3 else tj.from_dlpack(V.copy())), a


@story
def two_views_come_to_overlap(trace):
    @trace
    def f(a, b):
        a[0] = b[-1] + 1
        return a.sum() + b.sum()

    base = np.arange(12.0)
    for i in range(10):
        yield f(base[:4], base[max(0, 8 - i) : 12 - min(i, 8)]), base


@story
def the_body_stores_what_was_already_there(trace):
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
def the_body_uses_global_settings(trace):
    read, write = trace(lambda x: x * tj.get_num_threads()), trace(lambda: tj.set_num_threads(0))
    draw = trace(lambda x: tj.random.seed(1) or x + tj.random.uniform(size=6))
    for count in (3, 3, 3, 3, 5):
        tj.set_num_threads(count)
        yield read(V), write(), tj.get_num_threads(), draw(V), tj.random.uniform(size=2)


@story
def copies_follow_their_objects(trace):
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


@pytest.mark.parametrize("options", [{}, {"symbolic_shape": True}, {"capture_as_const": True}], ids=str)
@pytest.mark.parametrize("program", STORIES)
def test_a_story(program, options):
    expected = [seen(value) for value in program(lambda function: function)]
    for step, value in enumerate(program(functools.partial(tj.trace, **options))):
        try:
            assert_same(seen(value), expected[step])
        except AssertionError as error:
            error.add_note(f"step {step}: {seen(value)} is not {expected[step]}")
            raise
    assert step + 1 == len(expected)
