"""Integers of 8 and 4 bits in place of floats."""

from tracejit.quantization.weights import QuantizedWeight, quantize_weight

__all__ = ["QuantizedWeight", "quantize_weight"]
