"""Moves a dequantisation past layers that only pick values, to cancel with a quantisation."""

from __future__ import annotations

from collections.abc import Sequence

from armpy import layers
from armpy.layers import DequantizeDescriptor, Descriptor
from armpy.network import Layer, Tensor, Uses
from armpy.tensor import DataType

_MOVEMENT = (
    layers.ConcatDescriptor,
    layers.ReshapeDescriptor,
    layers.SliceDescriptor,
    layers.SplitDescriptor,
    layers.StridedSliceDescriptor,
    layers.TransposeDescriptor,
)
_DEQUANTIZE = DequantizeDescriptor(DataType.FLOAT32)


def sink_dequantization(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    descriptor = layer.descriptor
    makers = [x.made_by(DequantizeDescriptor) for x in layer.inputs]
    stored = [each.inputs[0] for each in makers if each and each.descriptor == _DEQUANTIZE]
    kinds = {(x.dtype, x.info.quantization) for x in stored}
    if len(stored) < len(makers) or len(kinds) != 1 or stored[0].info.is_per_axis:
        return None
    [(dtype, quantization)] = kinds
    if dtype.itemsize > 2:  # float32 does not keep wider integers apart
        return None
    if isinstance(descriptor, layers.QuantizeDescriptor):
        cancels = (descriptor.dtype, descriptor.quantization) == (dtype, quantization)
        return stored if cancels else None
    if not picks_values(descriptor):
        return None
    results = layer.network.add_layer(descriptor, *(x.stored() for x in stored))
    return [result.labelled(quantization).apply(_DEQUANTIZE) for result in results]


def picks_values(layer: Descriptor) -> bool:
    """Whether every output element is a copy of some input element."""
    if isinstance(layer, layers.Pooling2dDescriptor):
        sides = zip(layer.padding, layer.window, strict=True)
        is_narrower = all(pad < size for pads, size in sides for pad in pads)
        meets_image = layer.dilation == (1, 1) and is_narrower
        return layer.algorithm == "max" and layer.padding_method == "exclude" and meets_image
    return isinstance(layer, _MOVEMENT)
