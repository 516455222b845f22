"""ONNX Runtime's operators on weights that have a scale for each block."""

from __future__ import annotations

import math
from typing import Literal

import attrs
import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import axis_of, require
from armpy.formats.common.block_weights import BlockWeights, as_codes, before_widening
from armpy.formats.common.packed_integers import packed_bytes, split_bytes
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.quantization import (
    FLOAT,
    INTEGER_CODES,
    MICROSOFT,
    dequantize,
    widened,
)
from armpy.formats.onnx.registration import operator
from armpy.network import Tensor
from armpy.tensor import DataType, Shape, TensorInfo

#: The `accuracy_level` that allows 8-bit activations. The others are met by float32.
_INT8_LEVEL = 4


@operator("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    a: Tensor, b: Tensor, scales: Tensor, zeros: Tensor | None = None,
    groups: Tensor | None = None, bias: Tensor | None = None,
    *, K: int, N: int, block_size: int, bits: Literal[2, 4, 8] = 4,
    accuracy_level: Literal[0, 1, 2, 3, 4] = 0, weight_prepacked: Literal[0] = 0,
) -> Tensor:  # fmt: skip
    require(min(K, N, block_size) > 0, "K, N or block_size is below 1")
    require(a.shape[-1:] == (K,), f"{a.info} does not have rows of K = {K} values")
    require(bias is None or bias.shape == (N,), f"the bias does not have N = {N} values")
    if not b.size:  # this stands for a matrix of zeros
        result = a.network.fill(TensorInfo((*a.shape[:-1], N), a.dtype), 0)
        return result if bias is None else result + bias
    weights = _packed_weights(bits, block_size, N, K, b, scales, zeros)
    if groups is None or _is_in_order(groups, weights):
        # ONNX Runtime rounds no activations beside float zero points or a g_idx.
        is_plain = groups is None and (zeros is None or not zeros.dtype.is_float)
        return weights.product(a, bias, is_plain and accuracy_level == _INT8_LEVEL)
    return _product_by_groups(a, weights, groups.reshape(-1)[:K], bias)


