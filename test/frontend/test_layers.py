"""Layers, losses and metrics against NumPy formulas: eager, traced and through a file."""

import io
import itertools

import numpy as np
import pytest
import scipy.special
from oracle import assert_same, integers, normal

import tracejit as tj
import tracejit.functional as F

IMAGE, ROWS, LABELS = normal(2, 4, 7, 6), normal(6, 5), integers(6, low=0, high=5)
SCALE, SHIFT, MEAN = (normal(4, seed=seed) for seed in range(3))
VARIANCE = normal(4, seed=3) ** 2 + 0.5
SIGNS = np.sign(normal(6, 5, seed=1))


def channels(vector):
    return vector[:, None, None]


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, kernel, stride, padding, dilation=None, fill=0):
    """(N, C, *places, *kernel)."""
    dilation = dilation or [1] * len(kernel)
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    return view[:, :, *(slice(None, None, step) for step in (*stride, *dilation))]


def convolve(x, weight, stride, padding, dilation=None):
    rank = x.ndim - 2
    groups = weight if weight.ndim > x.ndim else weight[None]
    parts = np.split(windows(x, weight.shape[-rank:], stride, padding, dilation), len(groups), 1)
    axes = [1, *range(-rank, 0)]
    products = [np.tensordot(part, w, (axes, axes)) for part, w in zip(parts, groups, strict=True)]
    return np.moveaxis(np.concatenate(products, -1), -1, 1)


def transposed_convolve(x, weight):
    """Two groups, stride (2, 3), padding (1, 0), output padding (1, 2), dilation (1, 2)."""
    out = np.zeros((2, 2, 3, 16, 20))
    for i, j, a, b in np.ndindex(7, 6, 3, 2):
        out[..., 2 * i + a, 3 * j + 2 * b] += np.einsum(
            "ngi,gio->ngo", x[:, :, i, j].reshape(2, 2, 2), weight[..., a, b]
        )
    return out.reshape(2, 6, 16, 20)[:, :, 1:-1]


def deformed(x, weight, offset, mask):
    out = np.zeros((2, 3, 6, 5))
    for n, c, a, b, i, j in np.ndindex(2, 4, 2, 2, 6, 5):
        tap = c // 2 * 4 + a * 2 + b
        y, z = i + a + offset[n, 2 * tap, i, j], j + b + offset[n, 2 * tap + 1, i, j]
        shares = np.outer(np.maximum(1 - abs(np.arange(7) - y), 0), np.maximum(1 - abs(np.arange(6) - z), 0))
        out[n, :, i, j] += weight[:, c, a, b] * (shares * x[n, c]).sum() * mask[n, tap, i, j]
    return out


def smoothed_cross_entropy(x, labels):
    return scipy.special.logsumexp(x, 1) - 0.1 * x.mean(1) - 0.9 * x[range(6), labels]


def ctc_by_enumeration(probabilities):
    def loss(sample, frames, label):
        paths = itertools.product(range(3), repeat=frames)
        fitting = [path for path in paths if [symbol for symbol, _ in itertools.groupby(path) if symbol] == label]
        return -np.log(sum(probabilities[range(frames), sample, path].prod() for path in fitting))

    return np.array([loss(0, 5, [1, 1, 2]), loss(1, 3, []), loss(2, 4, [2, 1])])


def attend(x, packed, mask):
    *matrices, biases = np.split(packed, [36, 72, 108, 144])
    q, k, v = ((x @ w.reshape(6, 6) + b).reshape(2, 4, 2, 3) for w, b in zip(matrices, np.split(biases, 4)[:3]))  # noqa: B905
    scores = np.einsum("nlhd,nshd->nhls", q, k) / np.sqrt(3) + np.triu(np.full((4, 4), -np.inf), 1)
    shares = scipy.special.softmax(np.where(mask[:, None, None], -np.inf, scores), -1)
    return np.einsum("nhls,nshd->nlhd", shares, v).reshape(2, 4, 6) @ matrices[3].reshape(6, 6) + biases[
        18:
    ], shares.mean(1)


