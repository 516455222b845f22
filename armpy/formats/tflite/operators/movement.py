"""Operators that move elements unchanged: transposing, joining, splitting, slicing and padding."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
from tflite import MirrorPadMode

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.common.arguments import (
    axis_of,
    axis_set,
    fixed_integers,
    integer_pairs,
    integers,
    require,
    valid_shape,
)
from armpy.formats.common.shapes import (
    broadcast,
    coordinates,
    tiled,
    without_axes,
)
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.arithmetic import select_v2
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.sizes import at_least, choose, example, largest, same, smallest, surely_at_least
from armpy.tensor import DataType, Shape, TensorInfo

_MIRROR_MODES = {MirrorPadMode.REFLECT: "reflect", MirrorPadMode.SYMMETRIC: "symmetric"}


def _blocks(
    x: Tensor, block: Tensor, margins: Tensor, name: str
) -> tuple[Shape, tuple[tuple[int, int], ...]]:
    sizes = tuple(fixed_integers(block, "the block shape", x.rank - 2))
    return sizes, tuple(integer_pairs(margins, name, len(sizes)))


@operator("TRANSPOSE")
def transpose(node: Node, x: Tensor, permutation: Tensor) -> Tensor:
    order = fixed_integers(permutation, "the permutation", x.rank)
    return x.transpose(*(axis_of(axis, x.rank) for axis in order))


@operator("TILE")
def tile(node: Node, x: Tensor, multiples: Tensor) -> Tensor:
    return tiled(x, integers(multiples, "the multiples", x.rank))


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


def _padding(x: Tensor, paddings: Tensor) -> tuple[tuple[int, int], ...]:
    pairs = tuple(integer_pairs(paddings, "the padding", x.rank))
    negative = any(width < 0 for pair in pairs for width in pair)
    require(not negative, f"padding {example(pairs)} is negative")
    valid_shape(map(sum, pairs, x.shape), "the padded shape")
    return pairs


@operator("PAD", "PADV2")
def pad(node: Node, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    pairs = _padding(x, paddings)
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
    pairs = _padding(x, paddings)
    return x.apply(layers.PadDescriptor(pairs, _MIRROR_MODES[mode]))


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x)


@operator("SPLIT")
def split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, count = axis_of(axis, x.rank), len(node.record.outputs)
    return _pieces(x, along, [x.shape[along] // count] * count)


@operator("SPLIT_V")
def split_v(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along, count = axis_of(axis, x.rank), len(node.record.outputs)
    total = x.shape[along]
    even = [total // count] * (count - 1)
    given = integers(sizes, "the sizes", guess=[*even, total - sum(even)])
    problem = f"axis {along} of {x.info} cannot be split into sizes {example(given)}"
    require(all(size >= -1 for size in given), problem)
    require(sum(at_least(-1, size) for size in given) < 2, problem)
    rest = total - sum(largest(size, 0) for size in given)
    pieces = [_unless_minus_one(size, rest) for size in given]
    require(rest >= 0 and sum(pieces) == total, problem)
    return _pieces(x, along, pieces)


def _unless_minus_one(size: int, rest: int) -> int:
    """A size that is -1 stands for the rest of its axis. The caller checks that this is a size."""
    if surely_at_least(size, 0):
        return size
    return rest if same(size, -1) else largest(size, rest * at_least(-1, size))


@operator("UNPACK")
def unpack(node: Node, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    along, count = axis_of(axis, x.rank), len(node.record.outputs)
    if x.shape[along] != count:
        raise ModelError(f"axis {axis} of {x.info} does not give {count} outputs")
    return [without_axes(piece, [along]) for piece in _pieces(x, along, [1] * count)]


@operator("SLICE")
def slice_of(node: Node, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts = integers(begin, "begin", x.rank, guess=[0] * x.rank)
    rests = [limit - start for start, limit in zip(starts, x.shape, strict=True)]
    sizes = integers(size, "size", x.rank, guess=_likely_sizes(node, rests))
    problem = f"size {example(sizes)} from {example(starts)} does not fit shape {example(x.shape)}"
    require(all(count >= -1 for count in sizes), problem)
    counts = list(map(_unless_minus_one, sizes, rests))
    axes = zip(starts, counts, rests, strict=True)
    require(all(not count or (at >= 0 and 0 < count <= rest) for at, count, rest in axes), problem)
    return x.apply(layers.SliceDescriptor(tuple(starts), tuple(counts)))


def _likely_sizes(node: Node, most: Sequence[int]) -> Sequence[int]:
    declared = node.output.shape
    return list(map(min, declared, example(most))) if len(declared) == len(most) else most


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
    count = int(begin.size)
    guesses = [0] * count, (*x.shape, *[1] * count)[:count], [1] * count
    starts, stops, steps = (
        tuple(integers(each, "begin, end and strides", count, guess=guess))
        for each, guess in zip((begin, end, strides), guesses, strict=True)
    )
    layer = layers.StridedSliceDescriptor(
        starts, stops, steps, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return x.apply(attrs.evolve(layer, end=_absolute_ends(layer, x)) if offset else layer)


def _absolute_ends(layer: layers.StridedSliceDescriptor, x: Tensor) -> tuple[int, ...]:
    """The ends as positions in `x`, for a slice whose ends count from its starts."""
    example(layer).infer([example(x.info)])
    skipped = x.rank - sum(item is not None and item is not ... for item in layer.key)
    ends, axis = list(layer.end), 0
    for position, item in enumerate(layer.key):
        if isinstance(item, slice):
            end = ends[position] + _first_position(item, x.shape[axis])
            before_all = -x.shape[axis] - 1
            ends[position] = choose(at_least(end, 0), end, before_all)
        axis += skipped if item is ... else item is not None
    return tuple(ends)


def _first_position(item: slice, size: int) -> int:
    """Like `item.indices(size)[0]`, for free sizes."""
    lowest, highest = (0, size) if item.step > 0 else (-1, size - 1)
    if item.start is None:
        return lowest if item.step > 0 else highest
    start = choose(at_least(item.start, 0), item.start, item.start + size)
    return smallest(largest(start, lowest), highest)


@operator("REVERSE_V2")
def reverse_v2(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    flipped = axis_set(fixed_integers(axes, "the axes"), x.rank)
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
