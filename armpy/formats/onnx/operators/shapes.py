"""Operators that read or change a shape."""

from __future__ import annotations

import math

from armpy.formats.common.arguments import integers, require
from armpy.formats.common.shapes import (
    sizes_as_tensor,
    squeezed,
    unsqueezed,
)
from armpy.formats.onnx.registration import Ints, operator
from armpy.layers import ElementwiseDescriptor
from armpy.network import Tensor


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return sizes_as_tensor(x.network, x.shape[start:end])


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return sizes_as_tensor(x.network, x.size)


@operator("Reshape", since=5)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = integers(shape)
    if not allowzero:
        require(0 not in sizes[x.rank :], f"shape {sizes} copies a size that {x.info} lacks")
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(*sizes)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Ints | None = None) -> Tensor:
    return squeezed(x, integers(axes if axes_input is None else axes_input))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Ints | None = None) -> Tensor:
    return unsqueezed(x, integers(axes if axes_input is None else axes_input))


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    sizes = tuple(integers(shape))
    require(min(sizes, default=0) >= 0, f"a size in {sizes} is negative")
    widened = x.apply(ElementwiseDescriptor(lambda value: value, sizes))
    return x.reshape(*widened.shape) if widened.size == x.size else widened
