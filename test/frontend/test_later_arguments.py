"""Later calls whose arguments differ: in their records, classes, attributes, sizes and numbers."""

import collections
import dataclasses
import enum
import functools
import math
import types

import numpy as np
from oracle import normal
from stories import CALLS, A, V, raised, story

import tracejit as tj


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
def test_a_record_is_changed_in_place_and_by_assignment(trace):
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
def test_new_records_come_and_go(trace):
    f = trace(lambda p, q: Frozen(Particle(p.position * q.scale, q.value["v"][0] + p.energy()), q.scale))
    for i in range(8):
        yield f(Particle(V + i, V * i), Frozen({"v": [A - i]}, 2.0 + i // 5))


@story
def test_a_record_gains_and_loses_attributes(trace):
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
def test_one_record_in_two_places_and_in_itself(trace):
    @trace
    def f(a, b):
        a.x = a.x + 1
        return b.x * 2, a is b, a.me is a

    for same in (True, True, True, False, False, False, True):
        a, b = types.SimpleNamespace(x=V), types.SimpleNamespace(x=V)
        a.me = a
        yield f(a, a if same else b), a.x


@story
def test_one_list_in_two_places(trace):
    f = trace(lambda a, b: a[0] * (a is b) + b[0])
    for same in (True, True, True, False, False, False, True):
        items = [V]
        yield f(items, items if same else [V])


@story
def test_a_record_that_is_also_captured(trace):
    shared = Particle(V.copy())

    @trace
    def f(particle):
        shared.position = shared.position + 1
        return particle.position * 2

    for particle in [Particle(V)] * 4 + [shared] * 4 + [Particle(V)]:
        yield f(particle), shared


@story
def test_the_class_of_an_argument_changes(trace):
    f = trace(lambda pair: pair.a - pair.b * pair.weight)
    for fields in ["a b", "b a"] * 3:

        class Pair(collections.namedtuple("Pair", fields)):
            weight = 2

        for weight in (2, 2, 2, 2, 3):
            Pair.weight = weight
            yield f(Pair(V, V * 5))


@story
def test_the_class_of_a_tensor_changes(trace):
    class Scaled(tj.Tensor):
        scale = 2

    f = trace(lambda x: x * x.scale)
    for scale in (2, 2, 2, 2, 3):
        Scaled.scale = scale
        yield f(Scaled(V))


@story
def test_tensors_have_attributes_of_their_own(trace):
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
def test_the_body_sets_an_attribute_of_its_argument(trace):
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
def test_an_attribute_of_an_argument_is_a_tensor(trace):
    f, x = trace(lambda x: x - x.grad * 0.5), tj.Parameter(V)
    x.grad = tj.Tensor(V)
    for i in range(9):
        yield f(x)
        if i == 3:
            x.grad += 1
        if i >= 6:
            x.grad = tj.Tensor(V * i)


@story
def test_floats_come_from_sizes(trace):
    @trace
    def f(x):
        n = x.shape[0]
        return x * (1 / n), x / n**0.5, x / np.sqrt(n), x * math.sqrt(n), x + (n - 2.5) * 2, x * -(1 / n), n / 2

    for wrap in (np.array, tj.Tensor):
        for n in (3, 4, 5, 5, 5, 6, 1, 0):
            yield raised(f, wrap(normal(n)))


@story
def test_quantiles_of_nothing(trace):
    f = trace(lambda x: np.nanpercentile(x[x > 9], [10, 90]))
    for scale in (1, 100, 1, 1):
        yield f(V * scale)


@story
def test_a_size_is_permuted_and_returned_in_a_slice(trace):
    @trace
    def f(x):
        orders = [
            make(0).permutation(n)
            for make in (np.random.default_rng, np.random.RandomState)
            for n in (x.shape[0], (x > 0).sum())
        ]
        return x[orders[0]], orders, slice(1, x.shape[0])

    for n in (3, 4, 5, 5, 1):
        *arrays, part = f(normal(n))
        yield arrays, part.stop, type(part.stop) is int


@story
def test_an_object_makes_its_own_array(trace):
    class Box:
        def __array__(self, dtype=None, copy=None):
            return np.arange(6.0) * np.array(2)

    yield trace(lambda x: (x * Box(), np.asarray(Box())))(V)


def roundings(x):
    n = x.shape[0]
    floats = n / 3, n * 1.5, n / 2 + 0.5, (n - 7.0) / 5, -(n * 0.25), n * 2.0 / 0.75
    return [x[0] * rounded(each) for each in floats for rounded in (math.floor, math.ceil)], x[: math.trunc(n * 0.75)]


@story
def test_rounded_floats_of_sizes(trace):
    inexact = trace(lambda x: [math.floor(each) for n in x.shape for each in (n * 0.7, n / 49 * 49, n * 2.0**60 + 1)])
    exact = trace(roundings)
    for n in (3, 4, 5, 6, 7, 90, 1, 2):
        yield exact(normal(n)), inexact(normal(n))


def test_exact_roundings_fix_no_size():
    traced = tj.trace(roundings, symbolic_shape=True)
    for n in range(2, 20):
        traced(normal(n))
    assert traced.stats.compiles == 1
    assert traced.stats.body_runs <= 3


@story
def test_sizes_serve_as_python_ints(trace):
    @trace
    def f(x):
        n = x.shape[0]
        texts = f"{n:03d}", str(x.shape), "ab" * n, [0] * n, {n: 1}, isinstance(n, int), n in (3, 5), -n // 2, n % -2
        return x.reshape(len(x), -1) * len(x), sum(x[i] for i in range(n)), texts, max(n, 4), n.bit_length(), slice(n)

    for n in (3, 4, 5, 5, 5, 5, 6, 1, 4):
        yield f(normal(n, 2, 2))


@story
def test_sizes_promote_weakly_in_numpy(trace):
    @trace
    def f(x):
        n = x.shape[0]
        untraced = np.where(V > 0, V, n), np.clip(V, 0, 1 / n), np.result_type(V, n, 1 / n), np.append(V, [n])
        return untraced, np.where(x > 0, n, x), np.clip(x, 1 / n, n), np.hstack([V, n]), np.sum(n)

    for n in (3, 4, 5, 5, 5, 6):
        yield f(normal(n))


@story
def test_a_size_is_kept_for_the_next_call(trace):
    state = types.SimpleNamespace(rows=0)

    @trace
    def f(x):
        before, state.rows = state.rows, x.shape[0]
        return x * before, np.ones(before)

    for n in (3, 4, 5, 5, 5, 5, 6, 2):
        yield f(normal(n)), int(state.rows)


@story
def test_sizes_of_captured_values_change(trace):
    box = {"t": tj.Tensor(V), "a": V}
    f = trace(lambda x: (x + box["t"].sum() / box["t"].shape[0] + box["a"].mean(), box["t"].shape[0]))
    for n in (6, 6, 6, 3, 3, 3, 4, 4, 4, 5, 1):
        if n != len(box["a"]):
            box["t"][...], box["a"] = tj.Tensor(normal(n)), normal(n)
        yield f(tj.Tensor(V))


@story
def test_numbers_that_compare_equal(trace):
    f = trace(lambda x, k: (1 / (x * k), x * k, k))
    for k in (1, 1.0, True, 0.0, -0.0, np.float32(1), np.float64(1), np.int8(1), 1j, 2**70):
        for _ in range(3):
            with np.errstate(all="ignore"):
                yield raised(f, np.int32([1, 2]), k)


@story
def test_keywords_defaults_and_options(trace):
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
def test_a_new_closure_is_passed_each_time(trace):
    f = trace(lambda x, g: g(x))
    for k in range(8):
        yield f(V, lambda x, k=k: x * (k // 4))


@story
def test_sizes_and_arrays_come_back_in_any_container(trace):
    @trace
    def f(x):
        n = x.shape[0]
        return {n: x + 1, "next": 0}, {n, n + 1}, collections.deque([x * n]), collections.OrderedDict(a=x - 1)

    for n in (3, 4, 5, 5, 5, 6):
        by_size, sizes, queue, ordered = result = f(normal(n))
        yield result, [type(each).__name__ for each in (*by_size, *sizes, queue[0], ordered["a"])]


@story
def test_arguments_that_are_not_traced(trace):
    f = trace(lambda x, y: (x[0], y * 2))
    masked = np.ma.masked_array(V, V > 0)
    for x in (masked, np.array(["a", "b"]), np.array([None, 1]), V.astype(">f4"), "text", range(3), b"ab"):
        for i in range(4):
            if isinstance(x, np.ndarray) and i == 3:
                x[0] = x[1]
            yield repr(f(x, V)[0]), f(x, V)[1]
