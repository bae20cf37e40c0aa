"""Trains a small convolutional network on scikit-learn's handwritten digits, dumps it, and runs the file with tj-run.

Needs the `examples` extra. The data comes with scikit-learn.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import tracejit as tj
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import GradManager
from tracejit.optimizer import AdamW, CosineAnnealingLR

Array = NDArray[Any]

BATCH = 32


class Classifier(M.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = M.Sequential(
            M.ConvBnRelu2d(1, 16, 3, padding=1, bias=False),
            M.ConvBnRelu2d(16, 32, 3, padding=1, bias=False),
            M.MaxPool2d(2),
        )
        self.head = M.Sequential(M.Dropout(0.25), M.Linear(32 * 4 * 4, 10))

    def forward(self, images: tj.Tensor) -> Any:
        """From `(N, 8, 8)` pixels, each from 0 to 16, to a logit for each digit."""
        return self.head(self.features(images[:, None] / 16).flatten(1))


def train(net: M.Module, images: Array, labels: Array, epochs: int) -> None:
    batches = len(images) // BATCH
    manager = GradManager().attach(net.parameters())
    optimizer = AdamW(net.parameters(), lr=5e-3)
    scheduler = CosineAnnealingLR(optimizer, epochs * batches)

    @tj.trace  # Forward, backward and update become one graph.
    def step(x: Array, y: Array) -> tj.Tensor:
        with manager:
            loss = F.loss.cross_entropy(net(tj.Tensor(x)), y)
            manager.backward(loss)
        optimizer.step().clear_grad()
        return loss

    with tqdm(total=epochs * batches, desc="Training", unit="step") as bar:
        for _ in range(epochs):
            losses = []
            for rows in tj.random.permutation(len(images)).numpy()[: batches * BATCH].reshape(batches, BATCH):
                losses.append(step(images[rows], labels[rows]).item())
                scheduler.step()
                bar.update()
            bar.set_postfix(loss=f"{np.mean(losses):.3f}", refresh=False)
    print(
        f"{epochs * batches} steps compiled {step.stats.compiles} graph, and ran its body {step.stats.body_runs} times."
    )


def run_with_tj_run(path: Path, images: Array) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "images.npy"), images)
        arguments = [str(path.resolve()), "--input", "images=images.npy", "--output", "digits=digits.npy"]
        print("$ tj-run", *arguments, flush=True)
        subprocess.run([Path(tj.__file__).parent / "bin/tj-run", *arguments], cwd=folder, check=True)
        digits: Array = np.load(Path(folder, "digits.npy"))
    return digits


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, the order and dropout")
    parser.add_argument("--output", type=Path, default="digits.tj", help="the graph file (default: %(default)s)")
    options = parser.parse_args(argv)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")

    data = load_digits()
    images, held_out, labels, answers = train_test_split(
        data.images.astype(np.float32), data.target, test_size=0.25, stratify=data.target, random_state=0
    )
    tj.random.seed(options.seed)
    net = Classifier()
    train(net, images, labels, options.epochs)
    net.eval()

    @tj.trace(capture_as_const=True, dynamic_axes={"x": {0: "batch"}})
    def classify(x: tj.Tensor) -> tj.Tensor:
        return F.argmax(net(x), axis=1)

    digits = classify(tj.Tensor(held_out)).numpy()
    print(f"Accuracy on {len(answers)} held-out images: {np.mean(digits == answers):.1%}")
    classify.dump(options.output, arg_names=["images"], output_names=["digits"])
    print(f"Accuracy of the file: {np.mean(run_with_tj_run(options.output, held_out) == answers):.1%}")


if __name__ == "__main__":
    main()
