"""TFLite's operators, one module per family. Importing a family enters it in the table."""

from armpy.formats.tflite.operators import (  # noqa: F401
    control,
    detection,
    elementwise,
    filters,
    joining,
    ordering,
    products,
    rearranging,
    recurrent,
    reductions,
    representation,
    resizing,
    scattering,
    shapes,
    slicing,
    transposed,
    unpooling,
    volumes,
    windows,
)
from armpy.formats.tflite.operators.node import Node
from armpy.formats.tflite.operators.table import find_operator

__all__ = ["Node", "find_operator"]
