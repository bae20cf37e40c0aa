"""What `quantize` decided and measured."""

from __future__ import annotations

from dataclasses import dataclass

from tracejit.quantization.layers import Layer


def _treatment(layer: Layer) -> str:
    if layer.stays_float:
        return f"float: {layer.stays_float}"
    weights = f"int{layer.bits}" + (f" in groups of {layer.group_size}" if layer.group_size else "")
    inputs = "static {:.3g} to {:.3g}".format(*layer.range) if layer.range else layer.activations
    return f"{weights}, {inputs}" + ", centered" * bool(layer.center) + ", smoothed" * bool(layer.smoothing)


@dataclass(frozen=True)
class Report:
    """It prints as a table, and gives a layer by its name."""

    layers: tuple[Layer, ...]
    cosine: float | None = None
    """The least between a result and the float model's, over the batches and the results that hold floats."""

    def __getitem__(self, name: str) -> Layer:
        return {layer.name: layer for layer in self.layers}[name]

    def __str__(self) -> str:
        rows = [("layer", "line", "weight", "error", "weights, activations")]
        for layer in self.layers:
            error = "-" if layer.error is None else f"{layer.error:.2%}"
            rows.append((layer.name, layer.line, "x".join(map(str, layer.shape)), error, _treatment(layer)))
        name, line, shape, error_width, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [f"{a:{name}}  {b:{line}}  {c:{shape}}  {d:>{error_width}}  {e}" for a, b, c, d, e in rows]
        summary = f"{sum(not layer.stays_float for layer in self.layers)} of {len(self.layers)} layers are quantized."
        if self.cosine is not None:
            summary += f" The least cosine to the float results is {self.cosine:.5f}."
        return "\n".join([*lines, summary])
