"""Reductions over axes, running sums, and searches for the largest values."""

from __future__ import annotations

import math

from armpy import layers
from armpy.formats.common.arguments import axis_of, axis_set, fixed_integers, integers
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor

_OPERATIONS = {
    "MEAN": "mean",
    "REDUCE_ALL": "min",
    "REDUCE_ANY": "max",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "SUM": "sum",
}


@operator(*_OPERATIONS)
def reduce(node: Node, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    listed = fixed_integers(axes, "the axes") if x.rank else []
    distinct = tuple(axis_set(listed, x.rank))
    operation = _OPERATIONS[node.record.kind]
    if operation == "mean" and x.dtype.is_integer and not x.info.quantization:
        count = math.prod(x.shape[axis] for axis in distinct)
        return (x.cast("int64").sum(distinct, keep_dims) / count).cast(x.dtype)
    coarse = operation == "prod" and is_narrow(x.info)
    return node.apply(layers.ReduceDescriptor(operation, distinct, keep_dims, coarse=coarse), x)


@operator("ARG_MAX", "ARG_MIN")
def arg_extreme(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    """Of equal elements the first wins."""
    function, along = node.record.kind.removeprefix("ARG_"), axis_of(axis, x.rank)
    return x.apply(layers.ArgMinMaxDescriptor(function, along, output_type=node.output.dtype))


@operator("TOPK_V2")
def top_k(node: Node, x: Tensor, k: Tensor) -> list[Tensor]:
    [count] = integers(k, "k", 1)
    values, indices = node.network.add_layer(layers.TopKDescriptor(count), x)
    return [values, indices.cast(node.record.outputs[-1].info.dtype)]


@operator("CUMSUM")
def cumsum(
    node: Node, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return node.apply(layers.CumSumDescriptor(axis_of(axis, x.rank), exclusive, reverse), x)
