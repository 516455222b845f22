"""Folds a Pad of zeros into the convolution that reads it."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers import DataLayout, PadDescriptor, PaddingMode, TransposeDescriptor
from armpy.layers.products.convolution import SlidingProductDescriptor
from armpy.network import Layer, Tensor, Uses
from armpy.sizes import Size, same


def fold_padding(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    convolution = layer.descriptor
    if (
        not isinstance(convolution, SlidingProductDescriptor)
        or convolution.data_layout != DataLayout.NHWC
    ):
        return None
    image, *others = layer.inputs
    padded, order = image, tuple(range(image.rank))
    # A channels-first model pads its input first, and then transposes it for the convolution.
    if (step := uses.sole_producer(image)) and isinstance(step.descriptor, TransposeDescriptor):
        padded, order = step.inputs[0], step.descriptor.permutation
    if not padded.producer or not isinstance(pad := padded.producer.descriptor, PadDescriptor):
        return None
    [source] = padded.producer.inputs
    batch, rows, columns, channels = (pad.pad_list[axis] for axis in order)
    if (
        pad.mode != PaddingMode.CONSTANT
        or not same((*batch, *channels), (0, 0, 0, 0))
        or not source.size
        or source.info.quantization != image.info.quantization
        or type(pad.value) is Size
        or pad.value != _implicit_value(convolution, source)
    ):
        return None
    (top, bottom), (left, right) = convolution.padding
    padding = ((top + rows[0], bottom + rows[1]), (left + columns[0], right + columns[1]))
    wider = attrs.evolve(convolution, padding=padding)
    return [source.transpose(*order).apply(wider, *others, output=layer.outputs[0].info)]


def _implicit_value(convolution: SlidingProductDescriptor, image: Tensor) -> int | None:
    """The value, as Pad takes it, that the convolution's own padding stands for."""
    if convolution.zero_points is None:
        return 0
    return None if image.info.quantization else convolution.zero_points[0]
