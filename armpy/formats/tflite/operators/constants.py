"""Operators that make a tensor from numbers and sizes alone."""

from __future__ import annotations

import numpy as np

from armpy.errors import ModelError
from armpy.formats.common.shapes import (
    progression,
)
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.shapes import broadcast_to
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.tensor import TensorInfo


@operator("FILL")
def fill(node: Node, shape: Tensor, value: Tensor) -> Tensor:
    return broadcast_to(node, value.reshape(), shape)


@operator("ZEROS_LIKE")
def zeros_like(node: Node, x: Tensor) -> Tensor:
    return node.network.fill(TensorInfo(x.shape, x.dtype), 0)


@operator("RANGE")
def range_of(node: Node, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, end, step = (each.reshape().value[()] for each in (start, limit, delta))
    with np.errstate(all="ignore"):
        span = end - first if start.dtype.is_float else float(int(end) - int(first))
        count = np.ceil(np.divide(span, step))
    if not 0 <= count < np.inf:
        raise ModelError(f"steps of {step} do not lead from {first} to {end}")
    return progression(node.network, first, step, int(count), start.dtype, working=start.dtype)


@operator("DENSIFY")
def densify(node: Node, x: Tensor) -> Tensor:
    """Sparse tensors are already dense once they are read."""
    return x
