"""Stores a scheduled network's float32 weights and activations as float16.

Kernels compute in float32 whatever they load, so only the tensors' types change, and the casts
become part of expressions and epilogues. No layer is added.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from armpy import DataType, Descriptor, Network, Tensor, TensorInfo, layers
from armpy.expressions import Expression, Symbol, inline, trace
from armpy.network import Layer
from armpy_opencl.schedule import descriptors
from armpy_opencl.schedule import half_precision_hazards as hazards
from armpy_opencl.schedule.common.recurrence import PackedRecurrenceDescriptor
from armpy_opencl.schedule.common.tied_embeddings import GatherColumnsDescriptor

#: Layers whose float inputs and outputs are all of one type, which may be float16.
_SAME_TYPE_LAYERS = (
    descriptors.PadImageDescriptor,
    layers.ConcatDescriptor,
    layers.GatherDescriptor,
    layers.ReshapeDescriptor,
    layers.StridedCopyDescriptor,
)
#: Layers whose kernels take the first input and the output each as float16 or float32.
_CONVERTING_LAYERS = (
    layers.LayerNormalizationDescriptor,
    layers.Pooling2dDescriptor,
    layers.ReduceDescriptor,
    layers.ResampleDescriptor,
    layers.SoftmaxDescriptor,
)


@attrs.frozen
class HalfStorageDescriptor(Descriptor):
    """Runs `layer`'s float32 kernel with a float16 input or output.

    Without this wrapper, the layer would expand to a conversion before and after the kernel.
    """

    input_counts = (1, None)

    layer: Descriptor
    result_type: DataType

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        [result] = self.layer.infer([TensorInfo(inputs[0].shape), *inputs[1:]])
        return [TensorInfo(result.shape, self.result_type)]


def store_as_half(network: Network, magnitudes: dict[bytes, float]) -> None:
    """Change to float16 every float32 tensor that can safely be stored so.

    `magnitudes` remembers each constant's largest finite value from plan to plan.
    """

    def magnitude(tensor: Tensor) -> float:
        assert tensor.constant
        if (key := tensor.constant.key) not in magnitudes:
            values = np.abs(tensor.constant.value)
            magnitudes[key] = float(values.max(initial=0, where=np.isfinite(values)))
        return magnitudes[key]

    kept = {*network.inputs.values(), *network.outputs.values()}
    kept |= hazards.large_tensors(network, magnitude) | hazards.rounding_sensitive_tensors(network)
    for layer in network.layers:
        kept.update(_needs_float32(layer))
        for each in _floats(layer.inputs):
            size = magnitude(each) if each.constant else 0
            if size and not float(hazards.HALF.smallest_normal) <= size <= float(hazards.HALF.max):
                kept.add(each)
    _retype(network, _with_same_typed(network, kept))


def _floats(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [each for each in tensors if each.dtype is DataType.FLOAT32]


def _converts(layer: Layer) -> bool:
    """Whether the layer's kernel can itself convert its first input and its output."""
    x, y = (layer.inputs or layer.outputs)[0], layer.outputs[0]
    return (
        isinstance(layer.descriptor, _CONVERTING_LAYERS)
        and x.dtype is DataType.FLOAT32
        and all(y.shape)
    )


def _needs_float32(layer: Layer) -> list[Tensor]:
    """The tensors that the layer's kernel must read or write as float32."""
    descriptor = layer.descriptor
    if isinstance(descriptor, descriptors.FusedWinogradDescriptor):
        return [layer.inputs[2]]
    if isinstance(descriptor, descriptors.WinogradInputDescriptor):
        return layer.outputs
    if isinstance(descriptor, descriptors.WinogradOutputDescriptor):
        products, _, _, peaks = layer.inputs[:4]
        return [products, peaks]
    if isinstance(descriptor, descriptors.PixelPeaksDescriptor):
        return layer.inputs[1:] + layer.outputs
    if isinstance(descriptor, descriptors.PackedBlockMatMulDescriptor):
        return layer.inputs[: descriptor.factor_count]
    if isinstance(descriptor, GatherColumnsDescriptor):
        return layer.outputs
    if isinstance(descriptor, PackedRecurrenceDescriptor):
        others = [x for at, x in enumerate(layer.inputs) if at not in descriptor.matrix_positions]
        return others + layer.outputs
    if _converts(layer):
        # The sum of many values may overflow.
        sums = isinstance(descriptor, layers.ReduceDescriptor) or (
            isinstance(descriptor, layers.Pooling2dDescriptor) and descriptor.algorithm == "sum"
        )
        return layer.inputs[1:] + (layer.outputs if sums else [])
    if isinstance(descriptor, _SAME_TYPE_LAYERS) or hazards.expression_of(layer):
        return []
    return [*layer.inputs, *layer.outputs]


