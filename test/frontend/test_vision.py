"""`F.vision`, against plain loops over pixels."""

import itertools
import math

import numpy as np
import pytest
from oracle import assert_same, integers, normal
from scipy.ndimage import map_coordinates

import tracejit as tj
import tracejit.functional as F

IMAGES = normal(2, 3, 7, 9)
MATRICES = np.float32(
    [[[1.31, 0.4, -6.2], [-0.3, 1.72, -3.1], [0.01, 0.02, 1]], [[-2.1, 0.13, 20.3], [0.5, 2.9, -9.2], [0, 0, 1]]]
)
ROIS = np.float32(
    [[1, 1.3, 2.1, 12.4, 9.9], [0, -5, -3, 30, 21], [0, 6.2, 6.2, 6.2, 6.2], [1, 40, 40, 50, 50], [0, 9, 8, 3, 2]]
)
PADDING = {
    "replicate": "edge",
    "reflect": "symmetric",
    "reflect_101": "reflect",
    "wrap": "wrap",
    "constant": "constant",
}
MARGIN = 60


def assert_close(actual, expected):
    """Coordinates are float32, and their rounding moves the samples."""
    np.testing.assert_allclose(actual.numpy(), expected.astype(np.float32), atol=5e-5, strict=True)


def weight(distance, mode):
    d = abs(distance)
    if mode == "nearest":
        return float(-0.5 < distance <= 0.5)
    if mode == "linear":
        return max(0, 1 - d)
    return 1.25 * d**3 - 2.25 * d**2 + 1 if d < 1 else -0.75 * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0


def sampler(image, border="replicate", fill=0.0, mode="linear"):
    """A function of (x, y) that gives all channels."""
    options = {"constant_values": fill} if border == "constant" else {}
    padded = np.pad(image.astype(np.float64), [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)], PADDING[border], **options)
    return lambda x, y: sum(
        weight(row - y, mode) * weight(column - x, mode) * padded[:, row + MARGIN, column + MARGIN]
        for row in range(math.floor(y) - 1, math.floor(y) + 3)
        for column in range(math.floor(x) - 1, math.floor(x) + 3)
    )


def warped(images, matrices, shape, *options):
    result = np.zeros((len(matrices), images.shape[1], *shape))
    for n, matrix in enumerate(matrices):
        sample = sampler(images[n], *options)
        for y, x in np.ndindex(shape):
            source = matrix @ [x, y, 1]
            result[n, :, y, x] = sample(*(source[:2] / source[2] if len(source) == 3 else source))
    return result


@pytest.mark.parametrize(
    ("border", "mode"), [*((border, "linear") for border in PADDING), ("constant", "nearest"), ("reflect", "cubic")]
)
def test_warp_perspective(border, mode):
    actual = F.warp_perspective(IMAGES, MATRICES, (6, 17), None, border, 2.5, interp_mode=mode)
    assert_close(actual, warped(IMAGES, MATRICES, (6, 17), border, 2.5, mode))


def test_warp_perspective_picks_images_and_takes_channels_last():
    picks, matrices = np.int32([1, 1, 0]), MATRICES[[0, 1, 1]]
    actual = F.warp_perspective(IMAGES.transpose(0, 2, 3, 1), matrices, tj.Tensor([4, 5]), picks, format="NHWC")
    assert_close(actual, warped(IMAGES[picks], matrices, (4, 5)).transpose(0, 2, 3, 1))


def test_warp_affine_rounds_integer_images():
    images = integers(2, 3, 7, 9, low=0, high=256, dtype=np.uint8)
    actual = F.warp_affine(images.transpose(0, 2, 3, 1), MATRICES[:, :2], (5, 8), "wrap").numpy()
    assert actual.dtype == np.uint8
    assert abs(actual - warped(images, MATRICES[:, :2], (5, 8), "wrap").transpose(0, 2, 3, 1)).max() < 0.501


def test_remap():
    places = normal(2, 4, 5, 2) * 6
    expected = [
        [[sampler(image, "constant", -1)(*xy) for xy in row] for row in rows]
        for image, rows in zip(IMAGES, places, strict=True)
    ]
    assert_close(F.remap(IMAGES, places, "constant", -1.0), np.transpose(expected, (0, 3, 1, 2)))


@pytest.mark.parametrize("border", PADDING)
def test_wild_coordinates_read_only_the_image(border):
    places = np.float32([[[[1e30, -1e30], [3e9, 0.5], [0, 0], [np.nan, np.inf]]]])
    assert_same(
        F.remap(np.ones((1, 1, 1, 4), np.float32), places, border, 1.0)[..., :3], np.ones((1, 1, 1, 3), np.float32)
    )


