"""Turns shapes into tensors, and builds the changes of shape that both formats have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy.formats.common.arguments import axes_of, axis_set, require
from armpy.layers import ElementwiseDescriptor
from armpy.network import Network, Tensor
from armpy.tensor import DataType, Shape


def sizes_as_tensor(
    network: Network, sizes: int | Sequence[int], dtype: DataType = DataType.INT64
) -> Tensor:
    """A shape, a size or a rank as a constant, for the operators that give one as their output."""
    return network.add_constant(np.array(sizes, np.int64)).cast(dtype)


def progression(
    network: Network, first: Any, step: Any, count: int, dtype: DataType, working: DataType
) -> Tensor:
    """`count` values from `first` on, `step` apart. They are computed in the type `working`."""
    layer = ElementwiseDescriptor(lambda index: index.cast(working) * step + first, (count,), dtype)
    return network.add_layer(layer)[0]


def without_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in axes))


def squeezed(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Drop these axes, which must have size 1. If none is listed, drop all of size 1."""
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = axis_set(axes, x.rank) or ones
    require(set(dropped) <= set(ones), f"axes {dropped} of {x.info} are not all of size 1")
    return without_axes(x, dropped)


def unsqueezed(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Insert axes of size 1. `axes` are their positions in the result."""
    sizes = list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(axes))):
        sizes.insert(axis, 1)
    return x.reshape(*sizes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    """Repeat `x` until it has exactly this shape."""
    result = x.apply(ElementwiseDescriptor(lambda value: value, shape))
    require(result.shape == shape, f"{x.info} does not broadcast to {shape}")
    return result


def slice_axis(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


def coordinates(x: Tensor, axis: int) -> Tensor:
    """Each element's position along one axis, in a shape that broadcasts against `x`."""
    return x.network.add_constant(np.arange(x.shape[axis], dtype=np.int32)).along(axis, x.rank)
