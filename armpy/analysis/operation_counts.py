"""Counts the arithmetic that a layer asks for, whatever shortcuts its kernels take."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from armpy.backend import WorkloadInfo
from armpy.backend.expansion import expansion_network
from armpy.layers import (
    AttentionDescriptor,
    BatchMatMulDescriptor,
    BlockQuantizedMatMulDescriptor,
    Convolution2dDescriptor,
    DepthwiseConvolution2dDescriptor,
    RecurrenceDescriptor,
)
from armpy.layers.data_layout import channels_last_shape
from armpy.layers.products.convolution_nd import ConvolutionNdDescriptor
from armpy.layers.products.transposed_convolution import TransposeConvolutionNdDescriptor
from armpy.network import Layer
from armpy.sizes import example

_CONVOLUTIONS = (Convolution2dDescriptor, ConvolutionNdDescriptor, DepthwiseConvolution2dDescriptor)


@attrs.frozen
class OperationCount:
    """The work of convolutions and matrix products. By custom, other layers count as none."""

    multiply_adds: int = 0

    @property
    def operations(self) -> int:
        return 2 * self.multiply_adds


def count_operations(layers: Iterable[Layer]) -> OperationCount:
    """The total of these layers, which belong to a backend-neutral network, in its example."""
    return OperationCount(example(sum(map(_multiply_adds, layers))))


def counts_by_name(layers: Iterable[Layer]) -> dict[str, OperationCount]:
    """The count of each of the model's own layers, whose parts share its name."""
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(layer.name, []).append(layer)
    return {name: count_operations(group) for name, group in groups.items()}


def _multiply_adds(layer: Layer) -> int:
    descriptor, output = layer.descriptor, layer.outputs[0]
    if not all(example(tensor.size) for tensor in (*layer.inputs, *layer.outputs)):
        return 0
    if isinstance(descriptor, BatchMatMulDescriptor):
        return output.size * layer.inputs[0].shape[-2 if descriptor.transpose_x else -1]
    if isinstance(descriptor, BlockQuantizedMatMulDescriptor):
        return output.size * layer.inputs[0].shape[-1]
    if isinstance(descriptor, (*_CONVOLUTIONS, TransposeConvolutionNdDescriptor)):
        # Every weight is used once for each pixel: of the input if the convolution is transposed.
        image = output if isinstance(descriptor, _CONVOLUTIONS) else layer.inputs[0]
        channels = channels_last_shape(image.shape, descriptor.data_layout)[-1]
        return image.size // channels * layer.inputs[1].size
    if isinstance(descriptor, AttentionDescriptor):
        n = descriptor.sizes([tensor.info for tensor in layer.inputs])
        return n.batch * n.heads * n.queries * n.key_count * (n.key_size + n.value_size)
    if isinstance(descriptor, RecurrenceDescriptor):
        return descriptor.multiply_adds([tensor.info for tensor in layer.inputs])
    parts = expansion_network(descriptor, WorkloadInfo.of(layer))
    return count_operations(parts.layers).multiply_adds if parts else 0
