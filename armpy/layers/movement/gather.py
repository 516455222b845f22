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
    """Picks the slices of the first input whose coordinates lie along the second's last axis.

    The first `batch_dims` axes of both inputs are paired, and the coordinates start after them.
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
    """For each index, picks the element at the index's own position, moved to it along `axis`."""

    input_counts = (2, 2)

    axis: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        return [data.with_shape(elements_shape(self, data, indices, self.axis))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices = inputs
        positions = element_positions(self, indices, data.shape, self.axis)
        return [data.reshape(data.size).apply(GatherDescriptor(), positions)]
