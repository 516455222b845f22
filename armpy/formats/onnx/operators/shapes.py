"""Operators that read or change a shape."""

from __future__ import annotations

import math

import numpy as np

from armpy.formats.onnx.operators.arguments import axes_of, axis_set, integers, require
from armpy.formats.onnx.table import Ints, operator
from armpy.layers import ElementwiseDescriptor, TileDescriptor
from armpy.network import Tensor


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return x.network.add_constant(np.array(x.shape[start:end], np.int64))


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return x.network.add_constant(np.int64(x.size))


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
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = axis_set(integers(axes if axes_input is None else axes_input) or ones, x.rank)
    require(set(dropped) <= set(ones), f"axes {dropped} of {x.info} are not all of size 1")
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes_input: Tensor | None = None, *, axes: Ints | None = None) -> Tensor:
    added, sizes = integers(axes if axes_input is None else axes_input), list(x.shape)
    for axis in sorted(axes_of(added, x.rank + len(added))):
        sizes.insert(axis, 1)
    return x.reshape(*sizes)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    sizes = tuple(integers(shape))
    require(min(sizes, default=0) >= 0, f"a size in {sizes} is negative")
    widened = x.apply(ElementwiseDescriptor(lambda value: value, sizes))
    return x.reshape(*widened.shape) if widened.size == x.size else widened


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return x.apply(TileDescriptor(tuple(integers(repeats))))
