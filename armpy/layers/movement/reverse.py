"""The Reverse layer."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Infos
from armpy.network.primitives.slice import SliceDescriptor, slice_for_index
from armpy.network.primitives.strided_copy import StridedCopyDescriptor, StridedView
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class ReverseDescriptor(StridedCopyDescriptor):
    """Reverses the order of one input's elements along some axes.

    Attributes:
        axes: The axes to reverse. None means all of them.

    Raises:
        InvalidLayerError: If an axis is out of range or listed twice.
    """

    axes: tuple[int, ...] | None = None

    def _slice(self, shape: Shape) -> SliceDescriptor:
        axes = self.axes_of(self.axes, len(shape))
        key = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape))]
        return slice_for_index(shape, key)

    def view(self, shape: Shape) -> StridedView:
        return self._slice(shape).view(shape)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return self._slice(inputs[0].shape).infer(inputs)
