"""Sequences inside a graph. Their lengths and positions are known when planning."""

from __future__ import annotations

from armpy import layers
from armpy.formats.common.arguments import axis_of, integers, require, scalar
from armpy.formats.common.shapes import (
    sizes_as_tensor,
    without_axes,
)
from armpy.formats.onnx.operators.control_flow import iterate
from armpy.formats.onnx.registration import NodeContext, Subgraph, TensorList, operator
from armpy.network import Tensor
from armpy.tensor import DataType


def _position(sequence: TensorList, position: Tensor | None, spare: int = 0) -> int:
    """Check a position, and return it counted from the start.

    The default is the last one. With `spare=1`, for inserting, the last is just past the end.
    """
    count = len(sequence.tensors)
    at = count - 1 + spare if position is None else scalar(position)
    require(-count <= at < count + spare, f"a sequence of {count} has no position {at}")
    return at + count if at < 0 else at


@operator("SequenceEmpty")
def sequence_empty(*, dtype: DataType = DataType.FLOAT32) -> TensorList:
    return TensorList(())


@operator("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> TensorList:
    return TensorList(tensors)


@operator("SequenceLength")
def sequence_length(node: NodeContext, sequence: TensorList) -> Tensor:
    return sizes_as_tensor(node.network, len(sequence.tensors))


@operator("SequenceAt")
def sequence_at(sequence: TensorList, position: Tensor) -> Tensor:
    return sequence.tensors[_position(sequence, position)]


@operator("SequenceInsert")
def sequence_insert(sequence: TensorList, x: Tensor, position: Tensor | None = None) -> TensorList:
    at = _position(sequence, position, spare=1)
    return TensorList((*sequence.tensors[:at], x, *sequence.tensors[at:]))


@operator("SequenceErase")
def sequence_erase(sequence: TensorList, position: Tensor | None = None) -> TensorList:
    at = _position(sequence, position)
    return TensorList(sequence.tensors[:at] + sequence.tensors[at + 1 :])


@operator("SequenceMap")
def sequence_map(
    node: NodeContext, first: TensorList, *others: TensorList | Tensor, body: Subgraph
) -> list[TensorList]:
    count = len(first.tensors)
    columns = [x.tensors if isinstance(x, TensorList) else (x,) * count for x in (first, *others)]
    require(all(len(each) == count for each in columns), "its sequences differ in length")
    rows = [
        iterate(node.network, body, items, node.output_count)
        for items in zip(*columns, strict=True)
    ]
    return [TensorList(tuple(row[i] for row in rows)) for i in range(node.output_count)]


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorList:
    axis = axis_of(axis, x.rank)
    total, sizes = x.shape[axis], integers(split, default=[1])
    if split is None or split.rank == 0:
        require(sizes[0] > 0, f"it cannot split into pieces of {sizes[0]}")
        sizes = [min(sizes[0], total - start) for start in range(0, total, sizes[0])]
    require(sum(sizes) == total, f"sizes {sizes} do not split axis {axis} of {x.info}")
    pieces = x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x) if sizes else []
    if split is None and not keepdims:
        pieces = [without_axes(each, [axis]) for each in pieces]
    return TensorList(tuple(pieces))


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: TensorList, *, axis: int, new_axis: int = 0) -> Tensor:
    require(sequence.tensors, "the sequence is empty")
    first, *others = sequence.tensors
    kind = layers.StackDescriptor if new_axis else layers.ConcatDescriptor
    return first.apply(kind(axis), *others)
