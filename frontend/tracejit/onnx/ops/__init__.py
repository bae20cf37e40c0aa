"""The lowerings, by family. Importing them fills the table."""

from tracejit.onnx.ops import (  # noqa: F401
    activations,
    attention,
    bits,
    control,
    convolution,
    elementwise,
    indexing,
    normalization,
    ordering,
    pooling,
    products,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
    sequences,
    shapes,
    signal,
    vision,
)
