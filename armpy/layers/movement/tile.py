"""Tile and Repeat, which repeat the elements of one input."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import (
    StridedCopyDescriptor,
    StridedView,
    contiguous_strides,
)
from armpy.tensor import Shape, TensorInfo


def tiled_view(shape: Shape, counts: Sequence[int]) -> StridedView:
    """Repeat each whole axis `count` times, by putting an axis with a stride of 0 before it."""
    return StridedView(
        tuple(n for pair in zip(counts, shape, strict=True) for n in pair),
        tuple(n for stride in contiguous_strides(shape) for n in (0, stride)),
    )


@attrs.frozen
class TileDescriptor(StridedCopyDescriptor):
    """Lays copies of one whole input side by side along each axis, as NumPy's `tile` does.

    Attributes:
        multiples: The number of copies along each axis.

    Raises:
        InvalidLayerError: If a multiple is negative, or there is not one for each axis.
    """

    multiples: tuple[int, ...]

    def validate(self) -> None:
        if any(count < 0 for count in self.multiples):
            raise self.error(f"a multiple in {self.multiples} is negative")

    def view(self, shape: Shape) -> StridedView:
        return tiled_view(shape, self.multiples)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if len(self.multiples) != x.rank:
            raise self.error(f"multiples {self.multiples} do not fit {x}")
        return [x.with_shape(map(math.prod, zip(x.shape, self.multiples, strict=True)))]


@attrs.frozen
class RepeatDescriptor(StridedCopyDescriptor):
    """Gives each element of one input several times in a row, as NumPy's `repeat` does.

    Attributes:
        repeats: How many times each element occurs.
        axis: The axis to repeat along.

    Raises:
        InvalidLayerError: If `repeats` is negative, or the axis is out of range.
    """

    repeats: int
    axis: int = 0

    def validate(self) -> None:
        if self.repeats < 0:
            raise self.error(f"the count {self.repeats} is negative")

    def view(self, shape: Shape) -> StridedView:
        cut = self.axis_of(self.axis, len(shape)) + 1
        outer, inner = math.prod(shape[:cut]), math.prod(shape[cut:])
        return StridedView((outer, self.repeats, inner), (inner, 0, 1))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        shape = list(x.shape)
        shape[self.axis_of(self.axis, x.rank)] *= self.repeats
        return [x.with_shape(shape)]
