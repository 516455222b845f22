"""Operators that read or write at positions that another tensor gives."""

from __future__ import annotations

from typing import Literal

import numpy as np
from tflite import CombinerType

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.common.arguments import integers, require, require_rank, valid_shape
from armpy.formats.common.dequantized_weights import block_weights_of
from armpy.formats.common.shapes import (
    broadcast,
    coordinates,
    shape_argument,
)
from armpy.formats.tflite.dynamic_range import real_weights
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.operators.arithmetic import select_v2
from armpy.formats.tflite.operators.shapes import broadcast_to
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.sizes import example, same
from armpy.tensor import TensorInfo

_SEGMENT_FUNCTIONS = {
    "UNSORTED_SEGMENT_MAX": "max",
    "UNSORTED_SEGMENT_MIN": "min",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_SUM": "add",
}


@operator("GATHER")
def gather(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    if not (axis or batch_dims) and (weights := block_weights_of(x)):
        return weights.rows(indices, x.dtype)
    shared = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    table = x.stored() if x.info.is_per_axis else x
    return table.apply(layers.GatherDescriptor(axis, shared), indices)


@operator("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node, indices: Tensor, table: Tensor) -> Tensor:
    if not node.output.dtype.is_float:
        return gather(node, table, indices)
    return gather(node, real_weights(table), indices).cast(node.output.dtype)


@operator("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    node: Node,
    ids: Tensor,
    places: Tensor,
    shape: Tensor,
    weights: Tensor,
    table: Tensor,
    *,
    combiner: Literal[0, 1, 2] = CombinerType.SUM,
) -> Tensor:
    """Combines the weighted rows of the ids whose places differ only in their last coordinate."""
    require_rank(ids, 1)
    bags = valid_shape(integers(shape, "the shape")[:-1])
    require(
        table.rank >= 2 and weights.shape == ids.shape and places.shape == (ids.size, shape.size),
        f"{ids.info}, {places.info}, {weights.info} and {table.info} do not fit together",
    )

    def summed(terms: Tensor) -> Tensor:
        zeros = node.network.fill(TensorInfo((*bags, *terms.shape[1:]), terms.dtype), 0)
        return zeros.apply(layers.ScatterNdDescriptor("add"), places[:, :-1], terms)

    weights = weights.along(0, table.rank)
    totals = summed(table.take(ids) * weights)
    if combiner == CombinerType.SUM:
        return totals
    is_mean = combiner == CombinerType.MEAN
    divisors = summed(weights) if is_mean else summed(weights * weights).map(np.sqrt)
    counts = summed(node.network.fill(TensorInfo(weights.shape, "int32"), 1))
    return totals.map(lambda total, by, count: np.where(count > 0, total / by, 0), divisors, counts)


def _clamped(positions: Tensor, last: int) -> Tensor:
    return positions.map(lambda at: np.clip(at, 0, last).cast("int32"))


@operator("GATHER_ND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return x.apply(layers.GatherNdDescriptor(), indices)


@operator("SCATTER_ND")
def scatter_nd(node: Node, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    zeros = node.network.fill(
        TensorInfo(shape_argument(shape, node.output.shape), updates.dtype), 0
    )
    function = "max" if updates.dtype == "bool" else "add"
    return zeros.apply(layers.ScatterNdDescriptor(function), indices, updates.stored())


@operator("SPARSE_TO_DENSE")
def sparse_to_dense(
    node: Node, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Tensor:
    indices = indices if indices.rank == 2 else indices.reshape(indices.size, 1)
    updates = broadcast(values.stored(), indices.shape[:1])
    dense = broadcast_to(node, default.stored().reshape(), shape)
    return dense.apply(layers.ScatterNdDescriptor(), indices, updates)


@operator("SEGMENT_SUM")
def segment_sum(node: Node, x: Tensor, segments: Tensor) -> Tensor:
    [last] = integers(segments.max(), "the segments") if segments.size else [-1]
    [count] = valid_shape([last + 1], "the number of segments")
    return _segments(x, segments, count, "add")


@operator(*_SEGMENT_FUNCTIONS)
def unsorted_segments(node: Node, x: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    [rows] = integers(count, "the number of segments", 1)
    valid_shape((rows, *x.shape[segments.rank :]))
    return _segments(x, segments, rows, _SEGMENT_FUNCTIONS[node.record.kind])


def _segments(x: Tensor, segments: Tensor, count: int, function: str) -> Tensor:
    """The rows of negative segments go to a spare row, which is dropped."""
    lowest, highest = x.dtype.limits
    if x.dtype.is_float:
        highest = float(np.finfo(x.dtype.numpy).max)
        lowest = -highest
    start = {"add": 0, "mul": 1, "max": lowest, "min": highest}[function]
    totals = x.network.fill(TensorInfo((count + 1, *x.shape[segments.rank :]), x.dtype), start)
    rows = segments.map(lambda row: np.where(row < 0, count, row)).reshape(*segments.shape, 1)
    return totals.apply(layers.ScatterNdDescriptor(function), rows, x.stored())[:count]


@operator("ONE_HOT")
def one_hot(
    node: Node, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = 0
) -> Tensor:
    [size] = integers(depth, "the depth", 1)
    require(size >= 0, f"the depth is negative: {example(size)}")
    valid_shape((*indices.shape, size))
    return indices.apply(layers.OneHotDescriptor(size, axis), on.stored(), off.stored())


@operator("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(node: Node, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    """The starts are clamped so that the update fits."""
    require_rank(update, x.rank)
    if starts.shape != (x.rank,) or any(a > b for a, b in zip(update.shape, x.shape, strict=True)):
        raise ModelError(f"{update.info} cannot be placed in {x.info} at {starts.info}")
    if not update.size:
        return x
    inside = node.network.add_constant(np.True_)
    for axis, (size, limit) in enumerate(zip(update.shape, x.shape, strict=True)):
        if not same(size, limit):
            offsets = coordinates(x, axis) - _clamped(starts[axis], limit - size)
            sources = _clamped(offsets, size - 1)
            update = update.apply(layers.GatherDescriptor(axis), sources.reshape(limit))
            inside = inside & (offsets == sources)
    return select_v2(node, inside, update, x)
