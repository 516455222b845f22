"""The product with a block-quantised matrix, and the gather of its rows."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.layers.products.block_quantized import SMALLEST_PEAK, BlockQuantizedDescriptor
from armpy.tensor import Array
from armpy_reference.movement import checked_indices

#: About how many weights are held as floats at a time.
_SLAB_WEIGHTS = 1 << 18


def _unpacked(packed: Array, bits: int, count: int) -> Array:
    """The first `count` numbers that the bytes along the last axis hold, as float32."""
    in_each_byte = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits
    numbers = in_each_byte.astype(np.float32).take(packed, axis=0)
    return numbers.reshape(*packed.shape[:-1], -1)[..., :count]


def _real_weights(
    layer: BlockQuantizedDescriptor,
    depth: int,
    codes: Array,
    scales: Array,
    zero_points: Array | None = None,
) -> Array:
    if zero_points is None:
        zero_points = np.full((1, 1), layer.middle_code)
    elif zero_points.dtype == np.uint8:
        zero_points = _unpacked(zero_points, layer.bits, scales.shape[1])
    weights = _unpacked(codes, layer.bits, layer.block_size)
    weights -= zero_points.astype(np.float32)[..., None]
    weights *= scales.astype(np.float32)[..., None]
    return weights.reshape(len(codes), -1)[:, :depth]


def _rounded_to_8_bits(rows: Array, block_size: int) -> Array:
    depth = rows.shape[1]
    block_peaks = np.maximum.reduceat(np.abs(rows), np.arange(0, depth, block_size), axis=1)
    peaks = block_peaks[:, np.arange(depth) // block_size]
    steps = np.rint(rows * np.where(peaks < SMALLEST_PEAK, 0, 127 / peaks))
    return steps * (peaks / 127)


def product(
    layer: layers.BlockQuantizedMatMulDescriptor, output: TensorInfo, x: Array, *matrix: Array
) -> Array:
    depth, units = x.shape[-1], output.shape[-1]
    rows = x.reshape(-1, depth)
    if layer.round_activations:
        rows = _rounded_to_8_bits(rows, layer.block_size)
    result = np.empty((len(rows), units), np.float32)
    slab_units = max(_SLAB_WEIGHTS // depth, 1)
    for first in range(0, units, slab_units):
        slab = slice(first, first + slab_units)
        result[:, slab] = rows @ _real_weights(layer, depth, *(each[slab] for each in matrix)).T
    return result.reshape(output.shape)


def gather(
    layer: layers.BlockQuantizedGatherDescriptor, output: TensorInfo, indices: Array, *matrix: Array
) -> Array:
    picks = checked_indices(indices, len(matrix[0]), layer.kind).reshape(-1)
    weights = _real_weights(layer, output.shape[-1], *(each[picks] for each in matrix))
    return weights.astype(output.dtype.numpy)
