"""Cuts the result of a layer that has room to spare down to the part that a run has filled."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import require
from armpy.network import Tensor
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy.sizes import example
from armpy.tensor import Shape

#: The first plan is made for this count, if there is room for it. It guides the choice of tiles.
_USUAL_COUNT = 100


def read_count(count: Tensor, capacity: int) -> int:
    """Turn a layer's count into a size. One plan serves all counts above 0, and often 0 too."""
    if count.constant:
        return int(count.value.item())
    [found] = count.network.read_sizes(count, [min(example(capacity), _USUAL_COUNT)], "count")
    # A run always passes this. As a guard, it spares later layers from asking again.
    require(0 <= found <= capacity, "a count is out of range")
    return found


def nonzero_positions(x: Tensor) -> Tensor:
    """The row-major position of each element that is not zero, as int32.

    Exporters search a mask again wherever it is used. All those searches share one result here, so
    that they take one reading, and their lengths are known to be equal.
    """
    for layer in reversed(x.network.layers):
        if isinstance(layer.descriptor, layers.SliceDescriptor):
            search = layer.inputs[0].made_by(layers.NonZeroDescriptor)
            if search and search.inputs[0] is x:
                return layer.outputs[0]
    positions, count = x.network.add_layer(layers.NonZeroDescriptor(), x)
    return positions[: read_count(count, x.size)]


def unique_groups(x: Tensor, layer: layers.UniqueDescriptor) -> tuple[Tensor, Tensor, Tensor]:
    """The first item of each group of equal ones, the group of each item, and the groups' sizes."""
    firsts, groups, sizes, count = x.network.add_layer(layer, x)
    found = read_count(count, groups.size)
    return firsts[:found], groups, sizes[:found]


def coordinates_of(positions: Tensor, shape: Shape, along: int) -> Tensor:
    """An int64 matrix of the coordinates that row-major positions have in this shape.

    Each position's coordinates lie `along` axis 0 or 1.
    """

    def coordinate(position: Any, axis: Any) -> Any:
        def of_axis(values: Shape) -> Any:
            return sum((axis == each).cast("int32") * value for each, value in enumerate(values))

        return (position // of_axis(contiguous_strides(shape)) % of_axis(shape)).cast("int64")

    axes = positions.network.to_tensor(np.arange(len(shape), dtype=np.int32))
    return positions.along(1 - along, 2).map(coordinate, axes.along(along, 2))
