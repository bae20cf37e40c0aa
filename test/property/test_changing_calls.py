"""Random programs of views, writes and host reads, each called at several sizes, agree with NumPy."""

import numpy as np
from hypothesis import given, note
from hypothesis import strategies as st
from oracle import assert_same, integers

import tracejit as tj

BOUNDS = [None, None, 0, 1, 2, -1, -2, 6, -7]
VALUES = [
    "{a} + {b}",
    "{a} * 2 - n",
    "np.maximum({a}, {b})",
    "{a}.sum(axis=-1, keepdims=True)",
    "{a}.copy()",
    "{a}.T.copy()",
    "{a}[{a} > 0]",
    "{a}[{a}.shape[0] // 2 :]",
    "{a}[[0, -1]] if len({a}) else {a}",
    "{a}[n:]",
    "np.concatenate([{a}, {a}])",
    "np.where({a} > {b}, {a}, {a}.size)",
    "np.sort({a})",
    "np.zeros({a}.shape, np.int64)",
    "np.asarray({a})",
    "{a}[{slice}]",
    "{a}[..., {slice}]",
    "{a}[None]",
    "{a}[-1, ...]",
    "{a}.T",
    "np.diagonal({a})",
]
STATEMENTS = [
    "{a} += {b}",
    "{a}[{slice}] = n",
    "{a}[..., {slice}] -= 1",
    "{a}[...] = {b}",
    "{a}[{a} < 0] = 3",
    "{a}[n - 1 :] *= 2",
    "{a}.sort()",
    "n += int({a}.sum()) % 2",
]


def write_program(rng):
    names, lines = ["x", "y"], ["def program(x, y, n):", "    errors = []"]
    for step in range(8):
        bounds = f"{rng.choice(BOUNDS)}:{rng.choice(BOUNDS)}:{rng.choice([1, 1, 2, -1])}"
        fields = {"a": rng.choice(names), "b": rng.choice(names), "slice": bounds}
        if rng.random() < 0.35:
            statement = rng.choice(STATEMENTS).format(**fields)
        else:
            statement = f"v{step} = {rng.choice(VALUES).format(**fields)}"
            lines.append(f"    v{step} = x")
            names.append(f"v{step}")
        lines += ["    try:", f"        {statement}", "    except (ValueError, IndexError, TypeError):"]
        lines.append(f"        errors.append({step})")
    return "\n".join([*lines, f"    return errors, {', '.join(names[-3:])}"])


@given(st.randoms(use_true_random=False))
def test_calls_agree_with_numpy(rng):
    source, scope = write_program(rng), {"np": np}
    note(source)
    exec(source, scope)
    traced = tj.trace(scope["program"], symbolic_shape=rng.choice([None, True]), opt_level=rng.choice([0, 2, 2]))
    for rows, columns, n in [(4, 5, 1)] * 3 + [(3, 8, 1), (3, 8, 2), (1, 1, 1), (9, 2, 3), (4, 5, 1)]:
        ours, theirs = (
            [integers(rows, columns, dtype=np.int64), integers(2 * columns, dtype=np.int64)[::-2]] for _ in "ab"
        )
        assert_same([traced(*ours, n), ours], [scope["program"](*theirs, n), theirs])


VIEWS = ["[{slice}]", "[:, {slice}]", "[..., {slice}]", ".T", ".swapaxes(0, 1)", "[:, None][:, 0]", ".__mul__(2)"]
VIEWS_OR_COPIES = [
    "a.reshape(-1)",
    "a.ravel()",
    "a.ravel('F')",
    "a.reshape(a.shape[0], a.shape[1] * a.shape[2])",
    "a.reshape(a.shape[0] * a.shape[1], a.shape[2])",
    "a.reshape(a.shape[::-1])",
    "np.ascontiguousarray(a)",
    "np.asfortranarray(a)",
    "a.astype(a.dtype, 'A', copy=False)",
]


@given(st.randoms(use_true_random=False))
def test_a_write_shows_where_numpy_gives_a_view(rng):
    def any_slice():
        return f"{rng.choice(BOUNDS[:4])}:{rng.choice([None, None, 2, 3])}:{rng.choice([1, 1, 1, 2])}"

    views = "".join(rng.choice(VIEWS).format(slice=any_slice()) for _ in range(rng.randrange(4)))
    lines = [f"a = x{views}", f"b = {rng.choice(VIEWS_OR_COPIES)}", f"{rng.choice('ab')} += 9", "return a + 0, b + 0"]
    source, scope = "\n    ".join(["def program(x):", *lines]), {"np": np}
    note(source)
    exec(source, scope)
    traced, step = tj.trace(scope["program"], symbolic_shape=True), rng.choice([1, 1, 2])
    for shape in [[rng.choice([1, 2, 3, 4]) for _ in range(3)] for _ in range(6)]:
        for _ in range(3):
            ours, theirs = (integers(*shape, dtype=np.int64)[:, ::step] for _ in "ab")
            assert_same([traced(ours), ours], [scope["program"](theirs), theirs])
