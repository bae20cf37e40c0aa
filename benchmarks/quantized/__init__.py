"""Pretrained models in INT8, against float32 and against ONNX Runtime."""
