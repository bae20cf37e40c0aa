"""The gradient of every op, against central differences in float64."""

import numpy as np
import pytest
from oracle import normal

import tracejit as tj
import tracejit.functional as F
from tracejit import _core
from tracejit._trees import Tree

STEP = 1e-6


def check(function, *arrays, tensors=True, **options):
    """Weights each result's elements at random, and compares the slope of the sum along random directions."""
    arrays = [normal(*a, dtype="f8", seed=seed) if isinstance(a, tuple) else a for seed, a in enumerate(arrays)]

    def loss(*arguments):
        results = [leaf for leaf in Tree(function(*arguments)).leaves if leaf.dtype.kind == "f"]
        places = [(F.arange(leaf.size, dtype="f8") if tensors else np.arange(leaf.size)) + 0.5 for leaf in results]
        sin = F.sin if tensors else np.sin
        return sum(
            (leaf.reshape(-1) * sin(p * (2 + i))).sum() for i, (leaf, p) in enumerate(zip(results, places, strict=True))
        )

    both = tj.value_and_grad(loss, range(len(arrays)), **options)

    def at(values):
        value, grads = both(*(tj.Tensor(value, "f8") if tensors else value for value in values))
        return float(value), [np.asarray(grad) for grad in grads]

    grads = at(arrays)[1]
    for place, (array, grad) in enumerate(zip(arrays, grads, strict=True)):
        assert (grad.shape, grad.dtype) == (array.shape, array.dtype)
        for seed in (7, 8):
            direction = normal(*array.shape, dtype="f8", seed=seed)
            above, below = (
                at([*arrays[:place], array + s * direction, *arrays[place + 1 :]])[0] for s in (STEP, -STEP)
            )
            np.testing.assert_allclose((grad * direction).sum(), (above - below) / (2 * STEP), rtol=2e-6, atol=2e-7)
    return both


def each(names, *more):
    """One function that gives the results of all, so that they share a compile."""
    return lambda *arguments: [
        getattr(F.nn if hasattr(F.nn, name) else F, name)(*arguments, *more) for name in names.split()
    ]


UNIT = np.array([-0.9, -0.3, 0, 0.2, 0.7])
POSITIVE = np.array([1.1, 1.7, 2.4, 8.3])
PLACES, LABELS = np.array([[2, 0, 2], [1, 1, 0]], np.int32), np.array([1, 0, 2], np.int32)
IMAGES, BOXES = (2, 4, 6, 5), np.array([[0, 0.6, 0.8, 3.7, 4.1], [1, 1.2, 0.1, 3.1, 3.4]])
WARP = np.array([[[0.913, 0.137, 0.211], [-0.119, 1.071, 0.523], [0.01, 0.02, 1]]] * 2)

