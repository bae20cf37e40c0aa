"""Plain NumPy for the ops that NumPy lacks."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def erf(x):
    return np.vectorize(math.erf, [np.float64])(x).astype(x.dtype)


def softmax(x, axis=-1):
    shares = np.exp(x - x.max(axis, keepdims=True))
    return shares / shares.sum(axis, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)


def windows(x, size, stride, padding, dilation=1, fill=0):
    """Of images: batch, channel, row, column, and the row and column in the window."""
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    reach = (size - 1) * dilation + 1
    return sliding_window_view(padded, (reach, reach), (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]


def conv2d(x, kernels, stride, padding, dilation):
    """The kernels are in groups."""
    seen = windows(x, kernels.shape[-1], stride, padding, dilation)
    grouped = seen.reshape(len(x), len(kernels), -1, *seen.shape[2:])
    return np.einsum("ngihwrc,goirc->ngohw", grouped, kernels, optimize=True).reshape(len(x), -1, *seen.shape[2:4])


def conv_transpose2d(x, kernels, stride):
    size, (rows, columns) = kernels.shape[-1], [(n - 1) * stride + 1 for n in x.shape[2:]]
    result = np.zeros((len(x), kernels.shape[1], rows + size - 1, columns + size - 1))
    for r, c in np.ndindex(size, size):
        part = np.einsum("nihw,io->nohw", x, kernels[:, :, r, c])
        result[:, :, r : r + rows : stride, c : c + columns : stride] += part
    return result


def attention(queries, keys, values, is_causal):
    logits = queries @ keys.swapaxes(-1, -2) / math.sqrt(queries.shape[-1])
    return softmax(np.where(np.tri(*logits.shape[-2:], dtype=bool) | (not is_causal), logits, -np.inf)) @ values


def recurrence(state, rows):
    return np.stack([state := np.tanh(state * 0.5 + row) for row in rows])


def nms(boxes, scores, threshold):
    def overlap(a, b):
        common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)

    kept = []
    for place in np.argsort(-scores, kind="stable"):
        if all(overlap(boxes[place], boxes[other]) <= threshold for other in kept):
            kept.append(place)
    return kept
