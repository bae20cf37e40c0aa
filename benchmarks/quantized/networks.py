"""The pretrained models, in PyTorch, and real inputs for them. The first run downloads 540 MB from Hugging Face."""

from collections.abc import Callable
from dataclasses import dataclass
from pydoc_data.topics import topics

import numpy as np

from benchmarks.models.networks import Module
from benchmarks.workloads import Array

_RESNET, _BERT = "timm/resnet50.a1_in1k", "google-bert/bert-base-uncased"
_LENGTH = 128


@dataclass(frozen=True)
class Pretrained:
    build: Callable[[], Module]
    inputs: Callable[[], tuple[Array, Array]]
    """Those to calibrate on, and others to judge by. Each has a row for each input."""
    is_transformer: bool = False


def _resnet() -> Module:
    import timm

    return timm.create_model(f"hf_hub:{_RESNET}", pretrained=True).eval()


def _crops(names: str) -> Array:
    """The middle and two corners of each of these photographs from scikit-image."""
    import skimage.data
    from skimage.color import gray2rgb
    from skimage.transform import resize

    crops = []
    for name in names.split():
        photo = getattr(skimage.data, name)()
        photo = photo[0] if isinstance(photo, tuple) else photo
        photo = gray2rgb(photo) if photo.ndim == 2 else photo
        side = min(photo.shape[:2])
        top, left, corner = (photo.shape[0] - side) // 2, (photo.shape[1] - side) // 2, 3 * side // 4
        crops += [photo[top : top + side, left : left + side], photo[:corner, :corner], photo[-corner:, -corner:]]
    pixels = np.stack([resize(crop, (224, 224)) for crop in crops])
    scaled = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)


def _photographs() -> tuple[Array, Array]:
    calibration = "astronaut stereo_motorcycle immunohistochemistry hubble_deep_field coins brick clock retina"
    return _crops(calibration), _crops("chelsea coffee rocket camera")


def _bert() -> Module:
    import torch
    from transformers import BertModel

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.bert = BertModel.from_pretrained(_BERT, add_pooling_layer=False, attn_implementation="eager")

        def forward(self, ids: Array) -> Array:
            return self.bert(input_ids=ids).last_hidden_state

    return Encoder().eval()


def _passages() -> tuple[Array, Array]:
    """The openings of chapters of the Python reference, which comes with Python."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(_BERT)
    texts = (topics[name].split("\n\n", 1)[-1] for name in sorted(topics))  # Without the underlined title.
    rows = {tuple(tokenizer(text, truncation=True, max_length=_LENGTH).input_ids): None for text in texts}
    ids = np.array([row for row in rows if len(row) == _LENGTH], np.int64)
    return ids[:32:2], ids[1:24:2]


PRETRAINED = {
    "resnet50": Pretrained(_resnet, _photographs),
    "bert_128": Pretrained(_bert, _passages, is_transformer=True),
}
