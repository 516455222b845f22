"""Lets an epilogue read a residual whose channels would be padded with zeros, where it lies."""

from __future__ import annotations

from armpy import Tensor, layers
from armpy.expressions import evaluate
from armpy.network import Layer, Uses
from armpy.sizes import holds_sizes, same
from armpy_opencl.codegen.epilogue import Access
from armpy_opencl.schedule.descriptors import EpilogueDescriptor


def skip_channel_padding(layer: Layer, uses: Uses) -> None:
    descriptor = layer.descriptor
    if not isinstance(descriptor, EpilogueDescriptor):
        return
    for position in range(descriptor.factor_count, len(layer.inputs)):
        padded = layer.inputs[position]
        joined = padded.made_by(layers.ConcatDescriptor)
        if not joined or not same(padded.shape, descriptor.sums.shape):
            continue
        first, *rest = joined.inputs
        is_narrow = Access.of(first.shape, padded.shape) is Access.NARROW
        if is_narrow and all(map(_is_zero, rest)):
            uses.replace_input(layer, position, first)


def _is_zero(x: Tensor) -> bool:
    """Whether every bit is 0. With free sizes, a layer fills the tensor in each run."""
    if x.constant:
        value = x.value
    elif (fill := x.producer) and isinstance(fill.descriptor, layers.ElementwiseDescriptor):
        expression = fill.descriptor.expression
        if fill.inputs or expression.uses_index or holds_sizes(expression):
            return False
        value = evaluate(fill.descriptor.typed_for([]), [])
    else:
        return False
    return not value.tobytes().strip(b"\0")