# The ops that each case covers, and the case.
CASES = {
    names: (each(names), *arrays)
    for names, *arrays in [
        ("neg tan sinh cosh square", UNIT),
        ("asin acos atan asinh atanh sigmoid silu gelu softplus logsigmoid hsigmoid hswish", UNIT),
        ("log2 log10 acosh", POSITIVE),
        ("abs relu relu6 leaky_relu sign floor ceil trunc round copy", np.array([-2.3, -0.4, 0.7, 5.2, 7.1])),
        ("add sub mul div mod floor_div", (3, 1), (4,)),
        ("maximum minimum copysign hypot prelu l1_loss square_loss", (2, 4), (4,)),
        ("logaddexp pow", np.array([0.5, 2, 3]), np.array([0.5, 0, -1.2])),
        ("matmul linear", (2, 3, 3), (3, 3)),
        ("dot cross", (3,), (3,)),
        ("matinv det", (2, 3, 3)),
        ("hinge_loss binary_cross_entropy smooth_l1_loss sigmoid_focal_loss", (3, 4), (3, 4)),
    ]
} | {
    "sum prod mean max min var std logsumexp": (each("sum prod mean max min var std logsumexp", (0, 2)), (2, 3, 4)),
    "softmax logsoftmax cumsum": (each("softmax logsoftmax cumsum", 1), (2, 3, 4)),
    "norm normalize": (lambda x: [F.norm(x, 3, 1), F.norm(x, axis=0), F.normalize(x, axis=1)], (3, 4)),
    "clip where": (lambda x, y: [F.clip(x, -0.5, 0.5), F.clip(x, y, y + 1), F.where(x > 0, x * y, y)], (9,), (9,)),
    "reshape transpose swapaxes flatten expand_dims squeeze broadcast_to": (
        lambda x: [
            F.transpose(F.reshape(x, (3, 2, 2)), (1, 2, 0)),
            F.flatten(F.swapaxes(x, 0, 2)),
            F.broadcast_to(F.expand_dims(F.squeeze(x), 1), (2, 4, 5, 3)),
        ],
        (4, 1, 3),
    ),
    "concat stack split meshgrid diag": (
        lambda x, y: [F.concat([x, y, x]), F.stack(F.split(y, 2), 1), F.meshgrid(x, y), F.diag(F.diag(x, 1))],
        (3,),
        (4,),
    ),
    "repeat tile roll pad": (
        lambda x: [
            F.repeat(x, 2, 1),
            F.tile(x, (2, 1)),
            F.roll(x, 1, 0),
            *(F.pad(x, ((1, 2), (2, 0)), mode) for mode in ("constant", "reflect", "replicate")),
        ],
        (3, 4),
    ),
    "full full_like linspace": (lambda x: [F.full((2, 3), x), F.full_like(F.ones(2, dtype="f8"), x)], ()),
    "gather take embedding indexing_one_hot": (
        lambda x: [F.gather(x, 0, PLACES), F.take(x, PLACES, 1), F.embedding(PLACES, x), F.indexing_one_hot(x, LABELS)],
        (3, 3),
    ),
    "scatter": (lambda x, y: F.scatter(x, 0, np.array([[2, 0, 1], [2, 1, 1]]), y), (3, 3), (2, 3)),
    "cond_take": (lambda x: [F.cond_take(x > 0, x)[0].sum(), (x[x < 0] ** 2).sum()], (3, 4)),
    "sort topk": (lambda x: [F.sort(x), F.sort(x, True, 0), F.topk(x, 2)], (3, 5)),
    "einsum tensordot": (
        lambda x, y: [F.einsum("iij,kj->ki", x, y), F.tensordot(x, y, 1 * ([2], [1]))],
        (2, 2, 3),
        (4, 3),
    ),
    "svd": (lambda x, y: [[part**2 for part in F.svd(matrix)] for matrix in (x, y)], (4, 3), (2, 2, 3)),
    "svd, of orthogonal rows": (lambda x: F.svd(x, compute_uv=False), np.diag([3.0, 1, 2])),
    "complex real imag conj polar angle": (
        lambda x, y: [
            F.real(F.exp(F.complex(x, y)) / F.conj(F.polar(y, x))),
            F.imag(F.complex(x, y) ** 2 * x),
            F.angle(F.complex(x, y)) + F.abs(F.complex(y, x)),
        ],
        (3,),
        (3,),
    ),
    "fft ifft": (lambda x: [F.abs(F.fft(x)), F.imag(F.ifft(x, 4))], (2, 6)),
    "cross_entropy": (lambda x: F.nn.cross_entropy(x, LABELS, label_smooth=0.1, reduction="none"), (3, 4)),
    "iou_loss": (
        lambda a, b: [F.nn.iou_loss(a, b, mode) for mode in ("iou", "giou", "diou")],
        BOXES[:, 1:],
        BOXES[::-1, 1:] + 0.15,
    ),
    "ctc_loss": (lambda x: F.nn.ctc_loss(F.softmax(x, 2), [5, 4], [1, 1, 2], [2, 1]), (5, 2, 3)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (3, 4), True, w, b), (2, 3, 4), (3, 4), (3, 4)),
    "group_norm instance_norm local_response_norm": (
        lambda x, w, b: [
            F.group_norm(x, 2, True, w, b),
            F.instance_norm(x, True, w, b),
            F.local_response_norm(x, 3, alpha=1),
        ],
        IMAGES,
        (4,),
        (4,),
    ),
    "batch_norm sync_batch_norm": (
        lambda x, w, b: [F.batch_norm(x, weight=w, bias=b, training=True), F.batch_norm(x, b, w * w, w, b)],
        IMAGES,
        (4,),
        (4,),
    ),
    "layer_norm, before a product": (lambda x, w: F.relu(F.layer_norm(x, 4, True, w[0], w[1])) @ w, (3, 4), (4, 4)),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=3, padding=2, dilation=2), (2, 3, 11), (4, 3, 2)),
    "conv2d": (
        lambda x, w: [F.conv2d(x, w, padding=1), F.conv2d(x, w, stride=2, padding=(1, 0))],
        IMAGES,
        (3, 4, 3, 3),
    ),
    "conv2d, in groups": (lambda x, w: F.conv2d(x, w, stride=(2, 1), groups=2), IMAGES, (2, 3, 2, 2, 3)),
    "conv2d, by depth": (lambda x, w: F.conv2d(x, w, padding=1, groups=4), IMAGES, (4, 1, 1, 3, 3)),
    "conv2d, by pixel": (lambda x, w: [F.conv2d(x, w), F.conv2d(x, w, stride=2)], IMAGES, (3, 4, 1, 1)),
    "conv3d conv_transpose3d": (each("conv3d conv_transpose3d"), (1, 2, 3, 4, 3), (2, 2, 2, 3, 1)),
    "conv_transpose2d": (
        lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1),
        IMAGES,
        (4, 2, 3, 4),
    ),
    "local_conv2d": (F.local_conv2d, (1, 2, 3, 3), (1, 2, 2, 2, 2, 2, 3)),
    "deformable_conv2d": (F.deformable_conv2d, (1, 2, 4, 3), (3, 2, 2, 2), (1, 8, 3, 2), (1, 4, 3, 2)),
    "max_pool2d avg_pool2d": (each("max_pool2d avg_pool2d", 3, 2, 1), IMAGES),
    "max_pool2d, in tiles": (each("max_pool2d avg_pool2d", 2), IMAGES),
    "adaptive_avg_pool2d adaptive_max_pool2d": (each("adaptive_avg_pool2d adaptive_max_pool2d", (2, 3)), IMAGES),
    "sliding_window pixel_shuffle": (each("sliding_window pixel_shuffle", 2), IMAGES),
    "interpolate": (
        lambda x: [F.nn.interpolate(x, (4, 7), mode=mode) for mode in ("bilinear", "nearest", "bicubic")],
        IMAGES,
    ),
    "grid_sample remap": (each("grid_sample remap"), IMAGES, (2, 3, 3, 2)),
    "warp_perspective": (lambda x, m: F.warp_perspective(x, m, (3, 4)), IMAGES, WARP),
    "warp_affine": (lambda x, m: F.warp_affine(x, m, (3, 4)), IMAGES, WARP[:, :2]),
    "roi_align roi_pooling": (lambda x: each("roi_align roi_pooling", (2, 2))(x, BOXES), IMAGES),
    "scaled_dot_product_attention": (F.scaled_dot_product_attention, (2, 3, 4), (1, 5, 4), (2, 5, 2), (3, 5)),
    "scaled_dot_product_attention, in bands": (
        lambda q, k, v, bias: [
            F.scaled_dot_product_attention(q, k, v, bias, is_causal=True),
            F.scaled_dot_product_attention(q, k, v, bias[0]),
            F.scaled_dot_product_attention(q, k, v, (bias > 0) | (np.arange(6) == 2)),
        ],
        *[(2, 260, 3), (2, 6, 3), (6, 2), (260, 6)],
    ),
    "scaled_dot_product_attention, by items": (
        lambda q, k, bias: [
            F.scaled_dot_product_attention(q, k, F.sin(k), mask) for mask in (bias, bias[:1, 0:1], bias[0])
        ],
        *[(3, 1, 300, 2), (3, 1, 300, 2), (3, 1, 1, 300)],
    ),
    "scaled_dot_product_attention, by short items": (
        lambda q, k: F.scaled_dot_product_attention(q, k, F.sin(k), is_causal=True),
        *[(3, 2, 210, 2), (3, 2, 210, 2)],
    ),
    "multi_head_attention": (
        lambda x, w: F.nn.multi_head_attention(x, x, x, 4, 2, 0, 0, w, is_causal=True),
        (2, 3, 4),
        (64,),
    ),
    "cond": (
        lambda x, y: [F.cond(x[0] * sign > 0, lambda: (F.sin(x) * y, y), lambda: (x, x * x)) for sign in (1, -1)],
        (3,),
        (3,),
    ),
    "while_loop": (
        lambda x, w: F.while_loop(lambda s: F.abs(s).sum() < 20, lambda s: s + F.tanh(s @ w) ** 2 + 1, x),
        (3,),
        (3, 3),
    ),
    "scan": (
        lambda h, xs, w: F.scan(
            lambda c, x: ((F.tanh(c[1] @ w + x), c[0]), c[0] * x), (h, h * 0 + 1), xs, reverse=True
        ),
        *[(3,), (5, 3), (3, 3)],
    ),
}

