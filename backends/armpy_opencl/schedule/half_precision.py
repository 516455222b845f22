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
from armpy_opencl.schedule import descriptors, ranges

#: Layers whose float inputs and outputs are all of one type, which may be float16.
_UNIFORM = (
    descriptors.PadImageDescriptor,
    layers.ConcatDescriptor,
    layers.GatherDescriptor,
    layers.ReshapeDescriptor,
    layers.StridedCopyDescriptor,
)
#: Layers whose kernels take the first input and the output each as float16 or float32.
_CONVERTING = (
    layers.LayerNormalizationDescriptor,
    layers.Pooling2dDescriptor,
    layers.ReduceDescriptor,
    layers.ResampleDescriptor,
    layers.SoftmaxDescriptor,
)


@attrs.frozen
class HalfStorageDescriptor(Descriptor):
    """Runs `layer`'s own kernel on float16, where the bare layer would expand to conversions."""

    input_counts = (1, None)

    layer: Descriptor
    result_type: DataType

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        [result] = self.layer.infer([TensorInfo(inputs[0].shape), *inputs[1:]])
        return [TensorInfo(result.shape, self.result_type)]


def store_as_half(network: Network, magnitudes: dict[bytes, float]) -> None:
    """`magnitudes` remembers each constant's largest finite value from plan to plan."""

    def magnitude(tensor: Tensor) -> float:
        assert tensor.constant
        if (key := tensor.constant.key) not in magnitudes:
            values = np.abs(tensor.constant.value)
            magnitudes[key] = float(values.max(initial=0, where=np.isfinite(values)))
        return magnitudes[key]

    kept = {*network.inputs.values(), *network.outputs.values()}
    kept |= ranges.large_tensors(network, magnitude) | ranges.decisive_tensors(network)
    for layer in network.layers:
        kept.update(_needs_float32(layer))
        for each in _floats(layer.inputs):
            size = magnitude(each) if each.constant else 0
            if size and not float(ranges.HALF.smallest_normal) <= size <= float(ranges.HALF.max):
                kept.add(each)
    _retype(network, _with_tied(network, kept))


def _floats(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [each for each in tensors if each.dtype is DataType.FLOAT32]


def _converts(layer: Layer) -> bool:
    x, y = (layer.inputs or layer.outputs)[0], layer.outputs[0]
    return isinstance(layer.descriptor, _CONVERTING) and x.dtype is DataType.FLOAT32 and y.size > 0


def _needs_float32(layer: Layer) -> list[Tensor]:
    descriptor = layer.descriptor
    if isinstance(descriptor, descriptors.WinogradInputDescriptor):
        return layer.outputs
    if isinstance(descriptor, descriptors.WinogradOutputDescriptor):
        products, _, _, peaks = layer.inputs[:4]
        return [products, peaks]
    if isinstance(descriptor, descriptors.PixelPeaksDescriptor):
        return layer.inputs[1:] + layer.outputs
    if _converts(layer):
        # The sum of many values may overflow.
        sums = isinstance(descriptor, layers.ReduceDescriptor) or (
            isinstance(descriptor, layers.Pooling2dDescriptor) and descriptor.algorithm == "sum"
        )
        return layer.inputs[1:] + (layer.outputs if sums else [])
    if isinstance(descriptor, _UNIFORM) or ranges.formula(layer):
        return []
    return [*layer.inputs, *layer.outputs]


def _with_tied(network: Network, kept: set[Tensor]) -> set[Tensor]:
    """Add the tensors that must have the same type as a kept one."""
    tied: dict[Tensor, list[Tensor]] = defaultdict(list)
    for layer in network.layers:
        if isinstance(layer.descriptor, _UNIFORM):
            for each in (group := _floats([*layer.inputs, *layer.outputs])):
                tied[each] += group
    pending = list(kept)
    while pending:
        found = set(tied[pending.pop()]) - kept
        kept |= found
        pending += found
    return kept


def _retype(network: Network, kept: set[Tensor]) -> None:
    def halves(tensor: Tensor) -> bool:
        return tensor.dtype is DataType.FLOAT32 and tensor not in kept

    twins: dict[Tensor, Tensor] = {}
    old_layers, network.layers = network.layers, []
    for layer in old_layers:
        descriptor = layer.descriptor
        tiled = isinstance(descriptor, descriptors.TiledDescriptor)
        # Expressions read the inputs from here on. Their constants, such as biases, stay exact.
        first = 0 if ranges.formula(layer) else len(layer.inputs)
        first = getattr(descriptor, "factor_count", first)
        with network.named(layer.name, layer.placement):
            inputs = [
                each.cast(DataType.FLOAT16)
                if each.constant and at < first and halves(each)
                else twins.get(each, each)
                for at, each in enumerate(layer.inputs)
            ]
            if expression := ranges.formula(layer):
                widened = [
                    a.dtype is not b.dtype for a, b in zip(inputs, layer.inputs, strict=True)
                ]
                expression = _with_casts(
                    expression, [False] * tiled + widened[first:], halves(layer.outputs[0])
                )
                descriptor = _with_formula(descriptor, expression)
            elif _converts(layer):
                result_type = DataType.FLOAT16 if halves(layer.outputs[0]) else DataType.FLOAT32
                if DataType.FLOAT16 in (inputs[0].dtype, result_type):
                    descriptor = HalfStorageDescriptor(descriptor, result_type)
            results = network.add_layer(descriptor, *inputs)
            for old, new in zip(layer.outputs, results, strict=True):
                twins[old] = new.labelled(old.info.quantization)
    network.outputs = {name: twins.get(each, each) for name, each in network.outputs.items()}


def _with_casts(expression: Expression, widened: Sequence[bool], narrowed: bool) -> Expression:
    def formula(*inputs: Symbol) -> Symbol:
        pairs = zip(inputs, widened, strict=True)
        result = inline(expression, [x.cast(DataType.FLOAT32) if up else x for x, up in pairs])
        return result.cast(DataType.FLOAT16) if narrowed else result

    return trace(formula, len(widened))


def _with_formula(descriptor: Descriptor, expression: Expression) -> Descriptor:
    if isinstance(descriptor, descriptors.TiledDescriptor):
        return attrs.evolve(descriptor, epilogue=expression)
    assert isinstance(descriptor, layers.ElementwiseDescriptor)
    return layers.ElementwiseDescriptor(expression, descriptor.shape)
