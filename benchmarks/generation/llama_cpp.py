"""llama.cpp as a peer: its programs, and GPT-2 in its format at Q8_0."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.generation import gpt2

_FOLDER = Path(__file__).parents[2] / "build/llama.cpp"
_MODEL = _FOLDER / "gpt2-q8_0.gguf"


def _run(program: str, *arguments: object) -> str:
    """The one on the PATH, or else conda-forge's."""
    path = Path(shutil.which(program) or _FOLDER / "conda/bin" / program)
    if not path.exists():
        if not shutil.which("micromamba"):
            raise FileNotFoundError(f"neither {program} nor micromamba is on the PATH")
        create = "micromamba create --yes --quiet --channel conda-forge llama.cpp=*=cpu* --prefix".split()
        subprocess.run([*create, path.parents[1]], check=True, stdout=subprocess.DEVNULL)
    command = [path, "--model", _MODEL, "--threads", len(os.sched_getaffinity(0)), *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{program} failed: {done.stderr[-500:]}")
    return done.stdout or done.stderr


def convert() -> bool:
    """Writes the model, unless it is there."""
    if _MODEL.exists():
        return True
    import gguf
    from safetensors.numpy import load_file

    _FOLDER.mkdir(parents=True, exist_ok=True)
    config, words = (json.loads(gpt2.file(name).read_text()) for name in ("config.json", "tokenizer.json"))
    partial = _MODEL.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(words["model"]["vocab"], key=words["model"]["vocab"].get))
    writer.add_token_merges(words["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, array in load_file(gpt2.file("model.safetensors")).items():
        if array.ndim > 2:  # A causal mask.
            continue
        own = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if array.ndim == 1 or name == "wpe.weight":
            writer.add_tensor(own, array)
        else:
            rows, kind = (
                np.ascontiguousarray(array if name == "wte.weight" else array.T),
                gguf.GGMLQuantizationType.Q8_0,
            )
            writer.add_tensor(own, gguf.quantize(rows, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(_MODEL)
    return True


def seconds(length: int, count: int) -> float:
    """For a prompt if `count` is 0, else for so many tokens after one. The better of its two kinds of attention."""
    sizes = ("-p", 0, "-n", count, "-d", length) if count else ("-p", length, "-n", 0)
    runs = json.loads(
        _run("llama-bench", *sizes, "--flash-attn", "0,1", "--repetitions", 1 if count else 3, "-o", "json")
    )
    return float(min(min(run["samples_ns"]) for run in runs) / 1e9)


def perplexity() -> float:
    output = _run("llama-perplexity", "--file", gpt2.TEXT, "--ctx-size", gpt2.CHUNK, "--chunks", gpt2.CHUNKS)
    return float(re.findall(rf"\[{gpt2.CHUNKS}\]([\d.]+)", output)[0])
