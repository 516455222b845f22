"""The ChannelShuffle layer."""

from __future__ import annotations

import math

import attrs

from armpy.layers.movement.block_checks import block_count, refuse_scales_along
from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import StridedCopyDescriptor, StridedView
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class ChannelShuffleDescriptor(StridedCopyDescriptor):
    """Cuts one axis of its input into equal runs and interleaves them, as ShuffleNet does.

    With two groups, the channels `0 1 2 3 4 5` become `0 3 1 4 2 5`.

    Attributes:
        groups: The number of runs.
        axis: The axis to shuffle.

    Raises:
        InvalidLayerError: If the axis is out of range, its size is not a multiple of `groups`, or
            the input is quantised along it.
    """

    groups: int
    axis: int = -1

    def view(self, shape: Shape) -> StridedView:
        axis = self.axis_of(self.axis, len(shape))
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        sizes = (outer, self.groups, block_count(self, shape[axis], self.groups), inner)
        return TransposeDescriptor((0, 2, 1, 3)).view(sizes)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.view(x.shape)
        refuse_scales_along(self, x, [self.axis % x.rank])
        return [x.with_shape(x.shape)]
