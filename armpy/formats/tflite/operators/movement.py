"""Operators that move elements unchanged: transposing, joining, splitting, slicing and padding."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
from tflite import MirrorPadMode

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.common.arguments import axis_of, axis_set, integer_pairs, integers
from armpy.formats.common.shapes import (
    broadcast,
    coordinates,
    without_axes,
)
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.arithmetic import select_v2
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.tensor import DataType, Shape, TensorInfo

_MIRROR_MODES = {MirrorPadMode.REFLECT: "reflect", MirrorPadMode.SYMMETRIC: "symmetric"}


def _blocks(
    x: Tensor, block: Tensor, margins: Tensor, name: str
) -> tuple[Shape, tuple[tuple[int, int], ...]]:
    sizes = tuple(integers(block, "the block shape", x.rank - 2))
    return sizes, tuple(integer_pairs(margins, name, len(sizes)))


@operator("TRANSPOSE")
def transpose(node: Node, x: Tensor, permutation: Tensor) -> Tensor:
    order = integers(permutation, "the permutation", x.rank)
    return x.transpose(*(axis_of(axis, x.rank) for axis in order))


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


@operator("CONCATENATION")
def concatenation(node: Node, *inputs: Tensor, axis: int = 0) -> Tensor:
    return node.apply(layers.ConcatDescriptor(axis), *inputs)


@operator("PACK")
def pack(node: Node, *inputs: Tensor, axis: int = 0) -> Tensor:
    return node.apply(layers.StackDescriptor(axis), *inputs)


@operator("PAD", "PADV2")
def pad(node: Node, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    pairs = tuple(integer_pairs(paddings, "the padding", x.rank))
    x = x.labelled(node.output.quantization)  # LiteRT pads with the output's zero point
    if value is None or value.constant:
        real = 0 if value is None else value.reshape().decoded().value.item()
        return x.apply(layers.PadDescriptor(pairs, value=real))
    layer = layers.PadDescriptor(pairs)
    inside = node.network.fill(TensorInfo(x.shape, DataType.BOOLEAN), 1).apply(layer)
    return select_v2(node, inside, x.apply(layer), value.reshape())


@operator("MIRROR_PAD")
def mirror_pad(
    node: Node, x: Tensor, paddings: Tensor, *, mode: int = MirrorPadMode.REFLECT
) -> Tensor:
    if mode not in _MIRROR_MODES:
        raise ModelError(f"mode {mode} is neither REFLECT nor SYMMETRIC")
    pairs = tuple(integer_pairs(paddings, "the padding", x.rank))
    return x.apply(layers.PadDescriptor(pairs, _MIRROR_MODES[mode]))


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x)


@operator("SPLIT")
def split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, count = axis_of(axis, x.rank), len(node.record.outputs)
    return _pieces(x, along, [x.shape[along] // count] * count)


@operator("SPLIT_V")
def split_v(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along, given = axis_of(axis, x.rank), integers(sizes, "the sizes")
    if given.count(-1) == 1:
        given[given.index(-1)] = x.shape[along] - sum(given) - 1
    return _pieces(x, along, given)


@operator("UNPACK")
def unpack(node: Node, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    along, count = axis_of(axis, x.rank), len(node.record.outputs)
    if x.shape[along] != count:
        raise ModelError(f"axis {axis} of {x.info} does not give {count} outputs")
    return [without_axes(piece, [along]) for piece in _pieces(x, along, [1] * count)]


@operator("SLICE")
def slice_of(node: Node, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts = tuple(integers(begin, "begin", x.rank))
    sizes = zip(integers(size, "size", x.rank), starts, x.shape, strict=True)
    counts = tuple(limit - start if count == -1 else count for count, start, limit in sizes)
    return x.apply(layers.SliceDescriptor(starts, counts))


@operator("STRIDED_SLICE")
def strided_slice(
    node: Node,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Tensor:
    """With `offset`, `end` counts from `begin`."""
    starts, stops, steps = (
        tuple(integers(each, "begin, end and strides", begin.size))
        for each in (begin, end, strides)
    )
    layer = layers.StridedSliceDescriptor(
        starts, stops, steps, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return x.apply(attrs.evolve(layer, end=_absolute_ends(layer, x)) if offset else layer)


def _absolute_ends(layer: layers.StridedSliceDescriptor, x: Tensor) -> tuple[int, ...]:
    """The ends as positions in `x`, for a slice whose ends count from its starts."""
    layer.infer([x.info])
    skipped = x.rank - sum(item not in (None, ...) for item in layer.key)
    ends, axis = list(layer.end), 0
    for position, item in enumerate(layer.key):
        if isinstance(item, slice):
            end = ends[position] + item.indices(x.shape[axis])[0]
            ends[position] = end if end >= 0 else -x.shape[axis] - 1  # before the first element
        axis += skipped if item is ... else item is not None
    return tuple(ends)


@operator("REVERSE_V2")
def reverse_v2(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    flipped = axis_set(integers(axes, "the axes"), x.rank)
    return x.apply(layers.ReverseDescriptor(tuple(flipped)))


@operator("REVERSE_SEQUENCE")
def reverse_sequence(
    node: Node, x: Tensor, lengths: Tensor, *, seq_dim: int = 0, batch_dim: int = 0
) -> Tensor:
    along, batch = axis_of(seq_dim, x.rank), axis_of(batch_dim, x.rank)
    if along == batch or lengths.shape != (x.shape[batch],):
        raise ModelError(f"{lengths.info} are not the lengths of the sequences in {x.info}")
    sources = coordinates(x, along).map(
        lambda at, length: np.where(at < length, length - 1 - at, at),
        lengths.cast("int32").along(batch, x.rank),
    )
    return x.apply(layers.GatherElementsDescriptor(along), broadcast(sources, x.shape))
