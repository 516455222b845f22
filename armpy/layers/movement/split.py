"""The Split layer."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.slice import SliceDescriptor, slice_for_index
from armpy.tensor import TensorInfo


@attrs.frozen
class SplitDescriptor(Descriptor):
    """Cuts one input into consecutive pieces along an axis, and gives one output for each.

    Attributes:
        sizes: The size of each piece along the axis.
        axis: The axis to cut.

    Raises:
        InvalidLayerError: If there are no sizes, one is negative, they do not add up to the axis's
            size, or the axis is out of range.

    Examples:
        >>> pieces = armpy.run_layer(
        ...     armpy.layers.SplitDescriptor((1, 3)), np.arange(4), backend="CpuRef"
        ... )
        >>> [piece.tolist() for piece in pieces]
        [[0], [1, 2, 3]]
    """

    sizes: tuple[int, ...]
    axis: int = 0

    def validate(self) -> None:
        if min(self.sizes, default=-1) < 0:
            raise self.error(f"it takes one or more sizes, none negative, not {self.sizes}")

    def _slices(self, x: TensorInfo) -> list[SliceDescriptor]:
        axis = self.axis_of(self.axis, x.rank)
        if sum(self.sizes) != x.shape[axis]:
            raise self.error(f"axis {axis} of {x} cannot be split into sizes {list(self.sizes)}")
        bounds = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return [slice_for_index(x.shape, [*[slice(None)] * axis, slice(*pair)]) for pair in bounds]

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [piece.infer(inputs)[0] for piece in self._slices(inputs[0])]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        return [x if piece.size == x.shape else x.apply(piece) for piece in self._slices(x.info)]