NO_GRADIENT = """
arange argmax argmin argsort assert_ equal eye greater greater_equal isfinite isinf isnan left_shift less less_equal
logical_and logical_not logical_or logical_xor nms non_zero not_equal one_hot ones ones_like right_shift topk_accuracy
zeros zeros_like
"""
TESTED_ELSEWHERE = " ".join(["dropout", *_core.math_functions])


@pytest.mark.parametrize("names", CASES)
def test_op(names):
    check(*CASES[names])


def test_no_op_is_left_out():
    ops = {name for space in (F, F.nn) for name in space.__all__ if callable(getattr(space, name))}
    assert ops <= set(" ".join([*CASES, NO_GRADIENT, TESTED_ELSEWHERE]).replace(",", " ").split())


def assigned(x, y):
    out = np.zeros((4, 3))
    out[1:3] = x
    out[::2, ::-1] *= y
    out[[0, 3, 0]] += x[[1, 1, 0]] ** 2
    out[out < 0] = y[1]
    return out


def scattered(ufunc):
    def scatter(x, y):
        out = x * 1
        ufunc.at(out, [1, 0, 1], y)
        return out

    return scatter


def stepped(u, c):
    u = u.copy()
    for _ in range(3):
        u[1:-1] += c * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


ZEROS = np.array([[2, 0, 3, -1], [0, 1.5, 0, 2], [1, 2, 3, 0.5]])
NUMPY = {
    "slices": (lambda x: [x[::-1, 1::2], x[1], x[:, ::-2], x.T[1:], np.diagonal(x), np.trace(x), np.triu(x)], (4, 5)),
    "assignment": (assigned, (2, 3), (3,)),
    "stencil": (stepped, (6,), ()),
    "scatters": (
        lambda *xs: [scattered(ufunc)(*xs) for ufunc in (np.add, np.multiply, np.maximum, np.minimum)],
        (3, 2),
        (3, 2),
    ),
    "scans": (lambda x: [np.cumprod(x, 1), np.maximum.accumulate(x), np.minimum.accumulate(x, 1)], (3, 4)),
    "products with zeros": (lambda x: [np.prod(x, 1), np.cumprod(x, 1), scattered(np.multiply)(x, x)], ZEROS),
    "statistics": (lambda x: [np.median(x, 1), np.percentile(x, 30), np.cov(x), np.ptp(x), np.nanmean(x, 0)], (3, 6)),
    "formulas": (
        lambda x, y: [np.fmod(x, y), np.exp2(x), np.cbrt(y), np.logaddexp2(x, x), np.sinc(x), np.clip(x, -1, y)],
        (5,),
        (5,),
    ),
    "calculus": (
        lambda x, y: [np.convolve(x, y), np.interp(x, np.arange(-1.0, 3), y), np.polyval(y, x), np.gradient(x)],
        (5,),
        (4,),
    ),
    "logarithms of exponentials": (
        lambda x, y: [
            np.log(np.exp(x) + np.exp(y)),
            np.log1p(np.exp(x)),
            np.log(y * y / np.exp(x)),
            x / (2 + np.exp(y)),
        ],
        *[(4,), (4,)],
    ),
}


