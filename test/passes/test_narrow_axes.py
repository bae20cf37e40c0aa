"""Short last axes, such as points and pixels, and transposes of narrow dtypes."""

import gpu
import numpy as np
import pytest

import tracejit as tj


def integers(dtype, *shape):
    return np.random.default_rng(0).integers(1, 9, shape).astype(dtype)


def assert_right(program, *arguments, launches=None, **options):
    traced, theirs = tj.trace(program, symbolic=True, **options), [each.copy() for each in arguments]
    np.testing.assert_array_equal(traced(*arguments), program(*theirs), strict=True)
    np.testing.assert_equal(list(arguments), theirs)
    assert launches is None or gpu.IS_TARGET or traced.ir("plan").count("plan.launch") == launches


def stacked(p):
    x, y = p[..., 0], p[..., 1]
    return np.stack([x * y, x + y, x], -1)


def with_a_constant(p):
    return np.concatenate([p, np.ones_like(p[..., :1])], -1)


def corners(p):
    return np.concatenate([p[..., :2] - p[..., 1:], p[..., ::-1] * 2, p[..., :2]], -1)


def assigned_out_of_order(p):
    out = np.empty_like(p)
    out[..., 2] = p[..., 0] * p[..., 1]
    out[..., :2] = p[..., 1:] + 1
    return out


@pytest.mark.parametrize("program", [stacked, with_a_constant, corners, assigned_out_of_order])
@pytest.mark.parametrize(("dtype", "is_symbolic"), [("u1", False), ("i2", False), ("f4", False), ("f8", True)])
def test_the_parts_of_a_narrow_axis_share_a_kernel(program, dtype, is_symbolic):
    axes = {"p": {0: "height", 1: "width"}} if is_symbolic else None
    assert_right(program, integers(dtype, 5, 147, 3), launches=1, dynamic_axes=axes)


def reading_an_earlier_field(p, q):
    p[:, 0] = q[:, 0] + p[:, 2]
    p[:, 1] = p[:, 0] * 2
    p[:, 2] = p[::-1, 1]


def writing_a_field_twice(p, q):
    p[:, 0] = q[:, 0]
    p[:, 2] = q[:, 1]
    p[:, 0] = q[:, 2]


def writing_other_rows(p, q):
    p[1:, 0] = q[1:, 0]
    p[1:, 1] = q[1:, 1]
    p[:-1, 2] = q[1:, 2]


def filling_some_rows(p, q):
    out = np.zeros((200, 2), "f4")
    out[:147, 0], out[:147, 1] = p[:, 0], q[:, 0]
    return out


def reading_the_fill(p, q):
    out = np.full((147, 2), 7, "f4")
    out[3, 1] = p[0, 0]
    total = out.sum(axis=1)
    out[:, 0], out[:, 1] = total, q[:, 0]
    return out


def writing_two_arrays(p, q):
    p[:, 0] = 1
    q[:, 1] = p[:, 0] + 1
    p[:, 2] = q[:, 1] + 1


def reading_a_shared_value_elsewhere(p, q):
    total = (q[:, 0] * q[:, 1] + q[:, 2]) * 3 + q[:, 0]
    p[:, 0] = total
    p[:, 1] = total[::-1]
    p[:, 2] = total + 1


@pytest.mark.parametrize(
    "program",
    [
        reading_an_earlier_field,
        writing_a_field_twice,
        writing_other_rows,
        filling_some_rows,
        reading_the_fill,
        writing_two_arrays,
        reading_a_shared_value_elsewhere,
    ],
)
def test_writes_to_fields_keep_their_order(program):
    assert_right(program, integers("f4", 147, 3), integers("f4", 147, 3)[::-1] + 1)


@pytest.mark.parametrize(
    "turn", [np.fliplr, np.rot90, lambda x: x[::2, ::2], lambda x: x[:, ::-1, ::-1], lambda x: x[[3, 0, 3], :, 1:]]
)
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u1", 4), ("i2", 2), ("f4", 3)])
def test_pixels_move_whole(turn, dtype, channels):
    assert_right(lambda x: turn(x) + 1, integers(dtype, 70, 147, channels), launches=1)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2"])
@pytest.mark.parametrize("shape", [(150, 147), (150, 16), (9, 150)])
def test_transposes_of_narrow_dtypes(dtype, shape):
    x = (integers("i4", *shape) - 1).astype(dtype)
    assert_right(lambda x, y: np.maximum(x.T, y), x, x.reshape(shape[::-1]), launches=1)
    assert_right(lambda x: x.T.astype("f4", order="C"), x, launches=1)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f4"])
def test_neighbours_across_a_border(dtype):
    x = (integers("i4", 67, 147) - 1).astype(dtype)
    assert_right(lambda x: np.maximum(np.roll(x, (1, -1), (0, 1)), np.roll(x, 2, 1)), x, launches=1)
    assert_right(lambda x: np.maximum(np.pad(x, 1)[2:, 1:-1], np.pad(x, 1)[1:-1, :-2]), x, launches=1)


def test_a_border_that_a_slice_never_reaches_is_not_tested():
    traced, x = tj.trace(lambda x: np.pad(x, 1)[2:, 1:-1] + np.pad(x, 1)[1:-1, :-2]), integers("f4", 67, 147)
    traced(x)
    assert traced.ir("plan").count("plan.non_negative") == 3


PIXEL_PROGRAMS = [
    lambda p: p[:, ::-1] + 1,
    lambda p: p[:, ::2, 1] + p[:, 1::2, 0],
    lambda p: p.transpose(2, 0, 1).copy(),
    lambda p: p.repeat(2, 1),
    lambda p: (p > 7).any(-1),
]


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 2), ("u1", 3), ("u1", 6), ("u1", 8), ("i2", 5)])
@pytest.mark.parametrize("axes", [None, {"p": {1: "width"}}], ids=["static", "dynamic"])
def test_narrow_pixels_in_whole_and_partial_vectors(dtype, channels, axes):
    for program in PIXEL_PROGRAMS:
        assert_right(program, integers(dtype, 3, 256 + 58, channels), dynamic_axes=axes)


@pytest.mark.parametrize("shape", [(16, 16), (100, 3), (3, 100), (40, 80)])
def test_a_scan_repeats_a_transposed_operand(shape):
    assert_right(lambda p: np.broadcast_to(p.T, (16, *shape[::-1])).cumsum(0), integers("f4", *shape))
    assert_right(lambda p, q: (p.T + q).cumsum(0), integers("f4", *shape), integers("f4", 16, *shape[::-1]))
    assert_right(lambda p, q: (p.T + q).cumsum(0), integers("f4", *shape), integers("f4", *shape, 16).T)
