"""The Transpose layer."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import (
    StridedCopyDescriptor,
    StridedView,
    contiguous_strides,
)
from armpy.sizes import same
from armpy.tensor import Shape, TensorInfo


def moves_nothing(permutation: Shape, shape: Shape) -> bool:
    """Whether a transpose moves only axes of size 1, and so no element."""
    long_axes = [axis for axis in permutation if not same(shape[axis], 1)]
    return long_axes == sorted(long_axes)


@attrs.frozen
class TransposeDescriptor(StridedCopyDescriptor):
    """Reorders the axes of one input.

    Attributes:
        permutation: Axis `i` of the output is axis `permutation[i]` of the input, counted from 0.

    Raises:
        InvalidLayerError: If `permutation` does not list each of the input's axes once.

    Examples:
        >>> layer = armpy.layers.TransposeDescriptor((2, 0, 1))
        >>> armpy.run_layer(layer, np.zeros((4, 5, 3)), backend="CpuRef").shape
        (3, 4, 5)
    """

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
