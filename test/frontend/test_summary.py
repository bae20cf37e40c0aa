"""What the summary writer writes, as TensorBoard reads it."""

import io
import subprocess
import sys

import numpy as np
import pytest
from oracle import normal
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tracejit as tj
from tracejit.summary import SummaryWriter


def read(folder):
    return EventAccumulator(str(folder), {"histograms": 0, "images": 0}).Reload()


def test_scalars_histograms_and_images(tmp_path):
    values, pixels = normal(50, 20), np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    with SummaryWriter(tmp_path / "new") as writer:
        for step, value in enumerate(
            [1, np.float64(0.5), tj.Tensor([0.25], "bfloat16"), tj.Tensor(2.0, device="gpu0")]
        ):
            writer.add_scalar("train/loss", value, 2**40 + step)
        writer.add_histogram("weights", tj.Tensor(values), 3, bins=8)
        writer.add_image("picture", tj.Tensor(pixels.transpose(2, 0, 1) / 255), 0)
        writer.add_image("picture", pixels, 1, "HWC")
        writer.add_image("picture", np.array([[-1, 0.2, 7]]), 2, "HW")
        writer.flush()
        events = read(tmp_path / "new")
    assert [(each.step - 2**40, each.value) for each in events.Scalars("train/loss")] == [*enumerate([1, 0.5, 0.25, 2])]
    ((_, step, histogram),) = (vars(each).values() for each in events.Histograms("weights"))
    assert (step, histogram.num, histogram.min, histogram.bucket_limit[-1]) == (3, 1000, values.min(), values.max())
    assert list(np.cumsum(histogram.bucket)) == [(values <= limit).sum() for limit in histogram.bucket_limit]
    assert [histogram.sum, histogram.sum_squares] == pytest.approx([values.sum(), (values**2).sum()], rel=1e-5)
    pictures = [np.array(Image.open(io.BytesIO(each.encoded_image_string))) for each in events.Images("picture")]
    assert [picture.tolist() for picture in pictures] == [pixels.tolist(), pixels.tolist(), [[0, 51, 255]]]
    assert (events.Images("picture")[0].width, events.Images("picture")[0].height) == (4, 2)


def test_a_traced_body_that_writes_is_never_skipped(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        step = tj.trace(lambda x: (writer.add_scalar("calls", 1, 0), x + 1)[1])
        for _ in range(5):
            step(tj.Tensor(1))
    assert len(read(tmp_path).Scalars("calls")) == 5


def test_a_writer_that_is_not_closed_loses_nothing(tmp_path):
    program = "import sys, tracejit; writer = tracejit.summary.SummaryWriter(sys.argv[1]); writer.add_scalar('a', 1, 0)"
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert len(read(tmp_path).Scalars("a")) == 1


def test_bad_values_are_refused(tmp_path):
    writer = SummaryWriter(tmp_path)
    for add, value, message in [
        (writer.add_scalar, [1, 2], r"one number, but has shape \(2,\)"),
        (writer.add_histogram, [], "no values"),
        (writer.add_histogram, [1, np.inf], "not finite"),
        (writer.add_image, np.zeros((8, 8, 3)), "not CHW with 1, 3 or 4 channels"),
        (writer.add_image, np.zeros((8, 8)), "not CHW"),
    ]:
        with pytest.raises(ValueError, match=message):
            add("tag", value, 0)
    writer.close()
    with pytest.raises(ValueError, match="is closed"):
        writer.add_scalar("tag", 1, 0)
