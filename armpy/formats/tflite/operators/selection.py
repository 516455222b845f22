"""Operators that pick elements by their values, so that data decides the size of the result."""

from __future__ import annotations

from tflite import TensorType

from armpy import layers
from armpy.formats.common.arguments import require, require_rank
from armpy.formats.common.selection import coordinates_of, nonzero_positions, unique_groups
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor


@operator("WHERE")
def where(node: Node, condition: Tensor) -> Tensor:
    """LiteRT looks at the stored integers of a quantised condition."""
    return coordinates_of(nonzero_positions(condition.stored()), condition.shape, along=1)


@operator("UNIQUE")
def unique(node: Node, x: Tensor, *, idx_out_type: int = TensorType.INT32) -> list[Tensor]:
    require_rank(x, 1)
    require(idx_out_type in (TensorType.INT32, TensorType.INT64), "indices are int32 or int64")
    firsts, groups, _ = unique_groups(x, layers.UniqueDescriptor(sort=False))
    index_type = "int32" if idx_out_type == TensorType.INT32 else "int64"
    return [x.stored().take(firsts), groups.cast(index_type)]
