"""Operators that read or change a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armpy import layers
from armpy.formats.common.arguments import integers
from armpy.formats.common.shapes import (
    broadcast,
    sizes_as_tensor,
    squeezed,
    unsqueezed,
)
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.tensor import DataType, Shape


@operator("RESHAPE")
def reshape(node: Node, x: Tensor, shape: Tensor | None = None, *, new_shape: Shape = ()) -> Tensor:
    if shape is not None and shape.rank == 1:
        return _reshaped(x, integers(shape, "the shape"))
    if new_shape == (0,) and x.size:  # how early converters wrote a scalar's shape
        return x.reshape()
    return _reshaped(x, new_shape or node.output.shape)


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """If `shape` has a 0, any size would fit a -1. LiteRT then works it out without the zeros."""
    if 0 not in shape:
        return x.reshape(*shape)
    free = math.prod(filter(None, x.shape)) // math.prod(size for size in shape if size > 0)
    return x.reshape(*(free if size == -1 and shape.count(-1) == 1 else size for size in shape))


@operator("SQUEEZE")
def squeeze(node: Node, x: Tensor, *, squeeze_dims: Shape = ()) -> Tensor:
    return squeezed(x, squeeze_dims)


@operator("EXPAND_DIMS")
def expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return unsqueezed(x, integers(axis, "the axis", 1))


@operator("SHAPE")
def shape_of(node: Node, x: Tensor) -> Tensor:
    return sizes_as_tensor(node.network, x.shape, node.output.dtype)


@operator("RANK")
def rank_of(node: Node, x: Tensor) -> Tensor:
    return sizes_as_tensor(node.network, x.rank, DataType.INT32)


@operator("BROADCAST_ARGS")
def broadcast_args(node: Node, first: Tensor, second: Tensor) -> Tensor:
    shapes = (tuple(integers(each, "a shape")) for each in (first, second))
    shape = layers.ElementwiseBinaryDescriptor("add").broadcast(*shapes)
    return sizes_as_tensor(node.network, shape, first.dtype)


@operator("BROADCAST_TO")
def broadcast_to(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return broadcast(x, tuple(integers(shape, "the shape")))
