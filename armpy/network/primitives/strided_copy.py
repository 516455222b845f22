"""The base of the layers that read one input in another order, and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import Shape, TensorInfo


def contiguous_strides(shape: Sequence[int]) -> Shape:
    """Row-major strides, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@attrs.frozen
class StridedView:
    """An order in which to read a flattened tensor, described as NumPy describes a view.

    Attributes:
        sizes: How many steps to take on each axis.
        strides: How many elements one step moves by, on each axis. It may be 0 or negative.
        offset: The position of the first element.
    """

    sizes: Shape
    strides: Shape
    offset: int = 0


@attrs.frozen
class StridedCopyDescriptor(Descriptor):
    """The base of the layers whose output is a strided view of their one input.

    Transpose, Slice, Reverse, Tile, Repeat, Broadcast, ChannelShuffle, SpaceToDepth and
    DepthToSpace derive from it, so one workload for this class serves them all.
    """

    def view(self, shape: Shape) -> StridedView:
        """Say in which order the input's elements make up the row-major output.

        Args:
            shape: The input's shape.

        Returns:
            The view's `sizes`, `strides` and `offset`, counted in elements. The sizes multiply to
                the output's size, but need not be its shape.
        """
        raise NotImplementedError

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [inputs[0].with_shape(self.view(inputs[0].shape).sizes)]
