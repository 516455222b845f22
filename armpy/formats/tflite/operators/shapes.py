"""Operators that read a shape, change it, or make a tensor of a given one."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor
from armpy.tensor import Shape, TensorInfo


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    result = x.apply(layers.ElementwiseDescriptor(lambda value: value, shape))
    if result.shape != shape:
        raise ModelError(f"{x.info} does not broadcast to {shape}")
    return result


@operator("RESHAPE")
def reshape(node: Node, x: Tensor, shape: Tensor | None = None, *, new_shape: Shape = ()) -> Tensor:
    if shape is not None and shape.rank == 1:
        return _reshaped(x, integers(shape, "the shape"))
    if new_shape == (0,) and x.size:  # how early converters wrote a scalar's shape
        return x.reshape()
    return _reshaped(x, new_shape or node.output.shape)


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Beside a size of 0, any size would do for -1. LiteRT works it out without the zeros."""
    if 0 not in shape:
        return x.reshape(*shape)
    free = math.prod(filter(None, x.shape)) // math.prod(size for size in shape if size > 0)
    return x.reshape(*(free if size == -1 and shape.count(-1) == 1 else size for size in shape))


@operator("SQUEEZE")
def squeeze(node: Node, x: Tensor, *, squeeze_dims: Shape = ()) -> Tensor:
    units = {axis for axis, size in enumerate(x.shape) if size == 1}
    dropped = {checked_axis(axis, x.rank) for axis in squeeze_dims} or units
    if not dropped <= units:
        raise ModelError(f"axes {squeeze_dims} of {x.info} are not all of size 1")
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


@operator("EXPAND_DIMS")
def expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    place = checked_axis(axis, x.rank + 1)
    return x.reshape(*x.shape[:place], 1, *x.shape[place:])


@operator("SHAPE")
def shape_of(node: Node, x: Tensor) -> Tensor:
    return node.network.add_constant(np.array(x.shape, np.int32)).cast(node.output.dtype)


@operator("RANK")
def rank_of(node: Node, x: Tensor) -> Tensor:
    return node.network.add_constant(np.int32(x.rank))


@operator("BROADCAST_ARGS")
def broadcast_args(node: Node, first: Tensor, second: Tensor) -> Tensor:
    shapes = (tuple(integers(each, "a shape")) for each in (first, second))
    shape = layers.ElementwiseBinaryDescriptor("add").broadcast(*shapes)
    return node.network.add_constant(np.array(shape, first.dtype.numpy))


@operator("BROADCAST_TO")
def broadcast_to(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return broadcast(x, tuple(integers(shape, "the shape")))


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
    dtype = start.dtype
    [values] = node.network.add_layer(
        layers.ElementwiseDescriptor(lambda index: index.cast(dtype) * step + first, (int(count),))
    )
    return values
