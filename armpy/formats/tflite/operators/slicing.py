"""Operators that pick parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.dynamic_range import real_weights
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x)


@operator("SPLIT")
def split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, count = checked_axis(axis, x.rank), len(node.record.outputs)
    return _pieces(x, along, [x.shape[along] // count] * count)


@operator("SPLIT_V")
def split_v(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along, given = checked_axis(axis, x.rank), integers(sizes, "the sizes")
    if given.count(-1) == 1:
        given[given.index(-1)] = x.shape[along] - sum(given) - 1
    return _pieces(x, along, given)


@operator("UNPACK")
def unpack(node: Node, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    along, count = checked_axis(axis, x.rank), len(node.record.outputs)
    if x.shape[along] != count:
        raise ModelError(f"axis {axis} of {x.info} does not give {count} outputs")
    shape = x.shape[:along] + x.shape[along + 1 :]
    return [piece.reshape(*shape) for piece in _pieces(x, along, [1] * count)]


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
    flipped = {checked_axis(axis, x.rank) for axis in integers(axes, "the axes")}
    return x.apply(layers.ReverseDescriptor(tuple(sorted(flipped))))


@operator("GATHER")
def gather(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    shared = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    table = x.stored() if x.info.is_per_axis else x
    return table.apply(layers.GatherDescriptor(axis, shared), indices)


@operator("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node, indices: Tensor, table: Tensor) -> Tensor:
    return gather(node, real_weights(table) if node.output.dtype.is_float else table, indices)
