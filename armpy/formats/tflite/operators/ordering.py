"""Operators that depend on the order of values."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.formats.tflite.operators.node import Node, checked_axis, integers
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor


@operator("TOPK_V2")
def top_k(node: Node, x: Tensor, k: Tensor) -> list[Tensor]:
    [count] = integers(k, "k", 1)
    values, indices = node.network.add_layer(layers.TopKDescriptor(count), x)
    return [values, indices.cast(node.record.outputs[-1].info.dtype)]


@operator("CUMSUM")
def cumsum(
    node: Node, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return node.apply(layers.CumSumDescriptor(checked_axis(axis, x.rank), exclusive, reverse), x)


@operator("BUCKETIZE")
def bucketize(node: Node, x: Tensor, *, boundaries: tuple[float, ...] = ()) -> Tensor:
    return (x[..., None] >= np.array(boundaries, np.float32)).cast("int32").sum(-1).cast("int32")
