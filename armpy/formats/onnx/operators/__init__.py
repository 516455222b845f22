"""ONNX's operators, one module per family. Importing this package fills the table."""

from armpy.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    control,
    convolution,
    indexing,
    matrices,
    movement,
    normalization,
    pooling,
    reductions,
    resizing,
    shapes,
)
