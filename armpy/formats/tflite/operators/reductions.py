"""Reductions, and the normalisations that are made of them."""

from __future__ import annotations

import math

from armpy import layers
from armpy.formats.tflite.operators import int8_rows, int16_curves
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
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
_SMALLEST_NORM = 1e-6


@operator(*_OPERATIONS)
def reduce(node: Node, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    listed = integers(axes, "the axes") if x.rank else []
    distinct = tuple(sorted({checked_axis(axis, x.rank) for axis in listed}))
    operation = _OPERATIONS[node.record.kind]
    if operation == "mean" and x.dtype.is_integer and not x.info.quantization:
        count = math.prod(x.shape[axis] for axis in distinct)
        return (x.cast("int64").sum(distinct, keep_dims) / count).cast(x.dtype)
    return node.apply(layers.ReduceDescriptor(operation, distinct, keep_dims), x)


@operator("ARG_MAX", "ARG_MIN")
def arg_extreme(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    """Of equal elements the first wins."""
    function, along = node.record.kind.removeprefix("ARG_"), checked_axis(axis, x.rank)
    return x.apply(layers.ArgMinMaxDescriptor(function, along, output_type=node.output.dtype))


@operator("SOFTMAX")
def softmax(node: Node, x: Tensor, *, beta: float) -> Tensor:
    in_range = x.rank and 0 < x.shape[-1] <= 2**16 and beta > 0
    if in_range and int16_curves.is_symmetric_int16(x.info, node.output):
        return int16_curves.softmax(x, beta)
    if beta > 0 and int8_rows.fits(x, node.output, span=1, zero_at=0):
        return int8_rows.softmax(x, beta, node.output)
    return node.apply(layers.SoftmaxDescriptor(beta), x)


@operator("LOG_SOFTMAX")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    if int8_rows.fits(x, node.output, span=16, zero_at=1) and node.output.dtype is x.dtype:
        return int8_rows.log_softmax(x, node.output)
    return node.apply(layers.LogSoftmaxDescriptor(), x)


@operator("L2_NORMALIZATION")
def l2_normalization(node: Node, x: Tensor) -> Tensor:
    if int8_rows.fits(x, node.output, span=2, zero_at=0.5) and node.output.dtype is x.dtype:
        return int8_rows.l2_normalized(x, node.output)
    return node.apply(layers.L2NormalizationDescriptor(_SMALLEST_NORM**2), x)
