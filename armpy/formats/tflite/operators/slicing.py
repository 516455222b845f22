"""Operators that pick parts of a tensor."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor


def _along(x: Tensor, axis: int, item: int | slice) -> Tensor:
    return x[(*[slice(None)] * axis, item)]


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ModelError(f"axis {axis} of {x.info} cannot be split into sizes {list(sizes)}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_along(x, axis, slice(*pair)) for pair in bounds]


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
    return [_along(x, along, index) for index in range(count)]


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
    """Each entry is one item of a NumPy index. With `offset`, `end` counts from `begin`."""
    count = begin.size
    entries = (integers(each, "begin, end and strides", count) for each in (begin, end, strides))
    new_axes = (new_axis_mask & ~ellipsis_mask & (2**count - 1)).bit_count()
    key: list[Any] = []
    axis = 0
    for position, (start, stop, step) in enumerate(zip(*entries, strict=True)):
        bit = 1 << position
        if ellipsis_mask & bit:
            key.append(...)
            axis += max(x.rank - (count - 1 - new_axes), 0)
        elif new_axis_mask & bit:
            key.append(None)
        else:
            first = None if begin_mask & bit else start
            size = x.shape[checked_axis(axis, x.rank)]
            if offset and step:
                stop += slice(first, None, step).indices(size)[0]
            whole = slice(first, None if end_mask & bit else stop, step)
            key.append((first or 0) if shrink_axis_mask & bit else whole)
            axis += 1
    return x[tuple(key)]


@operator("REVERSE_V2")
def reverse_v2(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    flipped = {checked_axis(axis, x.rank) for axis in integers(axes, "the axes")}
    return x[tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(x.rank))]


@operator("GATHER")
def gather(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    shared = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return x.apply(layers.GatherDescriptor(axis, shared), indices)


@operator("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node, indices: Tensor, table: Tensor) -> Tensor:
    return gather(node, table.decoded() if node.output.dtype.is_float else table, indices)