def _packed_weights(
    bits: int, block_size: int, rows: int, depth: int,
    codes: Tensor, scales: Tensor, zeros: Tensor | None,
) -> BlockWeights:  # fmt: skip
    """Give each tensor its full shape. Older files have flat scales and zero points."""
    blocks = -(-depth // block_size)
    require(block_size * bits % 8 == 0, f"a block of {block_size} does not fill whole bytes")

    def shaped(name: str, x: Tensor, *shape: int) -> Tensor:
        require(x.size == math.prod(shape), f"the {name} are {x.info}, which is not {list(shape)}")
        return x.reshape(*shape)

    if zeros is not None:
        length = blocks if zeros.dtype.is_float else packed_bytes(blocks, bits)
        zeros = shaped("zero points", zeros, rows, length)
    codes = shaped("weights", codes, rows, blocks, packed_bytes(block_size, bits))
    scales = shaped("scales", before_widening(scales), rows, blocks)
    return BlockWeights(bits, block_size, depth, codes, scales, zeros)


def _is_in_order(groups: Tensor, weights: BlockWeights) -> bool:
    """Check a g_idx, and tell whether it is known to put each weight in its usual block."""
    depth, blocks = weights.depth, weights.scales.shape[1]
    require(
        groups.dtype.is_integer and groups.size in (depth, blocks * weights.block_size),
        f"g_idx is {groups.info}, not an integer for each of {depth} weights",
    )
    if not groups.constant:
        return False
    values = groups.value.ravel()[:depth]
    require(values.min() >= 0 and values.max() < blocks, f"g_idx names none of {blocks} blocks")
    return np.array_equal(values, np.arange(depth) // weights.block_size)


def _product_by_groups(
    a: Tensor, weights: BlockWeights, groups: Tensor, bias: Tensor | None
) -> Tensor:
    """The product where `groups` names the block of each position in a row."""
    bits, block_size, depth = weights.bits, weights.block_size, weights.depth
    rows, blocks = weights.scales.shape
    integers = _unpacked(weights.codes.reshape(rows, -1), bits, depth)
    if groups.constant and integers.constant:
        # GPTQ only shuffles the positions, so sorting them gives ordinary blocks.
        order = np.argsort(groups.value, kind="stable").astype(np.int32)
        if np.array_equal(groups.value[order], np.arange(depth) // block_size):
            codes = as_codes(integers.take(order, 1), bits, block_size)
            return attrs.evolve(weights, codes=codes).product(a.take(order, -1), bias)
    steps, zeros = integers.cast(FLOAT), weights.zero_points
    if zeros is None:
        steps = steps - 2 ** (bits - 1)
    else:
        zeros = zeros if zeros.dtype.is_float else _unpacked(zeros, bits, blocks)
        steps = steps - zeros.cast(FLOAT).take(groups, 1)
    real = steps * weights.scales.cast(FLOAT).take(groups, 1)
    result = matmul(a, real.cast(a.dtype).transpose(1, 0))
    return result if bias is None else result + bias


def _unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` values in the bytes along the last axis, as uint8."""
    require(packed.dtype is DataType.UINT8, f"packed values are uint8, not {packed.dtype}")
    *leading, length = packed.shape
    return split_bytes(packed, bits).reshape(*leading, length * 8 // bits)[..., :count]


@operator("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    data: Tensor, indices: Tensor, scales: Tensor, zeros: Tensor | None = None,
    *, gather_axis: int = 0, quantize_axis: int = 1, block_size: int = 128,
    bits: Literal[2, 4, 8] = 4,
) -> Tensor:  # fmt: skip
    """`bits` concerns only uint8 data, whose last axis holds packed values."""
    is_packed, is_integer = data.dtype is DataType.UINT8, data.dtype in INTEGER_CODES
    if not (is_packed or data.dtype.is_storage_only) or data.dtype is DataType.COMPLEX64:
        raise UnsupportedError(f"it cannot take data of type {data.dtype}")
    gather_axis, axis = axis_of(gather_axis, data.rank), axis_of(quantize_axis, data.rank)
    if is_packed and (gather_axis, axis) != (0, data.rank - 1) and bits < 8:
        raise UnsupportedError("packed data needs gather_axis=0, and the last quantize_axis")
    require(not is_packed or bits == 8 or data.rank > 1, "it cannot gather along the packed axis")
    shape = (*data.shape[:-1], data.shape[-1] * 8 // bits) if is_packed else data.shape
    block_size = block_size or (0 if is_integer else shape[axis])
    require(block_size > 0 and data.size, "block_size is below 1, or the data is empty")
    block_size = min(block_size, shape[axis])  # so that no row is padded to a huge block
    per_block = (*shape[:axis], -(-shape[axis] // block_size), *shape[axis + 1 :])
    _check_parameters(data, scales, zeros, per_block, bits if is_packed else 8, axis)

    if (data.rank, gather_axis, axis) == (2, 0, 1) and is_integer:
        if is_packed:
            missing = packed_bytes(per_block[1] * block_size, bits) - data.shape[1]
            data = data.apply(layers.PadDescriptor(((0, 0), (0, missing)))) if missing else data
            weights = _packed_weights(bits, block_size, shape[0], shape[1], data, scales, zeros)
            return weights.rows(indices, scales.dtype)
        if data.constant and (zeros is None or zeros.constant):
            weights = BlockWeights.from_integers(data.dtype.bits, block_size, data, scales, zeros)
            return weights.rows(indices, scales.dtype)

    # The other forms are rare. They dequantise what they have gathered.
    values = data.take(indices, gather_axis)
    if is_packed:
        middle = data.network.fill(TensorInfo(per_block, DataType.UINT8), 2 ** (bits - 1))
        zeros = middle if zeros is None else _unpacked(zeros, bits, per_block[-1])
        values = _unpacked(values, bits, shape[-1]) if bits < 8 else values
    if scales.shape != per_block:
        scales = scales.apply(layers.BroadcastDescriptor(per_block))
    if axis == gather_axis:
        length = shape[axis]
        indices = indices.map(lambda at: np.where(at < 0, at + length, at) // block_size)
    factors = scales.take(indices, gather_axis)
    offsets = None if zeros is None else zeros.take(indices, gather_axis)
    if axis != gather_axis:
        moved = axis + (indices.rank - 1 if axis > gather_axis else 0)
        return dequantize(values, factors, offsets, axis=moved, block_size=block_size)
    steps = widened(values).cast(FLOAT)
    steps = steps if offsets is None else steps - widened(offsets).cast(FLOAT)
    return (steps * factors.cast(FLOAT)).cast(scales.dtype)


def _check_parameters(
    data: Tensor, scales: Tensor, zeros: Tensor | None, per_block: Shape, bits: int, axis: int
) -> None:
    """Check a gather's scales and zero points. `bits` is the width of a zero point in its byte."""
    is_integer = data.dtype in INTEGER_CODES
    fits = scales.shape == per_block
    if not is_integer and scales.rank == data.rank:  # floats may share scales along other axes
        sizes = enumerate(zip(scales.shape, per_block, strict=True))
        fits = all(size == wanted or (size == 1 and at != axis) for at, (size, wanted) in sizes)
    require(
        fits and scales.dtype.is_float,
        f"the scales are {scales.info}, not floats of shape {list(per_block)}",
    )
    if zeros is not None:
        require(is_integer, f"data of type {data.dtype} has no zero points")
        wanted = TensorInfo((*per_block[:-1], packed_bytes(per_block[-1], bits)), data.dtype)
        require(
            (zeros.shape, zeros.dtype) == (wanted.shape, wanted.dtype),
            f"the zero points are {zeros.info}, not {wanted}",
        )
