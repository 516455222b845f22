"""Removes reshapes that follow one another or change nothing, and joins that add nothing."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.layers import ConcatDescriptor, ReshapeDescriptor
from armpy.network import Layer, Tensor, Uses
from armpy.optimizer.comparing import are_alike


def merge_reshapes(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    if isinstance(layer.descriptor, ConcatDescriptor):
        # Exporters join a cache with nothing, or a head with its empty rest.
        return [x for x in layer.inputs if are_alike(x, layer.outputs[0])][:1] or None
    if not isinstance(layer.descriptor, ReshapeDescriptor):
        return None
    [source], [output] = layer.inputs, layer.outputs
    while (view := source.made_by(ReshapeDescriptor)) and not view.inputs[0].info.is_per_axis:
        source = view.inputs[0]
    if are_alike(source, output):
        return [source]
    if source is layer.inputs[0]:
        return None
    return [source.apply(ReshapeDescriptor(output.shape), output=output.info)]
