"""Finds the narrow weights behind a float constant, for the products and gathers that read it.

An importer dequantises weights with ordinary layers, which fold into a constant that nobody has
computed yet, and notes on it what it comes from. If every reader finds that note, the floats are
never made.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy import layers
from armpy.formats.common.block_weights import BlockWeights, before_widening, is_float_cast
from armpy.network import Constant, Tensor
from armpy.network.constant_folding import Folding
from armpy.tensor import DataType, Shape, TensorInfo


@attrs.frozen(eq=False)
class _Dequantized:
    """The origin of a float constant. It holds no tensors, since networks share constants."""

    bits: int
    block_shape: Shape
    parts: Sequence[tuple[Constant, TensorInfo]]


def note_integers(
    real: Tensor, bits: int, block_shape: Shape,
    integers: Tensor, scales: Tensor, zeros: Tensor | None,
) -> Tensor:  # fmt: skip
    """Note on `real`, which was just built, that it is `(integers - zeros) * scales`; return it.

    The integers need only so many `bits`. There is a scale and a zero point for each block, and
    `block_shape` is a block's size along each axis.
    """
    scales = before_widening(scales)
    has_float_scales = scales.dtype is DataType.FLOAT32 or scales.dtype.is_half
    if real.constant and real.size > 1 and has_float_scales:
        counts = [-(-size // block) for size, block in zip(real.shape, block_shape, strict=True)]
        parts = [integers, *(each.reshape(*counts) for each in (scales, zeros) if each is not None)]
        if len(stored := [(x.constant, x.info) for x in parts if x.constant]) == len(parts):
            real.constant.origin = _Dequantized(bits, block_shape, stored)
    return real


def block_weights_of(real: Tensor, transposed: bool = False) -> BlockWeights | None:
    """A matrix, or its transpose, as narrow weights, if it comes from some with blocks in rows."""
    if real.rank != 2 or not real.constant or real.dtype is DataType.FLOAT64:
        return None
    origin, info = real.constant.origin, real.info
    while isinstance(origin, Folding) and len(origin.inputs) == 1:
        if isinstance(origin.layer, layers.TransposeDescriptor):
            transposed ^= origin.layer.permutation == (1, 0)
        elif not is_float_cast(origin, info.dtype):
            break
        info = origin.inputs[0]
        origin = origin.sources[0].origin
    if isinstance(origin, Folding) and isinstance(origin.layer, layers.ReshapeDescriptor):
        origin = origin.sources[0].origin
    if not isinstance(origin, _Dequantized):
        return None

    parts = [real.network.share_constant(*each) for each in origin.parts]
    *outer, block_size = origin.block_shape
    if parts[0].shape != info.shape:  # blocks that are runs of elements survive a reshape
        if set(outer) - {1} or parts[0].shape[-1] % block_size or info.shape[1] % block_size:
            return None
        parts, outer = [each.reshape(info.shape[0], -1) for each in parts], [1]
    block_rows = outer[0]
    if transposed:
        parts = [each.transpose(1, 0) for each in parts]
        block_rows, block_size = block_size, block_rows
    integers, *per_block = parts
    if block_size == 1:
        return None
    if block_rows > 1:
        shared = np.arange(integers.shape[0], dtype=np.int32) // block_rows
        per_block = [each.take(shared) for each in per_block]
    return BlockWeights.from_integers(
        origin.bits, min(block_size, integers.shape[1]), integers, *per_block
    )
