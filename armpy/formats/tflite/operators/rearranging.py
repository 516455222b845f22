"""Operators that move elements between axes, or repeat them."""

from __future__ import annotations

from armpy import layers
from armpy.formats.tflite.operators.node import (
    Node,
    checked_axis,
    integer_pairs,
    integers,
)
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor
from armpy.tensor import Shape


def _blocks(
    x: Tensor, block: Tensor, margins: Tensor, name: str
) -> tuple[Shape, tuple[tuple[int, int], ...]]:
    sizes = tuple(integers(block, "the block shape", x.rank - 2))
    return sizes, tuple(integer_pairs(margins, name, len(sizes)))


@operator("TRANSPOSE")
def transpose(node: Node, x: Tensor, permutation: Tensor) -> Tensor:
    order = integers(permutation, "the permutation", x.rank)
    return x.transpose(*(checked_axis(axis, x.rank) for axis in order))


@operator("TILE")
def tile(node: Node, x: Tensor, multiples: Tensor) -> Tensor:
    return x.apply(layers.TileDescriptor(tuple(integers(multiples, "the multiples", x.rank))))


@operator("SPACE_TO_DEPTH")
def space_to_depth(node: Node, x: Tensor, *, block_size: int) -> Tensor:
    return x.apply(layers.SpaceToDepthDescriptor(block_size))


@operator("DEPTH_TO_SPACE")
def depth_to_space(node: Node, x: Tensor, *, block_size: int) -> Tensor:
    return x.apply(layers.DepthToSpaceDescriptor(block_size))


@operator("SPACE_TO_BATCH_ND")
def space_to_batch_nd(node: Node, x: Tensor, block: Tensor, paddings: Tensor) -> Tensor:
    return x.apply(layers.SpaceToBatchDescriptor(*_blocks(x, block, paddings, "the padding")))


@operator("BATCH_TO_SPACE_ND")
def batch_to_space_nd(node: Node, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    return x.apply(layers.BatchToSpaceDescriptor(*_blocks(x, block, crops, "the crops")))
