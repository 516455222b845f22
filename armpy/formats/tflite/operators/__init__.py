"""TFLite's operators, one module for each family. Importing this package fills the table.

To add an operator, write its function in its family's module; `registration` explains the form.
Then run `python tools/operator_tables.py`. Helpers that are no operators belong in the parent
package, or in `armpy.formats.common` if both importers can use them.
"""

from armpy.formats.tflite.operators import (  # noqa: F401
    activations,
    arithmetic,
    casting,
    constants,
    control_flow,
    convolution,
    detection,
    fourier,
    gather_scatter,
    linear_algebra,
    movement,
    normalization,
    pooling,
    quantization,
    random,
    random_bits,
    recurrent,
    reductions,
    resizing,
    selection,
    shapes,
    stablehlo,
)
