"""The elementwise layer, which evaluates an expression."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.expressions import evaluate, typed
from armpy.tensor import Array, DataType


def elementwise(layer: layers.ElementwiseDescriptor, output: TensorInfo, *inputs: Array) -> Array:
    expression = typed(layer.expression, tuple(DataType(x.dtype) for x in inputs))
    return np.broadcast_to(evaluate(expression, inputs, output.shape), output.shape)
