"""Turns channels-first layers into channels-last ones between two transposes."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers import DataLayout, DepthwiseConvolution2dDescriptor, TransposeDescriptor
from armpy.layers.data_layout import between_transposes
from armpy.network import Layer, Tensor, Uses


def to_channels_last(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    descriptor, outputs = layer.descriptor, [output.info for output in layer.outputs]
    if getattr(descriptor, "data_layout", None) != DataLayout.NCHW:
        return None
    if isinstance(descriptor, DepthwiseConvolution2dDescriptor):
        inner = attrs.evolve(descriptor, data_layout=DataLayout.NHWC)
        return [between_transposes(inner, *layer.inputs, output=outputs[0])]
    # If a layer can only run channels-last, its expansion ends in a transpose. Other layers stay.
    results = descriptor.expand(layer.inputs, outputs)
    return results if results and results[0].made_by(TransposeDescriptor) else None
