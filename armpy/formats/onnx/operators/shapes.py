"""Operators that read or change a shape."""

from __future__ import annotations

import math

from armpy.formats.common.arguments import fixed_integers, require
from armpy.formats.common.shapes import (
    broadcast_shape,
    reshape_argument,
    reshaped,
    shape_argument,
    squeezed,
    unsqueezed,
)
from armpy.formats.onnx.registration import Ints, operator
from armpy.layers import ElementwiseDescriptor
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Tensor
from armpy.sizes import same


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return sizes_as_tensor(x.network, x.shape[start:end])


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return sizes_as_tensor(x.network, x.size)


@operator("Reshape", since=5)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return reshaped(x, reshape_argument(shape, x), zeros_copy=not allowzero)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Ints | None = None) -> Tensor:
    return squeezed(x, fixed_integers(axes if axes_input is None else axes_input))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Ints | None = None) -> Tensor:
    return unsqueezed(x, fixed_integers(axes if axes_input is None else axes_input))


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    sizes = broadcast_shape(x.shape, shape_argument(shape, x.shape))
    if same(math.prod(sizes), x.size):
        return x.reshape(*sizes)
    return x.apply(ElementwiseDescriptor(lambda value: value, sizes))
