"""Operators that make a tensor from numbers and sizes alone."""

from __future__ import annotations

from armpy.formats.common.ranges import number_range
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
    dtype = start.dtype
    return number_range(start, limit, delta, working=dtype, counting=dtype, may_lead_away=False)


@operator("DENSIFY")
def densify(node: Node, x: Tensor) -> Tensor:
    """Sparse tensors are already dense once they are read."""
    return x