# Each is the op, its reference, and their inputs.
CASES = {
    "batch_norm": (
        lambda x: F.batch_norm(x, MEAN, VARIANCE, SCALE.reshape(1, 4, 1, 1), SHIFT, eps=0.1),
        lambda x: (x - channels(MEAN)) / np.sqrt(channels(VARIANCE) + 0.1) * channels(SCALE) + channels(SHIFT),
        IMAGE,
    ),
    "group_norm": (
        lambda x: (F.group_norm(x, 2, True, SCALE, SHIFT), F.nn.instance_norm(x, False, SCALE)),
        lambda x: (
            standardized(x.reshape(2, 2, -1), 2).reshape(x.shape) * channels(SCALE) + channels(SHIFT),
            standardized(x, (2, 3)),
        ),
        IMAGE,
    ),
    "local_response_norm": (
        lambda x: F.local_response_norm(x, 3, 1.5, 0.1),
        lambda x: x * (1.5 + 0.1 * np.stack([(x[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(4)], 1)) ** -0.75,
        IMAGE,
    ),
    "conv1d": (
        lambda x, w: F.conv1d(x, w, stride=2, padding=1, conv_mode="convolution"),
        lambda x, w: convolve(x, w[..., ::-1], [2], [1]),
        IMAGE[..., 0],
        normal(3, 4, 3),
    ),
    "conv2d": (
        lambda x, w: F.conv2d(x, w, SHIFT.reshape(1, 4, 1, 1), (2, 1), (1, 2), (1, 2), 2),
        lambda x, w: convolve(x, w, (2, 1), (1, 2), (1, 2)) + channels(SHIFT),
        IMAGE,
        normal(2, 2, 2, 3, 2),
    ),
    "conv3d": (F.conv3d, lambda x, w: convolve(x, w, [1] * 3, [0] * 3), IMAGE[:, None], normal(2, 1, 2, 1, 2)),
    "conv_transpose2d": (
        lambda x, w: F.conv_transpose2d(x, w, None, (2, 3), (1, 0), (1, 2), (1, 2), 2),
        transposed_convolve,
        IMAGE,
        normal(2, 2, 3, 3, 2),
    ),
    "local_conv2d": (
        lambda x, w: F.local_conv2d(x, w, stride=2),
        lambda x, w: np.einsum("ncijab,ijcabo->noij", windows(x, (2, 2), (2, 2), (0, 0)), w[0]),
        IMAGE,
        normal(1, 3, 3, 4, 2, 2, 5),
    ),
    "deformable_conv2d": (
        F.deformable_conv2d,
        deformed,
        *(IMAGE, normal(3, 4, 2, 2), normal(2, 16, 6, 5), normal(2, 8, 6, 5)),
    ),
    "max_pool2d": (
        lambda x: F.max_pool2d(x - 9, 3, 2, 1),
        lambda x: windows(x - 9, (3, 3), (2, 2), (1, 1), fill=-np.inf).max((4, 5)),
        IMAGE,
    ),
    "avg_pool2d": (
        lambda x: (F.avg_pool2d(x, (3, 2), padding=1), F.avg_pool2d(x, (3, 2), padding=1, mode="average")),
        lambda x: tuple(np.nanmean(windows(x, (3, 2), (3, 2), (1, 1), fill=fill), (4, 5)) for fill in (np.nan, 0)),
        IMAGE,
    ),
    "adaptive pooling": (
        lambda x: (F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, (3, 2))),
        lambda x: (x.mean((2, 3), keepdims=True), windows(x, (3, 3), (2, 3), (0, 0)).max((4, 5))),
        IMAGE,
    ),
    "sliding_window": (lambda x: F.sliding_window(x, 2, 1, 3), lambda x: windows(x, (2, 2), (3, 3), (1, 1)), IMAGE),
    "pixel_shuffle": (
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: np.array(
            [[[[s[i % 2 * 2 + j % 2, i // 2, j // 2] for j in range(12)] for i in range(14)]] for s in x]
        ),
        IMAGE,
    ),
    "attention": (
        lambda x, packed, mask: F.multi_head_attention(
            *(x, x, x, 6, 2, 0.0, 0.0, packed, None, None, None, None, True, True, True, True),
            key_padding_mask=mask,
            need_weights=True,
            average_attn_weights=True,
            is_causal=True,
        ),
        attend,
        *(normal(2, 4, 6), normal(168) / 2, np.arange(4) > np.array([[3], [1]])),
    ),
    "distances": (
        lambda x, y: (F.loss.l1_loss(x, y), F.nn.square_loss(x, y, reduction="sum"), F.loss.hinge_loss(x, y, "L2")),
        lambda x, y: (abs(x - y).mean(), ((x - y) ** 2).sum(), (np.maximum(1 - x * y, 0) ** 2).sum(1).mean()),
        ROWS,
        SIGNS,
    ),
    "cross_entropy": (
        lambda x, labels: (
            F.loss.cross_entropy(x * 99, labels, label_smooth=0.1, reduction="none"),
            F.loss.cross_entropy(F.softmax(x, 1).T, labels, 0, with_logits=False),
        ),
        lambda x, labels: (
            smoothed_cross_entropy(x * 99, labels),
            -scipy.special.log_softmax(x, 1)[range(6), labels].mean(),
        ),
        ROWS,
        LABELS,
    ),
    "binary_cross_entropy": (
        lambda x, y: (F.loss.binary_cross_entropy(x, y), F.loss.binary_cross_entropy(F.sigmoid(x), y, False)),
        lambda x, y: (np.logaddexp(0, np.where(y, -x, x)).mean(),) * 2,
        ROWS,
        (SIGNS > 0).astype(np.float32),
    ),
    "ctc_loss": (
        lambda p: F.loss.ctc_loss(p, [5, 3, 4], [1, 1, 2, 2, 1], [3, 0, 2], reduction="none"),
        ctc_by_enumeration,
        scipy.special.softmax(normal(5, 3, 3), 2),
    ),
    "topk_accuracy": (
        lambda x, labels: tuple(F.metric.topk_accuracy(x, labels, (1, 3))),
        lambda x, labels: tuple((np.argsort(-x)[:, :k] == labels[:, None]).sum() / 6 for k in (1, 3)),
        ROWS,
        LABELS,
    ),
    "diag": (
        lambda x: (F.diag(x, 1), F.diag(x, -4), F.diag(x[0], -2), F.diag(x[0], 1)),
        lambda x: (np.diag(x, 1), np.diag(x, -4), np.diag(x[0], -2), np.diag(x[0], 1)),
        ROWS,
    ),
    "reversed clip": (lambda x: F.clip(x, 1, -1), lambda x: np.where(x <= 1, 1, -1), ROWS),
    "kept sizes": (lambda x: F.broadcast_to(x, (2, None, -1)), lambda x: np.stack([x, x]), ROWS),
}


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    op, reference, *arrays = CASES[name]
    expected = reference(*(array.astype(float) if array.dtype.kind == "f" else array for array in arrays))
    expected = tuple(np.asarray(part, np.float32) for part in (expected if type(expected) is tuple else [expected]))
    traced, file = tj.trace(op, symbolic=True, capture_as_const=True), io.BytesIO()
    results = [op(*map(tj.Tensor, arrays)), traced(*map(tj.Tensor, arrays))]
    traced.dump(file)
    results.append(tj.load(io.BytesIO(file.getvalue()))(*arrays))
    for result in results:
        assert_same(tuple(result) if isinstance(result, tuple) else (result,), expected)


def test_batch_norm_in_training_moves_toward_the_unbiased_variance():
    mean, variance = tj.Tensor(MEAN), tj.Tensor(VARIANCE)
    moved = (0.8 * MEAN + 0.2 * IMAGE.mean((0, 2, 3)), 0.8 * VARIANCE + 0.2 * IMAGE.var((0, 2, 3), ddof=1))
    results = F.batch_norm(IMAGE, mean, variance, training=True, momentum=0.8, inplace=False)
    assert_same((*results, mean), (standardized(IMAGE, (0, 2, 3)), *moved, MEAN))
    F.batch_norm(IMAGE, mean, variance, training=True, momentum=0.8)
    assert_same((mean, variance), moved)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.conv2d(IMAGE, normal(3, 5, 1, 1)), "takes 5 channels, not 4"),
        (lambda: F.conv2d(IMAGE, normal(4, 2, 1, 1), groups=2), "with groups=2 the weight needs 5 axes"),
        (lambda: F.conv2d(IMAGE, normal(3, 4, 9, 1)), "9 taps, 1 apart, do not fit an axis of 7"),
        (lambda: F.max_pool2d(IMAGE, 2, 0), "stride must be one or 2 ints from 1 on"),
        (lambda: F.batch_norm(IMAGE, MEAN[:3], VARIANCE), "got 3 values for the 4 channels"),
        (lambda: F.loss.cross_entropy(ROWS, LABELS[:5]), r"labels of shape \(5,\) do not suit"),
        (lambda: F.loss.l1_loss(ROWS, ROWS, "max"), "reduction must be one of"),
        (lambda: F.dropout(ROWS, 1), "drop_prob must be at least 0 and below 1"),
        (lambda: F.zeros(2, device="tpu0"), "there is no device 'tpu0'"),
    ],
)
def test_bad_arguments_name_the_line(call, message):
    with pytest.raises(ValueError, match=rf"test_layers\.py:\d+: .*{message}"):
        call()
