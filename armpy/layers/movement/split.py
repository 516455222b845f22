"""The Split layer."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.slice import SliceDescriptor
from armpy.sizes import same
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
        if not self.sizes or any(size < 0 for size in self.sizes):
            raise self.error(f"it takes one or more sizes, none negative, not {self.sizes}")

    def _slices(self, x: TensorInfo) -> list[SliceDescriptor]:
        axis = self.axis_of(self.axis, x.rank)
        if sum(self.sizes) != x.shape[axis]:
            raise self.error(f"axis {axis} of {x} cannot be split into sizes {list(self.sizes)}")
        starts = itertools.accumulate(self.sizes[:-1], initial=0)
        return [
            SliceDescriptor(
                tuple(start if each == axis and not same(size, 0) else 0 for each in range(x.rank)),
                (*x.shape[:axis], size, *x.shape[axis + 1 :]),
            )
            for start, size in zip(starts, self.sizes, strict=True)
        ]

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [piece.infer(inputs)[0] for piece in self._slices(inputs[0])]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        return [x if piece.keeps_all(x.shape) else x.apply(piece) for piece in self._slices(x.info)]
