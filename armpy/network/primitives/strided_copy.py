"""Layers that read one input in another order or shape, and compute nothing."""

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
    """A walk over a flat tensor: from `offset`, by `strides`, `sizes` steps on each axis."""

    sizes: Shape
    strides: Shape
    offset: int = 0


@attrs.frozen
class StridedCopyDescriptor(Descriptor):
    """Base of the layers whose output is a strided walk over the input. One workload serves all."""

    def view(self, shape: Shape) -> StridedView:
        """The walk that yields the output in row-major order, for an input of this shape."""
        raise NotImplementedError

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [inputs[0].with_shape(self.view(inputs[0].shape).sizes)]
