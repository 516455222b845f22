"""ONNX's operators, one module per family. Importing this package fills the table."""

from armpy.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    control,
    convolution,
    einsum,
    idioms,
    indexing,
    integer_products,
    matrices,
    movement,
    normalization,
    pooling,
    qlinear,
    quantizing,
    reductions,
    resizing,
    sampling,
    shapes,
)
