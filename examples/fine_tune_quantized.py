"""Quantizes a classifier of scikit-learn's digits to 4-bit weights and 8-bit activations, lowers its loss again
by training with fake quantization, and dumps the result.

Needs the `examples` extra. The data comes with scikit-learn.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import GradManager
from tracejit.optimizer import Adam, CosineAnnealingLR
from tracejit.quantization import quantize

Array = NDArray[Any]
Model = Callable[[Any], Any]

BATCH = 32


class Classifier(M.Module):
    """So narrow that rounding hurts."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.head = M.Linear(64, 12), M.Linear(12, 12), M.Linear(12, 10)

    def forward(self, pixels: tj.Tensor) -> Any:
        return self.head(F.relu(self.second(F.relu(self.first(pixels)))))


def train(model: Model, net: M.Module, images: Array, labels: Array, epochs: int, rate: float) -> None:
    """Trains the weights of `net` through `model`, which is `net` itself or its quantized form."""
    batches = len(images) // BATCH
    manager, optimizer = GradManager().attach(net.parameters()), Adam(net.parameters(), lr=rate)
    scheduler = CosineAnnealingLR(optimizer, epochs * batches)

    @tj.trace
    def step(x: Array, y: Array) -> None:
        with manager:
            manager.backward(F.loss.cross_entropy(model(tj.Tensor(x)), y))
        optimizer.step().clear_grad()

    for _ in range(epochs):
        for rows in tj.random.permutation(len(images)).numpy()[: batches * BATCH].reshape(batches, BATCH):
            step(images[rows], labels[rows])
            scheduler.step()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the weights and the order")
    parser.add_argument("--output", type=Path, default="digits-int4.tj", help="the graph file (default: %(default)s)")
    options = parser.parse_args(argv)

    data = load_digits()
    images, held_out, labels, answers = train_test_split(
        (data.data / 16).astype(np.float32), data.target, test_size=0.25, stratify=data.target, random_state=0
    )

    def judge(title: str, model: Model) -> None:
        loss = F.loss.cross_entropy(model(tj.Tensor(images)), labels).item()
        accuracy = np.mean(model(tj.Tensor(held_out)).numpy().argmax(1) == answers)
        print(f"{title:12} training loss {loss:.4f}, held-out accuracy {accuracy:.1%}")

    tj.random.seed(options.seed)
    net = Classifier()
    train(net, net, images, labels, epochs=80, rate=1e-2)

    # The quantized model rounds the weights of `net` as they are at each call, and gradients pass through the rounding.
    batches = [tj.Tensor(batch) for batch in np.split(images[:512], 4)]
    dynamic_batch = {"dynamic_axes": {"pixels": {0: "batch"}}}
    quantized, report = quantize(net, batches, bits=4, activations="static", trace_options=dynamic_batch)
    print(report, end="\n\n")
    judge("float32:", net)
    judge("quantized:", quantized)

    train(quantized, net, images, labels, epochs=20, rate=1e-3)
    judge("fine-tuned:", quantized)
    quantized.dump(options.output, arg_names=["pixels"], output_names=["logits"])
    judge("its file:", tj.load(options.output))


if __name__ == "__main__":
    main()
