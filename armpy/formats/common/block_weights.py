"""Weights of 2, 4 or 8 bits with a scale for each block, laid out for the layers that read them.

`BlockQuantizedMatMulDescriptor` describes that layout.
"""

from __future__ import annotations

import functools

import attrs
import numpy as np

from armpy import layers
from armpy.formats.common.packed_integers import pack, packed_bytes
from armpy.network import Constant, Tensor
from armpy.network.constant_folding import Folding
from armpy.tensor import Array, DataType, TensorInfo


@attrs.frozen(eq=False)
class BlockWeights:
    """A matrix whose rows have `depth` weights, as the inputs of a block-quantised layer."""

    bits: int
    block_size: int
    depth: int
    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None

    @classmethod
    def from_integers(
        cls, bits: int, block_size: int,
        integers: Tensor, scales: Tensor, zeros: Tensor | None = None,
    ) -> BlockWeights:  # fmt: skip
        """From constant matrices with one integer in each element. `zeros` is 0 by default."""
        rows, depth = integers.shape
        blocks, is_signed = scales.shape[1], integers.dtype.limits[0] < 0
        if zeros is not None:
            zeros = as_codes(zeros, bits, blocks).reshape(rows, -1)
        elif not is_signed:
            packed = TensorInfo((rows, packed_bytes(blocks, bits)), DataType.UINT8)
            zeros = integers.network.fill(packed, 0)
        return cls(bits, block_size, depth, as_codes(integers, bits, block_size), scales, zeros)

    @property
    def _inputs(self) -> list[Tensor]:
        return [each for each in (self.codes, self.scales, self.zero_points) if each is not None]

    def product(
        self, x: Tensor, bias: Tensor | None = None, round_activations: bool = False
    ) -> Tensor:
        """Multiply `x` (..., depth) by each row."""
        layer = layers.BlockQuantizedMatMulDescriptor(self.bits, self.block_size, round_activations)
        return x.apply(layer, *self._inputs, *([] if bias is None else [bias]))

    def rows(self, indices: Tensor, dtype: DataType) -> Tensor:
        """The real values of the rows at these indices."""
        scales = self.scales if self.scales.dtype is dtype else self.scales.cast(DataType.FLOAT32)
        layer = layers.BlockQuantizedGatherDescriptor(self.bits, self.block_size, self.depth)
        return indices.apply(layer, self.codes, scales, *self._inputs[2:]).cast(dtype)


def before_widening(x: Tensor) -> Tensor:
    """The 16-bit floats that a constant was cast from, or else `x` itself."""
    origin = x.constant and x.constant.origin
    if isinstance(origin, Folding) and is_float_cast(origin, x.dtype) and not x.dtype.is_half:
        [(source, info)] = zip(origin.sources, origin.inputs, strict=True)
        if info.dtype.is_half:
            return x.network.share_constant(source, info)
    return x


def is_float_cast(folding: Folding, dtype: DataType) -> bool:
    """Whether the layer does no more than convert floats to this floating type."""
    if not dtype.is_float or [info.dtype.is_float for info in folding.inputs] != [True]:
        return False
    return folding.layer in _casts_to(dtype)


@functools.cache
def _casts_to(dtype: DataType) -> tuple[layers.Descriptor, ...]:
    return layers.CastDescriptor(dtype), layers.ElementwiseDescriptor(lambda x: x.cast(dtype))


def as_codes(integers: Tensor, bits: int, block_size: int) -> Tensor:
    """A constant matrix as packed, unsigned codes of shape (rows, blocks, bytes)."""
    assert integers.constant
    (rows, depth), is_signed = integers.shape, integers.dtype.limits[0] < 0
    blocks = -(-depth // block_size)

    def compute(values: Array) -> Array:
        codes = np.zeros((rows, blocks * block_size), np.uint8)
        # Flipping a signed number's top bit adds half of the range, the default zero point.
        np.bitwise_xor(values.view(np.uint8), is_signed << (bits - 1), out=codes[:, :depth])
        return pack(codes.reshape(rows, blocks, block_size), bits)

    constant = Constant(compute, [integers.constant], lambda: f"codes {bits} {block_size}")
    info = TensorInfo((rows, blocks, packed_bytes(block_size, bits)), DataType.UINT8)
    return integers.network.share_constant(constant, info)