def _with_same_typed(network: Network, kept: set[Tensor]) -> set[Tensor]:
    """Add the tensors that must have the same type as a kept one."""
    tied: dict[Tensor, list[Tensor]] = defaultdict(list)
    for layer in network.layers:
        if isinstance(layer.descriptor, _SAME_TYPE_LAYERS):
            for each in (group := _floats([*layer.inputs, *layer.outputs])):
                tied[each] += group
    pending = list(kept)
    while pending:
        found = set(tied[pending.pop()]) - kept
        kept |= found
        pending += found
    return kept


def _retype(network: Network, kept: set[Tensor]) -> None:
    """Rebuild the network with float16 in place of each float32 tensor that is not `kept`."""

    def becomes_half(tensor: Tensor) -> bool:
        return tensor.dtype is DataType.FLOAT32 and tensor not in kept

    retyped: dict[Tensor, Tensor] = {}
    old_layers, network.layers = network.layers, []
    for layer in old_layers:
        descriptor = layer.descriptor
        reads_sums = isinstance(descriptor, descriptors.EpilogueDescriptor)
        # An expression reads the inputs from `first` on. Their constants, such as a bias, stay
        # float32.
        first = 0 if hazards.expression_of(layer) else len(layer.inputs)
        first = getattr(descriptor, "factor_count", first)
        with network.named(layer.name, layer.placement):
            inputs = [
                each.cast(DataType.FLOAT16)
                if each.constant and at < first and becomes_half(each)
                else retyped.get(each, each)
                for at, each in enumerate(layer.inputs)
            ]
            if expression := hazards.expression_of(layer):
                widened = [
                    a.dtype is not b.dtype for a, b in zip(inputs, layer.inputs, strict=True)
                ]
                expression = _with_casts(
                    expression,
                    [False] * reads_sums + widened[first:],
                    becomes_half(layer.outputs[0]),
                )
                descriptor = _with_expression(descriptor, expression)
            elif _converts(layer):
                result_type = (
                    DataType.FLOAT16 if becomes_half(layer.outputs[0]) else DataType.FLOAT32
                )
                if DataType.FLOAT16 in (inputs[0].dtype, result_type):
                    descriptor = HalfStorageDescriptor(descriptor, result_type)
            results = network.add_layer(descriptor, *inputs)
            for old, new in zip(layer.outputs, results, strict=True):
                retyped[old] = new.labelled(old.info.quantization)
    network.outputs = {name: retyped.get(each, each) for name, each in network.outputs.items()}


def _with_casts(expression: Expression, widened: Sequence[bool], narrowed: bool) -> Expression:
    """Cast the `widened` inputs to float32 and, if it is `narrowed`, the result to float16."""

    def formula(*inputs: Symbol) -> Symbol:
        pairs = zip(inputs, widened, strict=True)
        result = inline(expression, [x.cast(DataType.FLOAT32) if up else x for x, up in pairs])
        return result.cast(DataType.FLOAT16) if narrowed else result

    return trace(formula, len(widened))


def _with_expression(descriptor: Descriptor, expression: Expression) -> Descriptor:
    if isinstance(descriptor, descriptors.EpilogueDescriptor):
        return attrs.evolve(descriptor, epilogue=expression)
    assert isinstance(descriptor, layers.ElementwiseDescriptor)
    return layers.ElementwiseDescriptor(expression, descriptor.shape)
