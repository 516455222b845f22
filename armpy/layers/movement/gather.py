"""GatherNd and GatherElements, which expand to a plain Gather."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.layers.movement.flat_indices import (
    element_positions,
    elements_shape,
    slice_positions,
    slices_shape,
)
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.tensor import TensorInfo


@attrs.frozen
class GatherNdDescriptor(Descriptor):
    """Picks elements or slices of a tensor by tuples of coordinates.

    The inputs are the data and integer indices, whose last axis holds the tuples. A tuple of `n`
    coordinates indexes `n` axes of the data, and a negative coordinate counts from the end. The
    output's shape is that of the indices without their last axis, followed by the data's remaining
    axes.

    Attributes:
        batch_dims: How many leading axes the two inputs share. The coordinates start after them.

    Raises:
        InvalidLayerError: If the indices are not integers or have too many coordinates, the batch
            axes differ, an indexed axis is empty, or the data is quantised per axis.
        InputError: If a coordinate is out of range. It is raised when the result is read.

    Examples:
        >>> data, indices = np.int32([[1, 2], [3, 4]]), np.int32([[1, 0], [0, 1]])
        >>> layer = armpy.layers.GatherNdDescriptor()
        >>> armpy.run_layer(layer, data, indices, backend="CpuRef").tolist()
        [3, 2]
    """

    input_counts = (2, 2)

    batch_dims: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        return [data.with_shape(slices_shape(self, data, indices, self.batch_dims))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices = inputs
        batch, end = self.batch_dims, self.batch_dims + indices.shape[-1]
        sizes = data.shape[batch:end]
        rows = data.reshape(*data.shape[:batch], math.prod(sizes), *data.shape[end:])
        return [rows.apply(GatherDescriptor(batch, batch), slice_positions(self, indices, sizes))]


@attrs.frozen
class GatherElementsDescriptor(Descriptor):
    """Picks one element of a tensor for each index, as NumPy's `take_along_axis` does.

    The inputs are the data and integer indices of the same rank, and the output has the shape of
    the indices. For matrices and `axis=0`, `output[i, j] = data[indices[i, j], j]`. A negative
    index counts from the end.

    Attributes:
        axis: The axis of the data that the indices refer to.

    Raises:
        InvalidLayerError: If the indices are not integers, differ from the data in rank or exceed
            it on another axis, `axis` is empty, or the data is quantised per axis.
        InputError: If an index is out of range. It is raised when the result is read.
    """

    input_counts = (2, 2)

    axis: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        return [data.with_shape(elements_shape(self, data, indices, self.axis))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices = inputs
        positions = element_positions(self, indices, data.shape, self.axis)
        return [data.reshape(data.size).apply(GatherDescriptor(), positions)]
