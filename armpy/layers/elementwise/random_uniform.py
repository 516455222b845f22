"""Seeded random values."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.expressions import Symbol, call, trace
from armpy.network import Network, Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.tensor import DataType, TensorInfo


def _split_mix(seed: Symbol, index: Symbol) -> Symbol:
    """The SplitMix64 generator's value at `index`, which needs none of those before it."""
    bits = seed + (index.cast("uint64") + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


@attrs.frozen
class RandomUniformDescriptor(Descriptor):
    """Takes no inputs, and gives floats that are spread evenly over a range.

    A value depends only on the fields and on its flat position, so every run and every backend
    gives the same bits.

    Attributes:
        shape: The output's shape.
        low: The lowest value that may occur.
        high: The upper bound, which never occurs itself.
        seed: The seed of the SplitMix64 generator, from 0 to `2**64 - 1`.
        output_type: The output's floating type.

    Raises:
        InvalidLayerError: If the type is not floating, the seed is out of range, or the range is
            empty or is not finite in that type.
    """

    input_counts = (0, 0)

    shape: tuple[int, ...]
    low: float = 0.0
    high: float = 1.0
    seed: int = 0
    output_type: DataType | str = DataType.FLOAT32

    def validate(self) -> None:
        dtype = DataType(self.output_type)
        if not dtype.is_float:
            raise self.error(f"it gives a floating type, not {dtype}")
        if not 0 <= self.seed < 2**64:
            raise self.error(f"seed {self.seed} is not an unsigned 64-bit integer")
        with np.errstate(all="ignore"):
            low, high = np.array([self.low, self.high], dtype.numpy)
            if not 0 < high - low < np.inf:
                raise self.error(f"{self.low} to {self.high} is no finite range of {dtype}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [TensorInfo(self.shape, self.output_type)]

    def generate(self, network: Network, outputs: Infos) -> Sequence[Tensor]:
        dtype = outputs[0].dtype
        real = DataType.FLOAT32 if dtype.is_half else dtype
        digits = np.finfo(real.numpy).nmant + 1

        def uniform(seed: Symbol, *bounds: Symbol, index: Symbol) -> Symbol:
            offset, span, lowest, highest = bounds
            unit = (_split_mix(seed, index) >> (64 - digits)).cast(real) * 2.0**-digits
            # A device may fuse `low + unit * span` into one operation, which rounds differently.
            # It cannot fuse a sum that is multiplied afterwards.
            return call("clip", ((unit + offset) * span).cast(dtype), lowest, highest)

        span = self.high - self.low
        low, high = np.array([self.low, self.high], dtype.numpy)
        # These are inputs and not literals, so that all seeds and ranges share one kernel.
        scaling = np.array([self.low / span, span], real.numpy)
        parameters = (np.uint64(self.seed), *scaling, low, np.nextafter(high, low))
        layer = ElementwiseDescriptor(trace(uniform, len(parameters)), self.shape)
        return network.add_layer(layer, *parameters)
