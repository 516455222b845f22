"""The Reshape layer."""

from __future__ import annotations

import math
import operator

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.sizes import same
from armpy.tensor import TensorInfo


@attrs.frozen
class ReshapeDescriptor(Descriptor):
    """Gives the elements of one input another shape. In a network, nothing is copied.

    Attributes:
        shape: The output's shape. One size may be -1, and is then worked out from the others.

    Raises:
        InvalidLayerError: If the shape has two -1s or another negative size, holds a different
            number of elements, or breaks up an axis that the input is quantised along.

    Examples:
        >>> layer = armpy.layers.ReshapeDescriptor((2, -1))
        >>> armpy.run_layer(layer, np.arange(6), backend="CpuRef").shape
        (2, 3)
    """

    shape: tuple[int, ...]

    def validate(self) -> None:
        if self.shape.count(-1) > 1 or any(size < -1 for size in self.shape):
            raise self.error(f"shape {self.shape} may have one -1, and no other negative size")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        known = math.prod(size for size in self.shape if size != -1)
        shape = tuple(x.size // (known or 1) if size == -1 else size for size in self.shape)
        if math.prod(shape) != x.size:
            raise self.error(f"{x} cannot be reshaped to {self.shape}")
        if not x.quantization or x.quantization.axis is None:
            return [x.with_shape(shape)]
        old = x.quantization.axis % x.rank
        wanted = (math.prod(x.shape[:old]), x.shape[old])
        # A match that holds for all sizes is better than one that needs a guard.
        for matches in (same, operator.eq):
            for axis, size in enumerate(shape):
                if matches((math.prod(shape[:axis]), size), wanted):
                    return [TensorInfo(shape, x.dtype, attrs.evolve(x.quantization, axis=axis))]
        raise self.error(f"shape {shape} breaks up the axis that {x} is quantised along")
