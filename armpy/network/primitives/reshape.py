"""The Reshape layer."""

from __future__ import annotations

import math

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class ReshapeDescriptor(Descriptor):
    """Gives the same elements another shape, in which one size may be -1. A plan copies nothing."""

    shape: tuple[int, ...]

    def validate(self) -> None:
        if self.shape.count(-1) > 1 or min(self.shape, default=0) < -1:
            raise self.error(f"shape {self.shape} may have one -1, and no other negative size")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        known = math.prod(size for size in self.shape if size != -1)
        shape = tuple(x.size // max(known, 1) if size == -1 else size for size in self.shape)
        if math.prod(shape) != x.size:
            raise self.error(f"{x} cannot be reshaped to {self.shape}")
        if not x.quantization or x.quantization.axis is None:
            return [x.with_shape(shape)]
        old = x.quantization.axis % x.rank
        for axis, size in enumerate(shape):
            if size == x.shape[old] and math.prod(shape[:axis]) == math.prod(x.shape[:old]):
                return [TensorInfo(shape, x.dtype, attrs.evolve(x.quantization, axis=axis))]
        raise self.error(f"shape {shape} breaks up the axis that {x} is quantised along")
