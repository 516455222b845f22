"""ONNX's operators, one module for each family. Importing this package fills the table.

To add an operator, write its function in its family's module; `registration` explains the form.
Then run `python tools/operator_tables.py`. Helpers that are no operators belong in the parent
package, or in `armpy.formats.common` if both importers can use them.
"""

from armpy.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    block_quantized,
    casting,
    constants,
    control_flow,
    convolution,
    detection,
    einsum,
    experts,
    fourier,
    fused_products,
    fused_transformers,
    gather_scatter,
    grouped_attention,
    identity,
    image_sampling,
    integer_products,
    linear_algebra,
    linear_attention,
    movement,
    multi_head_attention,
    normalization,
    optional_values,
    pooling,
    qlinear,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    retired,
    rotary,
    selection,
    sequences,
    shapes,
    sparse_attention,
)
