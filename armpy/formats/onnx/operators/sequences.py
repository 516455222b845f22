"""Sequences.

One whose tensors are all known when planning is a `TensorList`, and leaves no layer of its own. Any
other is a `Container`, which the runtime keeps as a list.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from armpy import layers
from armpy.formats.common.arguments import axis_of, integers, require, scalar, single
from armpy.formats.common.control_flow import add_loop
from armpy.formats.common.shapes import without_axes
from armpy.formats.onnx.registration import NodeContext, TensorList, operator
from armpy.formats.onnx.subgraphs import Subgraph, as_value, captured_by
from armpy.layers.control import sequences
from armpy.layers.control.bodies import Function
from armpy.layers.control.loops import StepResults
from armpy.layers.control.values import Container, Value
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Network, Tensor
from armpy.sizes import holds_sizes
from armpy.tensor import DataType

AnySequence = TensorList | Container

#: A tensor is split into at most this many pieces when planning, and into more by the run.
_MOST_PLANNED_PIECES = 256


def _is_planned(sequence: AnySequence, position: Tensor | None) -> bool:
    return isinstance(sequence, TensorList) and (position is None or bool(position.constant))


def _container(node: NodeContext, sequence: AnySequence) -> Container:
    value = as_value(node.network, sequence)
    assert isinstance(value, Container)
    return value


def _length(sequence: AnySequence) -> int:
    return len(sequence.tensors) if isinstance(sequence, TensorList) else sequence.length


def _place(sequence: TensorList, position: Tensor | None, spare: int = 0) -> int:
    at = None if position is None else scalar(position)
    return sequences.place_in(len(sequence.tensors), at, spare)


@operator("SequenceEmpty")
def sequence_empty(*, dtype: DataType = DataType.FLOAT32) -> TensorList:
    return TensorList((), dtype)


@operator("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> TensorList:
    return TensorList(tensors, tensors[0].dtype)


@operator("SequenceLength")
def sequence_length(node: NodeContext, sequence: AnySequence) -> Tensor:
    return sizes_as_tensor(node.network, _length(sequence))


@operator("SequenceAt")
def sequence_at(node: NodeContext, sequence: AnySequence, position: Tensor) -> Value:
    if isinstance(sequence, TensorList) and _is_planned(sequence, position):
        return sequence.tensors[_place(sequence, position)]
    return sequences.item_at(_container(node, sequence), single(position))


@operator("SequenceInsert")
def sequence_insert(
    node: NodeContext, sequence: AnySequence, x: Tensor, position: Tensor | None = None
) -> AnySequence:
    require(x.dtype is sequence.dtype, f"a sequence of {sequence.dtype} cannot hold {x.info}")
    if isinstance(sequence, TensorList) and _is_planned(sequence, position):
        at = _place(sequence, position, spare=1)
        return TensorList((*sequence.tensors[:at], x, *sequence.tensors[at:]), x.dtype)
    position = None if position is None else single(position)
    return sequences.inserted(_container(node, sequence), x, position)


@operator("SequenceErase")
def sequence_erase(
    node: NodeContext, sequence: AnySequence, position: Tensor | None = None
) -> AnySequence:
    if isinstance(sequence, TensorList) and _is_planned(sequence, position):
        at = _place(sequence, position)
        return TensorList(sequence.tensors[:at] + sequence.tensors[at + 1 :], sequence.dtype)
    return sequences.erased(
        _container(node, sequence), -1 if position is None else single(position)
    )


@operator("SequenceMap")
def sequence_map(
    node: NodeContext, first: AnySequence, *others: AnySequence | Tensor, body: Subgraph
) -> list[Value]:
    network, count, inputs = node.network, _length(first), (first, *others)
    lengths = [_length(each) for each in others if not isinstance(each, Tensor)]
    require(all(each == count for each in lengths), "its sequences differ in length")
    outputs = len(body.graph.outputs)
    require(outputs == node.output_count, f"its body has {outputs} outputs")
    names, captured = captured_by(network, body)
    return add_loop(
        network,
        functools.partial(_map_step, body.function(names), len(inputs)),
        (),
        [*(as_value(network, each) for each in inputs), *captured],
        draws=body.graph.draws,
        trips=count,
        rows=[body.guess(at) for at in range(outputs)],
        lists_rows=True,
    )


def _map_step(
    body: Function,
    count: int,
    network: Network,
    number: Tensor,
    carried: Sequence[Value],
    captured: Sequence[Any],
) -> StepResults:
    items = [x if isinstance(x, Tensor) else sequences.item_at(x, number) for x in captured[:count]]
    return StepResults(None, (), body(network, [*items, *captured[count:]]))


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> AnySequence:
    axis, drops_axis = axis_of(axis, x.rank), split is None and not keepdims
    split = x.network.add_constant(1) if split is None else split
    require(split.rank <= 1, f"the sizes must be a scalar or a vector, not {split.info}")
    if (sizes := _planned_sizes(x.shape[axis], split)) is None:
        return sequences.split(x, axis, None if drops_axis else split)
    require(sum(sizes) == x.shape[axis], f"sizes {sizes} do not split axis {axis} of {x.info}")
    pieces = x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x) if sizes else []
    if drops_axis:
        pieces = [without_axes(each, [axis]) for each in pieces]
    return TensorList(tuple(pieces), x.dtype)


def _planned_sizes(total: int, split: Tensor) -> list[int] | None:
    """The size of each piece, if the pieces are few and their number never changes."""
    if split.rank:
        is_few = not holds_sizes(split.shape) and split.size <= _MOST_PLANNED_PIECES
        return integers(split) if is_few else None
    if holds_sizes(total) or not split.constant:
        return None
    size = scalar(split)
    is_few = total <= size * _MOST_PLANNED_PIECES
    return sequences.piece_sizes(total, size) if is_few else None


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: AnySequence, *, axis: int, new_axis: int = 0) -> Value:
    if isinstance(sequence, Container):
        return sequences.joined(sequence, axis, bool(new_axis))
    require(sequence.tensors, "the sequence is empty")
    first, *others = sequence.tensors
    kind = layers.StackDescriptor if new_axis else layers.ConcatDescriptor
    return first.apply(kind(axis), *others)