def resized(x, sizes, mode, align_corners):
    for axis, new in enumerate(sizes, 2):
        old = x.shape[axis]
        matrix = np.zeros((new, old))
        for i in range(new):
            source = i * (old - 1) / max(new - 1, 1) if align_corners else (i + 0.5) * old / new - 0.5
            for j in range(-3, old + 3):
                matrix[i, min(max(j, 0), old - 1)] += (
                    j == i * old // new if mode == "nearest" else weight(j - source, mode)
                )
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


@pytest.mark.parametrize(
    ("shape", "options", "sizes", "kernel"),
    [
        ((7, 9), {"size": (15, 20)}, (15, 20), "linear"),
        ((7, 9), {"size": (3, 1), "align_corners": True}, (3, 1), "linear"),
        ((7, 9), {"size": 12, "align_corners": True}, (12, 12), "linear"),
        ((10, 9), {"scale_factor": (0.7, 2.5)}, (7, 22), "linear"),
        ((7, 9), {"size": (5, 19), "mode": "nearest"}, (5, 19), "nearest"),
        ((7, 9), {"scale_factor": 2, "mode": "bicubic"}, (14, 18), "cubic"),
        ((11,), {"size": 30, "mode": "linear"}, (30,), "linear"),
        ((4, 5, 6), {"size": (2, 9, 7), "mode": "trilinear"}, (2, 9, 7), "linear"),
    ],
)
def test_interpolate(shape, options, sizes, kernel):
    x = normal(2, 3, *shape)
    assert_close(F.vision.interpolate(x, **options), resized(x, sizes, kernel, options.get("align_corners")))


@pytest.mark.parametrize(("mode", "aligned", "samples"), [("average", True, (2, 2)), ("max", False, (1, 3))])
def test_roi_align(mode, aligned, samples):
    expected = np.zeros((len(ROIS), 3, 2, 3))
    for (n, (image, *corners)), i, j in itertools.product(enumerate(ROIS), range(2), range(3)):
        left, top, right, bottom = np.multiply(corners, 0.5) - 0.5 * aligned
        ys = top + max(bottom - top, 0) / 2 * (i + (np.arange(samples[0]) + 0.5) / samples[0])
        xs = left + max(right - left, 0) / 3 * (j + (np.arange(samples[1]) + 0.5) / samples[1])
        values = [sampler(IMAGES[int(image)], "constant")(x, y) for y in ys for x in xs]
        expected[n, :, i, j] = (np.mean if mode == "average" else np.max)(values, 0)
    assert_close(F.vision.roi_align(IMAGES, ROIS, (2, 3), mode, 0.5, samples, aligned), expected)


