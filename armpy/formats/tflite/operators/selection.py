"""Operators that pick elements by their values, so that data decides the size of the result."""

from __future__ import annotations

from armpy.formats.common.selection import coordinates_of, nonzero_positions
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor


@operator("WHERE")
def where(node: Node, condition: Tensor) -> Tensor:
    """LiteRT looks at the stored integers of a quantised condition."""
    return coordinates_of(nonzero_positions(condition.stored()), condition.shape, along=1)
