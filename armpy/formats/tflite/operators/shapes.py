"""Operators that read or change a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armpy.formats.common.arguments import fixed_integers, require
from armpy.formats.common.shapes import (
    broadcast,
    reshape_argument,
    reshaped,
    shape_argument,
    squeezed,
    unsqueezed,
)
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Tensor
from armpy.sizes import choose, equal, example, largest, same
from armpy.tensor import DataType, Shape


@operator("RESHAPE")
def reshape(node: Node, x: Tensor, shape: Tensor | None = None, *, new_shape: Shape = ()) -> Tensor:
    if shape is not None and shape.rank == 1:
        return _reshaped(x, reshape_argument(shape, x, node.output.shape))
    if new_shape == (0,) and x.size:  # how early converters wrote a scalar's shape
        return x.reshape()
    return _reshaped(x, new_shape or node.output.shape)


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """If `shape` has a 0, any size would fit a -1. LiteRT then works it out without the zeros."""
    if all(shape):
        return reshaped(x, shape)
    free = math.prod(filter(None, x.shape)) // math.prod(size for size in shape if size > 0)
    return x.reshape(*(free if size == -1 and shape.count(-1) == 1 else size for size in shape))


@operator("SQUEEZE")
def squeeze(node: Node, x: Tensor, *, squeeze_dims: Shape = ()) -> Tensor:
    return squeezed(x, squeeze_dims)


@operator("EXPAND_DIMS")
def expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return unsqueezed(x, fixed_integers(axis, "the axis", 1))


@operator("SHAPE")
def shape_of(node: Node, x: Tensor) -> Tensor:
    return sizes_as_tensor(node.network, x.shape, node.output.dtype)


@operator("RANK")
def rank_of(node: Node, x: Tensor) -> Tensor:
    return sizes_as_tensor(node.network, x.rank, DataType.INT32)


@operator("BROADCAST_ARGS")
def broadcast_args(node: Node, first: Tensor, second: Tensor) -> Tensor:
    a, b = (shape_argument(each, what="a shape") for each in (first, second))
    rank = max(len(a), len(b))
    a, b = ((1,) * (rank - len(each)) + each for each in (a, b))
    shape = tuple(map(_broadcast_size, a, b))
    fits = all(largest(equal(size, 1), equal(size, n)) for size, n in zip(b, shape, strict=True))
    require(fits, f"shapes {example(a)} and {example(b)} do not broadcast")
    return sizes_as_tensor(node.network, shape, first.dtype)


def _broadcast_size(a: int, b: int) -> int:
    return a if same(b, 1) else choose(equal(a, 1), b, a)


@operator("BROADCAST_TO")
def broadcast_to(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return broadcast(x, shape_argument(shape, x.shape or node.output.shape))
