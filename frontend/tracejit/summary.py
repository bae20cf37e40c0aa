"""`SummaryWriter`, for TensorBoard. It needs the extra `tracejit[tensorboard]`."""

from __future__ import annotations

import io
import operator
import os
import time
import weakref
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tracejit._ops import Operand, check_option

try:
    from PIL import Image
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter
except ImportError as error:
    raise ImportError("tracejit.summary needs TensorBoard: pip install 'tracejit[tensorboard]'") from error

__all__ = ["SummaryWriter"]


def _as_pixels(tag: str, image: Operand, dataformats: str) -> NDArray[np.uint8]:
    check_option("dataformats", dataformats, ("CHW", "HWC", "HW"))
    pixels = given = np.asarray(image)
    if pixels.ndim == len(dataformats):
        pixels = np.moveaxis(pixels, 0, 2) if dataformats == "CHW" else np.atleast_3d(pixels)
    if given.ndim != len(dataformats) or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise ValueError(
            f"add_image: {tag!r} has shape {given.shape}, which is not {dataformats} with 1, 3 or 4 channels"
        )
    if pixels.dtype.kind not in "iu":
        pixels = np.rint(np.nan_to_num(pixels.astype(np.float64)).clip(0, 1) * 255)
    return np.asarray((pixels[..., 0] if pixels.shape[2] == 1 else pixels).clip(0, 255), np.uint8)


class SummaryWriter:
    """Writes a new file of events in `log_dir`, from a thread of its own, and at the latest after `flush_secs`.

    It takes Tensors, ndarrays and numbers. Each is a host read, so call it outside a traced step."""

    def __init__(self, log_dir: str | os.PathLike[str], flush_secs: float = 120) -> None:
        self.log_dir = os.fspath(log_dir)
        self._writer = EventFileWriter(self.log_dir, flush_secs=flush_secs)
        self._close = weakref.finalize(self, self._writer.close)  # It also runs at exit, so no event is lost.

    def _add(self, tag: str, step: int, **content: Any) -> None:
        if not self._close.alive:
            raise ValueError(f"the SummaryWriter for {self.log_dir} is closed")
        summary = Summary(value=[Summary.Value(tag=tag, **content)])
        self._writer.add_event(Event(wall_time=time.time(), step=operator.index(step), summary=summary))

    def add_scalar(self, tag: str, value: Operand, step: int) -> None:
        """Writes one number."""
        number = np.asarray(value)
        if number.size != 1:
            raise ValueError(f"add_scalar: {tag!r} must be one number, but has shape {number.shape}")
        self._add(tag, step, simple_value=float(number.item()))

    def add_histogram(self, tag: str, values: Operand, step: int, bins: int = 64) -> None:
        """With bins of one width, from the least value to the greatest."""
        data = np.asarray(values).astype(np.float64).ravel()
        if not data.size or not np.isfinite(data).all():
            raise ValueError(f"add_histogram: {tag!r} has {'values that are not finite' if data.size else 'no values'}")
        counts, edges = np.histogram(data, bins)
        moments = {"num": data.size, "sum": data.sum(), "sum_squares": data @ data}
        histogram = HistogramProto(min=data.min(), max=data.max(), bucket_limit=edges[1:], bucket=counts, **moments)
        self._add(tag, step, histo=histogram)

    def add_image(self, tag: str, image: Operand, step: int, dataformats: str = "CHW") -> None:
        """Grey, RGB or RGBA: integers from 0 to 255, or floats from 0 to 1. `dataformats` may be "HWC" or "HW"."""
        picture, file = Image.fromarray(_as_pixels(tag, image, dataformats)), io.BytesIO()
        picture.save(file, "PNG")
        sizes = {"height": picture.height, "width": picture.width, "colorspace": len(picture.getbands())}
        self._add(tag, step, image=Summary.Image(encoded_image_string=file.getvalue(), **sizes))

    def flush(self) -> None:
        """Returns once all events so far are in the file."""
        if self._close.alive:
            self._writer.flush()

    def close(self) -> None:
        """Writes what is pending, and closes the file."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
