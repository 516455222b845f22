"""Reads the expression of any elementwise layer, named or general."""

from __future__ import annotations

import functools

from armpy.expressions import Expression, trace
from armpy.layers import ElementwiseDescriptor
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.network import Layer


def expression_of(layer: Layer) -> Expression | None:
    """What the layer computes from its inputs' real values, or None if it is not elementwise."""
    if isinstance(layer.descriptor, FormulaDescriptor):
        return _traced(layer.descriptor, len(layer.inputs))
    if isinstance(layer.descriptor, ElementwiseDescriptor):
        return layer.descriptor.expression
    return None


@functools.lru_cache(maxsize=256)
def _traced(descriptor: FormulaDescriptor, input_count: int) -> Expression:
    return trace(descriptor.formula, input_count)
