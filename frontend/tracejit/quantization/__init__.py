"""Integers of 8 and 4 bits in place of floats. docs/quantization.md is the guide."""

from tracejit.quantization.calibration import calibrate
from tracejit.quantization.layers import Layer
from tracejit.quantization.linear import dequantize_linear, fake_quantize, quantize_linear
from tracejit.quantization.model import Quantized, quantize
from tracejit.quantization.report import Report
from tracejit.quantization.weights import QuantizedWeight, quantize_weight

__all__ = [
    "Layer",
    "Quantized",
    "QuantizedWeight",
    "Report",
    "calibrate",
    "dequantize_linear",
    "fake_quantize",
    "quantize",
    "quantize_linear",
    "quantize_weight",
]