@pytest.mark.parametrize("name", NUMPY)
def test_numpy(name):
    check(*NUMPY[name], tensors=False)


def nested(x, w):
    """Loops in a branch in a loop, which write an array from outside."""
    log = F.zeros((3, 2), dtype="f8")

    def outer(i, state):
        inner = lambda: F.scan(lambda s, row: (F.sin(s) * row, None), state, w)[0]  # noqa: E731
        log[i] = F.softmax(state, 0)
        return i + 1, F.cond(i % 2 == 0, inner, lambda: state * x)

    return F.while_loop(lambda i, _: i < 3, outer, (0, x))[1], log


def test_nested_control_flow():
    check(nested, (2,), (4, 2))


@pytest.mark.parametrize(
    "name", ["scan", "cond", "conv2d", "layer_norm, before a product", "softmax logsoftmax cumsum"]
)
def test_second_order(name):
    function, *arrays = CASES[name]
    total = lambda *xs: sum(F.sin(leaf).sum() for leaf in Tree(function(*xs)).leaves)  # noqa: E731
    check(tj.grad(total, range(len(arrays))), *arrays)


@pytest.mark.parametrize(
    "name", ["conv2d", "max_pool2d avg_pool2d", "scan", "scaled_dot_product_attention", "sort topk"]
)
def test_symbolic_sizes(name):
    check(*CASES[name], symbolic_shape=True)


@pytest.mark.parametrize("name", ["scan", "while_loop", "cond_take", "batch_norm sync_batch_norm"])
def test_across_a_split(name):
    function, *arrays = CASES[name]

    def split(*arguments):
        results = function(*(F.tanh(each) for each in arguments))
        with tj.exclude_from_trace():
            return [leaf * 2 for leaf in Tree(results).leaves]

    assert check(split, *arrays, symbolic_shape=True).stats.compiles > 1


@pytest.mark.parametrize("level", [0, 1])
def test_levels(level):
    check(*CASES["scan"], opt_level=level)
