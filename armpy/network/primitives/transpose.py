"""The Transpose layer."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import (
    StridedCopyDescriptor,
    StridedView,
    contiguous_strides,
)
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class TransposeDescriptor(StridedCopyDescriptor):
    """Output axis `i` is input axis `permutation[i]`."""

    permutation: tuple[int, ...]

    def validate(self) -> None:
        if sorted(self.permutation) != list(range(len(self.permutation))):
            raise self.error(f"{self.permutation} is not a permutation")

    def view(self, shape: Shape) -> StridedView:
        if len(shape) != len(self.permutation):
            raise self.error(f"permutation {self.permutation} does not fit shape {shape}")
        strides = contiguous_strides(shape)
        return StridedView(
            tuple(shape[axis] for axis in self.permutation),
            tuple(strides[axis] for axis in self.permutation),
        )

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        shape, quantization = self.view(x.shape).sizes, x.quantization
        if quantization and quantization.axis is not None:
            axis = self.permutation.index(quantization.axis % x.rank)
            quantization = attrs.evolve(quantization, axis=axis)
        return [TensorInfo(shape, x.dtype, quantization)]
