"""Reductions, and the normalisations that are made of them."""

from __future__ import annotations

import math

from armpy import layers
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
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
    return node.apply(layers.SoftmaxDescriptor(beta, coarse=is_narrow(x.info)), x)


@operator("LOG_SOFTMAX")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    return node.apply(layers.LogSoftmaxDescriptor(coarse=is_narrow(x.info)), x)


@operator("L2_NORMALIZATION")
def l2_normalization(node: Node, x: Tensor) -> Tensor:
    layer = layers.L2NormalizationDescriptor(_SMALLEST_NORM**2, coarse=is_narrow(x.info))
    return node.apply(layer, x)
