"""Finds a Hugging Face model's files, and reads them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike, NDArray

from tracejit import _core, serialization
from tracejit._groups import Group
from tracejit._ops import check_option
from tracejit.device import Device
from tracejit.models.bert import Bert
from tracejit.models.checkpoint import BITS, Checkpoint, Config
from tracejit.models.generation import TextGenerator
from tracejit.models.gpt2 import GPT2
from tracejit.models.llama import Llama
from tracejit.models.settings import from_generation_config
from tracejit.models.t5 import whole_or_encoder
from tracejit.models.vit import ViT
from tracejit.module.module import Module
from tracejit.quantization.weights import check_grouping

_ARCHITECTURES: dict[str, Callable[[Config, Checkpoint], Module]] = {
    "bert": Bert,
    "gpt2": GPT2,
    "t5": whole_or_encoder,
    "vit": ViT,
    **dict.fromkeys(["llama", "mistral", "mixtral", "qwen2"], Llama),
}
_FLOATS = ("float32", "bfloat16", "float16")


class _Files:
    """Those of a folder, or of a model on the hub, which are downloaded as they are asked for."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.source = os.fspath(source)
        self._is_folder = os.path.isdir(source)
        if not self._is_folder and (not isinstance(source, str) or source.startswith(("/", ".", "~"))):
            raise FileNotFoundError(f"there is no folder {self.source}")

    def find(self, name: str) -> Path | None:
        if self._is_folder:
            return path if (path := Path(self.source, name)).is_file() else None
        try:
            from huggingface_hub import errors, hf_hub_download
        except ImportError:
            raise ImportError(f"{self.source} is no folder, and to download it needs huggingface_hub") from None
        try:
            return Path(hf_hub_download(self.source, name))
        except errors.EntryNotFoundError:
            return None

    def need(self, name: str) -> Path:
        if path := self.find(name):
            return path
        raise FileNotFoundError(f"cannot find {name} in {self.source}")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def _read_arrays(files: _Files) -> dict[str, NDArray[Any]]:
    shards = ["model.safetensors"]
    if not files.find(shards[0]) and (index := files.find("model.safetensors.index.json")):
        shards = sorted(set(_read_json(index)["weight_map"].values()))
    return {name: array for shard in shards for name, array in serialization.load(files.need(shard)).items()}


def load(
    name_or_folder: str | os.PathLike[str],
    dtype: DTypeLike = "float32",
    device: Device = None,
    *,
    weights: str | None = None,
    group_size: int = 32,
    group: Group | None = None,
) -> Any:
    """A `Bert`, `ViT`, `GPT2`, `Llama`, `T5` or `T5Encoder`, from a folder or the Hugging Face hub.

    It computes in `dtype`. `weights` stores its matrices more narrowly: as "bfloat16" or "float16", or as "int8" or
    "int4" with a scale for every `group_size` inputs. With a `group`, each of its ranks gets a share of each layer."""
    precision = _core.dtype(dtype)
    check_option("dtype", precision.name, _FLOATS)
    check_option("weights", weights, (None, *_FLOATS[1:], *BITS))
    check_grouping(8, group_size)
    files = _Files(name_or_folder)
    config = Config(_read_json(files.need("config.json")))
    check_option("the model_type in config.json", config["model_type"], tuple(_ARCHITECTURES))
    if config.get("quantization_config"):
        raise ValueError(f"{files.source} is quantized already: load the original, with weights='int8' or 'int4'")
    checkpoint = Checkpoint(_read_arrays(files), precision, device, weights, group_size, group)
    model = _ARCHITECTURES[config["model_type"]](config, checkpoint)
    model.eval()
    if isinstance(model, TextGenerator) and (path := files.find("generation_config.json")):
        tokens = {key: value for key, value in model.generation_config.items() if key.endswith("_token_id")}
        model.generation_config = tokens | from_generation_config(_read_json(path))
    return model
