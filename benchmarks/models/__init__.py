"""Whole models: the same network in each engine, from PyTorch or from its ONNX file."""
