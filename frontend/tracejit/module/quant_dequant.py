"""Where a quantized model would begin and end. Nothing is quantized, so they pass their input on."""

from tracejit._tensor import Tensor
from tracejit.module.module import Module


class QuantStub(Module):
    """Passes its input on. `quantization.quantize` needs no marks."""

    def forward(self, inp: Tensor) -> Tensor:
        return inp


class DequantStub(Module):
    """Passes its input on. `quantization.quantize` needs no marks."""

    def forward(self, inp: Tensor) -> Tensor:
        return inp
