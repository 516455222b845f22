"""The real values of blockwise, 4-bit and 2-bit weights, with a note that keeps them narrow."""

from __future__ import annotations

import numpy as np

from armpy.errors import ModelError
from armpy.formats.common.dequantized_weights import note_integers
from armpy.formats.common.packed_integers import Unpacked
from armpy.formats.tflite.records import TensorRecord
from armpy.network import Network, Tensor
from armpy.tensor import DataType


def real_blockwise(network: Network, record: TensorRecord) -> Tensor:
    """The real values of a constant with blockwise quantisation."""
    blocks = record.blocks
    assert blocks and record.constant and blocks.scales.constant
    integers = network.share_constant(record.constant, record.info)
    scales = network.share_constant(blocks.scales.constant, blocks.scales.info)
    *rows, depth = integers.shape or (0,)
    if blocks.size < 1 or not depth or depth % blocks.size:
        raise ModelError(f"tensor {record.name!r}, {record.info}, has blocks of {blocks.size}")
    if not scales.dtype.is_float or scales.size * blocks.size != integers.size:
        raise ModelError(f"{scales.info} is not a scale for each block of tensor {record.name!r}")
    steps = integers.reshape(-1, blocks.size).cast(DataType.FLOAT32)
    real = (steps * scales.reshape(-1, 1).cast(DataType.FLOAT32)).reshape(*integers.shape)
    block_shape = (*[1] * len(rows), blocks.size)
    return note_integers(real, _bits(integers), block_shape, integers, scales, None)


def noting_narrow(real: Tensor, weights: Tensor) -> Tensor:
    """`real`, the real values of quantised `weights`, with a note if those have under 8 bits."""
    quantization = weights.info.quantization
    if not quantization or not is_narrow(weights) or np.any(quantization.zero_point):
        return real
    axis = None if quantization.axis is None else quantization.axis % weights.rank
    block_shape = tuple(1 if at == axis else size for at, size in enumerate(weights.shape))
    scales = real.network.add_constant(quantization.scales(1))
    return note_integers(real, _bits(weights), block_shape, weights.stored(), scales, None)


def is_narrow(integers: Tensor) -> bool:
    """Whether the file stores them in under 8 bits."""
    return _bits(integers) < 8


def _bits(integers: Tensor) -> int:
    origin = integers.constant and integers.constant.origin
    return origin.bits if isinstance(origin, Unpacked) else 8