@pytest.mark.parametrize("mode", ["max", "average"])
def test_roi_pooling(mode):
    expected = np.zeros((len(ROIS), 3, 2, 3))
    for (n, (image, *corners)), i, j in itertools.product(enumerate(ROIS), range(2), range(3)):
        left, top, right, bottom = (int(math.copysign(math.floor(abs(c) * 0.5 + 0.5), c)) for c in corners)
        height, width = max(bottom - top + 1, 1), max(right - left + 1, 1)
        rows = slice(max(top + i * height // 2, 0), max(top + math.ceil((i + 1) * height / 2), 0))
        columns = slice(max(left + j * width // 3, 0), max(left + math.ceil((j + 1) * width / 3), 0))
        if (window := IMAGES[int(image), :, rows, columns]).size:
            expected[n, :, i, j] = (np.mean if mode == "average" else np.max)(window, (1, 2))
    assert_close(F.vision.roi_pooling(IMAGES, ROIS, (2, 3), mode, 0.5), expected)
    assert F.vision.roi_pooling(IMAGES, ROIS[:0], (2, 3), mode, 0.5).shape == (0, 3, 2, 3)


def random_boxes(count):
    corners = integers(count, 2, low=0, high=40)
    return np.hstack([corners, corners + integers(count, 2, low=0, high=12, seed=1)]).astype(np.float32)


def survivors(boxes, scores, threshold):
    kept, areas = [], np.prod(boxes[:, 2:] - boxes[:, :2], 1)
    for i in np.argsort(-scores, kind="stable"):
        shared = np.prod(
            np.maximum(np.minimum(boxes[kept, 2:], boxes[i, 2:]) - np.maximum(boxes[kept, :2], boxes[i, :2]), 0), 1
        )
        if not (shared > threshold * (areas[kept] + areas[i] - shared)).any():
            kept.append(i)
    return np.int32(kept)


@pytest.mark.parametrize("count", [0, 1, 17, 400])
@pytest.mark.parametrize("threshold", [0.0, 0.25, 0.5])
def test_nms(count, threshold):
    boxes, scores = random_boxes(count), normal(count).round(1)
    assert_same(F.vision.nms(boxes, scores, threshold), survivors(boxes, scores, threshold))
    assert_same(F.vision.nms(boxes, scores, threshold, 5), survivors(boxes, scores, threshold)[:5])


def test_a_detection_head_dumps_as_one_file(tmp_path):
    def head(image, boxes, scores):
        likely = scores > 0
        boxes = boxes[likely][F.vision.nms(boxes[likely], scores[likely], 0.25)]
        features = F.vision.interpolate(image, scale_factor=2)
        return boxes, F.vision.roi_align(features, F.concat([boxes[:, :1] * 0, boxes], 1), 2, spatial_scale=0.25)

    axes = {"image": {2: "h", 3: "w"}, "boxes": {0: "n"}, "scores": {0: "n"}}
    traced = tj.trace(head, symbolic=True, capture_as_const=True, dynamic_axes=axes)
    traced(*map(tj.Tensor, (IMAGES, random_boxes(20), normal(20))))
    traced.dump(tmp_path / "head.tj")
    image, boxes, scores = normal(2, 3, 5, 12), random_boxes(90), normal(90)
    kept, crops = tj.load(tmp_path / "head.tj")(image, boxes, scores)
    assert_same(kept, boxes[scores > 0][survivors(boxes[scores > 0], scores[scores > 0], 0.25)])
    assert_close(head(*map(tj.Tensor, (image, boxes, scores)))[1], crops)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.warp_perspective(IMAGES, MATRICES[:, :2], 4), tj.ShapeError, r"mat must have the shape \(B, 3, 3\)"),
        (lambda: F.warp_perspective(IMAGES, MATRICES[:1], 4), tj.ShapeError, "1 maps for 2 images"),
        (lambda: F.warp_perspective(IMAGES, MATRICES, 4, np.int32([0, 2])), IndexError, "out of range"),
        (lambda: F.warp_perspective(IMAGES, MATRICES, 4, border_mode="zeros"), ValueError, "replicate, constant"),
        (lambda: F.vision.interpolate(IMAGES), ValueError, "exactly one"),
        (lambda: F.vision.interpolate(IMAGES, (1, 2, 3)), ValueError, "1 or 2 numbers"),
        (lambda: F.vision.interpolate(IMAGES, -3), ValueError, "negative"),
        (lambda: F.vision.interpolate(IMAGES[0], 4), tj.ShapeError, r"\(N, C, H, W\)"),
        (lambda: F.vision.interpolate(IMAGES, 4, mode="nearest", align_corners=True), ValueError, "linear modes"),
        (lambda: F.vision.roi_align(IMAGES, ROIS + 2, 2), IndexError, "out of range"),
        (lambda: F.vision.nms(random_boxes(3), normal(4), 0.5), tj.ShapeError, "scores must have"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize(
    ("padding", "align_corners", "extension"),
    [
        ("zeros", False, "grid-constant"),
        ("border", True, "nearest"),
        ("reflection", False, "reflect"),
        ("reflection", True, "mirror"),
    ],
)
def test_grid_sample(mode, padding, align_corners, extension):
    grid, sizes = normal(2, 4, 5, 2), np.array(IMAGES.shape[2:])
    shares = (grid[..., ::-1] + 1) / 2
    places = np.moveaxis(shares * (sizes - 1) if align_corners else shares * sizes - 0.5, -1, 1)
    expected = [
        [map_coordinates(plane, points, order=int(mode == "linear"), mode=extension) for plane in image]
        for image, points in zip(IMAGES, places, strict=True)
    ]
    result = F.vision.grid_sample(IMAGES, grid, mode, padding, align_corners)
    np.testing.assert_allclose(result.numpy(), np.array(expected), atol=1e-5, strict=True)


@pytest.mark.parametrize("align_corners", [False, True])
def test_a_mirrored_grid_sample_serves_all_sizes(align_corners):
    def sample(x, grid):
        return F.vision.grid_sample(x, grid, "linear", "reflection", align_corners)

    traced, grid = tj.trace(sample, dynamic_axes={"x": {2: "h", 3: "w"}}), tj.Tensor(normal(1, 2, 2, 2) * 2)
    for size in (4, 5, 6):
        x = tj.Tensor(normal(1, 1, size, size + 1))
        np.testing.assert_allclose(traced(x, grid).numpy(), sample(x, grid).numpy(), atol=1e-5)
    assert traced.stats.compiles == 1
