"""Operators that move elements between axes, or repeat them."""

from __future__ import annotations

import math

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.node import (
    Node,
    checked_axis,
    integer_pairs,
    integers,
    require_rank,
)
from armpy.formats.tflite.operators.shapes import broadcast
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor


def _divided(size: int, block: int) -> int:
    if block < 1 or size % block:
        raise ModelError(f"a size of {size} cannot be cut into blocks of {block}")
    return size // block


def _block_shape(x: Tensor, block: Tensor) -> list[int]:
    sizes = integers(block, "the block shape", x.rank - 2)
    if min(sizes, default=0) < 1:
        raise ModelError(f"the block shape {sizes} must be at least 1 on each axis")
    return sizes


@operator("TRANSPOSE")
def transpose(node: Node, x: Tensor, permutation: Tensor) -> Tensor:
    order = integers(permutation, "the permutation", x.rank)
    return x.transpose(*(checked_axis(axis, x.rank) for axis in order))


@operator("TILE")
def tile(node: Node, x: Tensor, multiples: Tensor) -> Tensor:
    pairs = list(zip(integers(multiples, "the multiples", x.rank), x.shape, strict=True))
    spaced = x.reshape(*(n for size in x.shape for n in (1, size)))
    tiled = broadcast(spaced, tuple(n for pair in pairs for n in pair))
    return tiled.reshape(*map(math.prod, pairs))


@operator("SPACE_TO_DEPTH")
def space_to_depth(node: Node, x: Tensor, *, block_size: int) -> Tensor:
    require_rank(x, 4)
    batch, height, width, channels = x.shape
    rows, columns = _divided(height, block_size), _divided(width, block_size)
    blocks = x.reshape(batch * rows, block_size, columns, block_size * channels)
    return blocks.transpose(0, 2, 1, 3).reshape(batch, rows, columns, block_size**2 * channels)


@operator("DEPTH_TO_SPACE")
def depth_to_space(node: Node, x: Tensor, *, block_size: int) -> Tensor:
    require_rank(x, 4)
    batch, rows, columns, depth = x.shape
    channels = _divided(_divided(depth, block_size), block_size)
    blocks = x.reshape(batch * rows, columns, block_size, block_size * channels)
    image = (rows * block_size, columns * block_size)
    return blocks.transpose(0, 2, 1, 3).reshape(batch, *image, channels)


@operator("SPACE_TO_BATCH_ND")
def space_to_batch_nd(node: Node, x: Tensor, block: Tensor, paddings: Tensor) -> Tensor:
    blocks = _block_shape(x, block)
    pairs = integer_pairs(paddings, "the padding", len(blocks))
    x = x.apply(layers.PadDescriptor(((0, 0), *pairs, (0, 0))))
    batch, *image, channels = x.shape
    counts = list(map(_divided, image, blocks))
    cut = x.reshape(
        batch, *(n for pair in zip(counts, blocks, strict=True) for n in pair), channels
    )
    last = cut.rank - 1
    moved = cut.transpose(*range(2, last, 2), 0, *range(1, last, 2), last)
    return moved.reshape(batch * math.prod(blocks), *counts, channels)


@operator("BATCH_TO_SPACE_ND")
def batch_to_space_nd(node: Node, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    blocks = _block_shape(x, block)
    rank = len(blocks)
    pairs = integer_pairs(crops, "the crops", rank)
    stacked, *counts, channels = x.shape
    batch = _divided(stacked, math.prod(blocks))
    cut = x.reshape(*blocks, batch, *counts, channels)
    interleaved = (n for axis in range(rank) for n in (rank + 1 + axis, axis))
    image = [count * size for count, size in zip(counts, blocks, strict=True)]
    whole = cut.transpose(rank, *interleaved, cut.rank - 1).reshape(batch, *image, channels)
    kept = (size - sum(pair) for size, pair in zip(image, pairs, strict=True))
    starts = (before for before, _ in pairs)
    return whole.apply(layers.SliceDescriptor((0, *starts, 0), (batch, *kept, channels)))
