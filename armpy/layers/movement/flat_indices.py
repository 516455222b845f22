"""Checks the coordinates of a gather or a scatter, and turns them into flat positions.

A negative coordinate counts from the end of its axis. One that lies outside its own axis raises
InputError when the result is read, even if the flat position would be in range.
"""

from __future__ import annotations

import functools
import operator

import attrs

from armpy.layers.positions import Table, positions, tabulated
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy.sizes import planned_empty, smallest
from armpy.tensor import DataType, Shape, TensorInfo


def _check_indexing(layer: Descriptor, data: TensorInfo, indices: TensorInfo, sizes: Shape) -> None:
    if not indices.dtype.is_integer:
        raise layer.error(f"indices are integers, not {indices.dtype}")
    if any(smallest(indices.size, 1) > size for size in sizes):
        raise layer.error(f"an indexed axis of {data} is empty, so every index is out of range")
    if data.is_per_axis:
        raise layer.error(f"{data} is quantised per axis; dequantise it first")


def slices_shape(layer: Descriptor, data: TensorInfo, indices: TensorInfo, batch: int) -> Shape:
    """Check the inputs of GatherNd, and return the shape of what it picks."""
    if not 0 <= batch < indices.rank or data.shape[:batch] != indices.shape[:batch]:
        raise layer.error(f"{data} and {indices} do not share {batch} axes before the coordinates")
    end = batch + indices.shape[-1]
    if end > data.rank:
        raise layer.error(f"{indices} has more coordinates than {data} has axes to index")
    _check_indexing(layer, data, indices, data.shape[batch:end])
    return (*indices.shape[:-1], *data.shape[end:])


def elements_shape(layer: Descriptor, data: TensorInfo, indices: TensorInfo, axis: int) -> Shape:
    """Check the inputs of GatherElements, and return the shape of what it picks."""
    axis = layer.axis_of(axis, data.rank)
    if indices.rank != data.rank or any(
        indices.shape[other] > size for other, size in enumerate(data.shape) if other != axis
    ):
        raise layer.error(f"{indices} does not fit within {data} apart from axis {axis}")
    _check_indexing(layer, data, indices, (data.shape[axis],))
    return indices.shape


@attrs.frozen
class _LookupDescriptor(GatherDescriptor):
    """A Gather inside another layer's expansion, whose errors name that layer.

    Only expansions hold it, so it never appears in a saved file.
    """

    part_of: str = "Gather"

    @property
    def kind(self) -> str:
        return self.part_of


def look_up(
    layer: Descriptor, table: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0
) -> Tensor:
    """A Gather for this layer's expansion. An index out of range is reported in its name."""
    return table.apply(_LookupDescriptor(axis, batch_dims, layer.kind), indices)


def _offsets(layer: Descriptor, coordinates: Tensor, size: int, stride: int) -> Tensor:
    """Multiply coordinates by their stride, through a table, whose lookup checks their range."""
    table = positions(coordinates.network, size, lambda place: place * stride)
    return look_up(layer, table, coordinates)


def slice_positions(layer: Descriptor, indices: Tensor, sizes: Shape) -> Tensor:
    """The row-major position of each tuple of coordinates, among axes of these sizes."""
    if planned_empty(indices.shape):
        return indices.network.fill(TensorInfo(indices.shape[:-1], DataType.INT32), 0)
    axes = enumerate(zip(sizes, contiguous_strides(sizes), strict=True))
    offsets = (_offsets(layer, indices[..., axis], size, stride) for axis, (size, stride) in axes)
    return functools.reduce(operator.add, offsets)


def element_positions(layer: Descriptor, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    """The row-major position, in a tensor of this shape, of the element that each index names."""
    axis, strides = axis % len(shape), contiguous_strides(shape)

    def offsets_along(other: int) -> Table:
        sizes = (indices.shape[other], *[1] * (indices.rank - 1 - other))
        return tabulated(
            indices.network, lambda index: (index * strides[other]).cast("int32"), shape=sizes
        )

    starts = sum(offsets_along(other) for other in range(indices.rank) if other != axis)
    return _offsets(layer, indices, shape[axis], strides[axis]) + starts
