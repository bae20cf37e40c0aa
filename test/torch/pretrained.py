"""`./dev pretrained`: checks pretrained models on real inputs against their own frameworks, and small models of more
architectures with random weights. The first run downloads 2.7 GB from Hugging Face."""

import argparse
import functools
import logging
import os
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
import pretrained_texts
import small_models
import torch
import transformers
from comparing import compiled, from_file, largest_error, ops_in_torch

import tracejit as tj
from benchmarks import report

TOLERANCE = 1e-4
SENTENCES = ["The capital of France is [MASK].", "A compiler turns a program into [MASK] that the machine can run."]
# A reading of "Sense and Sensibility" from LibriVox, in Debian's pocketsphinx-testdata.
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav")


def photo():
    """A cat."""
    import PIL.Image
    import skimage.data

    return PIL.Image.fromarray(skimage.data.chelsea())


def load(kind, name):
    return getattr(transformers, kind).from_pretrained(name)


def resnet50(name):
    import timm

    model = timm.create_model(f"hf_hub:{name}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    labels = timm.data.ImageNetInfo()
    return model, {"x": prepare(photo())[None]}, lambda logits: labels.index_to_description(int(logits.argmax()))


def vit(name):
    model = load("AutoModelForImageClassification", name)
    inputs = load("AutoImageProcessor", name)(photo(), return_tensors="pt")
    return model, inputs, lambda output: model.config.id2label[int(output.logits.argmax())]


def bert(name):
    tokenizer = load("AutoTokenizer", name)
    inputs = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    blanks = inputs.input_ids == tokenizer.mask_token_id
    return load("AutoModelForMaskedLM", name), inputs, lambda output: tokenizer.decode(output.logits[blanks].argmax(1))


def detr(name):
    model, processor = load("AutoModelForObjectDetection", name), load("AutoImageProcessor", name)

    def objects(output):
        labels = processor.post_process_object_detection(output, threshold=0.9)[0]["labels"]
        return ", ".join(model.config.id2label[int(label)] for label in labels)

    return model, processor(photo(), return_tensors="pt"), objects


def whisper_encoder(name):
    model, processor = load("WhisperForConditionalGeneration", name), load("AutoProcessor", name)
    with wave.open(str(SPEECH)) as file:
        rate, samples = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15

    def words(output):
        tokens = model.generate(encoder_outputs=output, language="en", max_new_tokens=10)
        return processor.decode(tokens[0], skip_special_tokens=True).strip()

    return model.get_encoder(), processor(samples, sampling_rate=rate, return_tensors="pt"), words


def check_torch(load_model, name, folder, exports=True):
    """The errors under `torch.compile` and from a dumped file, what PyTorch computed, and the model's answer."""
    model, inputs, read = load_model(name)
    inputs, expected = dict(inputs), model.eval()(**inputs)
    torch.compiler.reset()
    function, backend = compiled(model)
    results = function(**inputs)
    left = backend.fallbacks + ops_in_torch(lambda: function(**inputs))
    errors = [largest_error(results, expected), None]
    if exports:
        errors[1] = largest_error(from_file(model, inputs, folder / "model.tj")(**inputs), expected)
    return errors, left, read(results)


def check_onnx(name, folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(name, "onnx/model.onnx")
    inputs = dict(load("AutoTokenizer", name)(SENTENCES, padding=True, return_tensors="np"))
    expected = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
    model = tj.onnx.load(path)
    results = model(**inputs)
    model.dump(folder / "model.tj")
    return [largest_error(each, expected) for each in (results, tj.load(folder / "model.tj")(**inputs))], [], ""


def check_own(load_model, name, folder):
    """Of the model as `tracejit.models` has it."""
    model, inputs, read = load_model(name)
    ours = tj.models.load(name)
    function = tj.trace(lambda **inputs: ours(**inputs).logits, record_only=True)
    arrays = {key: value.numpy() for key, value in inputs.items()}
    results = [function(**arrays).numpy()]
    function.dump(folder / "model.tj")
    results.append(tj.load(folder / "model.tj")(**arrays))
    expected = model.eval()(**inputs).logits
    answer = read(tj.models.Output(None, torch.from_numpy(results[0])))
    return [largest_error(torch.from_numpy(each), expected) for each in results], [], answer


def small(name):
    return *small_models.build(name), lambda output: ""


PRETRAINED = {
    "timm/resnet50.a1_in1k": resnet50,
    "google/vit-base-patch16-224": vit,
    "google-bert/bert-base-uncased": bert,
    "facebook/detr-resnet-50": detr,
    "openai/whisper-tiny": whisper_encoder,
}
CHECKS = {
    **{name: functools.partial(check_torch, load_model) for name, load_model in PRETRAINED.items()},
    "tj.models: google/vit-base-patch16-224": functools.partial(check_own, vit),
    "tj.models: google-bert/bert-base-uncased": functools.partial(check_own, bert),
    **{f"tj.models: {name}": pretrained_texts.check for name in pretrained_texts.PROMPTS},
    "Xenova/all-MiniLM-L6-v2": check_onnx,
    **dict.fromkeys(["swin", "deberta", "xlnet"], functools.partial(check_torch, small)),
    "longformer": functools.partial(check_torch, small, exports=False),  # It branches on the values of its mask.
}


def main():
    parser = argparse.ArgumentParser(prog="./dev pretrained", description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"a part of any of {', '.join(CHECKS)} (default: all)"
    )
    parts = parser.parse_args().models
    if unknown := [part for part in parts if not any(part in name for name in CHECKS)]:
        parser.error(f"no model's name has {unknown[0]!r} in it")
    transformers.logging.set_verbosity_error()
    torch._logging.set_logs(dynamo=logging.ERROR)
    os.environ["KINETO_LOG_LEVEL"] = "6"  # The profiler would announce each start and stop.
    rows = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for name in (name for name in CHECKS if not parts or any(part in name for part in parts)):
            print(f"Checking {name}", file=sys.stderr)
            errors, left, answer = CHECKS[name](name.removeprefix("tj.models: "), Path(folder))
            passes = not left and all(error <= TOLERANCE for error in errors if error is not None)
            cells = ["-" if error is None else f"{error:.1e}" for error in errors]
            rows.append([name, *cells, ", ".join(left) or "none", answer, report.verdict(passes)])
    header = ["model", "compiled", "from a file", "ops in PyTorch", "answer", f"bar: {TOLERANCE:.0e}"]
    report.print_table("The largest error, relative to the largest value", header, rows)
    return any(row[-1] != report.verdict(True) for row in rows)


if __name__ == "__main__":
    sys.exit(main())
