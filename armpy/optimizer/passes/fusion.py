"""Merges elementwise layers into one another, and into the convolution or product before them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.backend import IBackend, ILayerSupport, WorkloadInfo
from armpy.expressions import Expression, Symbol, inline, trace
from armpy.layers import (
    BatchMatMulDescriptor,
    BlockQuantizedMatMulDescriptor,
    Convolution2dDescriptor,
    Descriptor,
    ElementwiseDescriptor,
    FusedDescriptor,
    ReshapeDescriptor,
)
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.optimizer.passes.compute_before_copying import ComputeBeforeCopying
from armpy.optimizer.passes.merge_reshapes import merge_reshapes
from armpy.optimizer.passes.tabulate_bytes import tabulate_bytes
from armpy.optimizer.plain_support import layer_support
from armpy.sizes import same
from armpy.tensor import Shape, TensorInfo

#: The layers that can take an elementwise layer into their kernel.
_ANCHORS = (
    Convolution2dDescriptor,
    BatchMatMulDescriptor,
    BlockQuantizedMatMulDescriptor,
    FusedDescriptor,
)
# The limits of one fused layer. A kernel takes only so many arguments, and long chains would make
# planning take quadratic time.
_MAX_STEPS, _MAX_INPUTS = 96, 12


def fuse(network: Network, backend: IBackend) -> None:
    """Fuse wherever the backend runs the result directly."""
    support, sample = layer_support(backend, network), [TensorInfo((1,))]
    no_reshape = support.why_not_direct(ReshapeDescriptor((1,)), WorkloadInfo(sample, sample))
    if no_reshape and not backend.create_memory_manager():
        return  # fusing adds reshapes, which need a workload or an arena
    rewrite(network, merge_reshapes)
    rewrite(network, _drop_labels)
    tabulate_bytes(network, support)
    # Biases go first. Otherwise a bias could merge with a residual sum, and end up in the product
    # on the sum's other side.
    rewrite(network, _Fusion(support, _ANCHORS, constants_only=True))
    # Elementwise layers merge with one another first. A tensor that two of them read then has a
    # single reader, which can be fused into the product that makes it.
    rewrite(network, _Fusion(support, ElementwiseDescriptor))
    for producers in (ElementwiseDescriptor, _ANCHORS, _ANCHORS):
        rewrite(network, ComputeBeforeCopying(support, _ANCHORS))
        rewrite(network, _Fusion(support, producers))
    rewrite(network, merge_reshapes)


def _drop_labels(layer: Layer, uses: Uses) -> None:
    """Let an elementwise layer skip reshapes that only set a quantisation, which it ignores."""
    if not isinstance(layer.descriptor, ElementwiseDescriptor):
        return
    for position, tensor in enumerate(layer.inputs):
        view = tensor.made_by(ReshapeDescriptor)
        if view and same(view.inputs[0].shape, tensor.shape):
            uses.replace_input(layer, position, view.inputs[0])


@attrs.frozen
class _Fusion:
    """A rule that merges an elementwise layer into a layer of the `producers` that it reads."""

    support: ILayerSupport
    producers: type[Descriptor] | tuple[type[Descriptor], ...]
    #: Whether a consumer's other operands must be constant.
    constants_only: bool = False

    def __call__(self, layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        if not isinstance(layer.descriptor, ElementwiseDescriptor):
            return None
        if self.constants_only and len({each for each in layer.inputs if not each.constant}) > 1:
            return None
        # The latest producer goes first: all other operands exist by the time that it runs.
        for tensor in sorted(dict.fromkeys(layer.inputs), key=uses.age):
            readings = sum(each is tensor for each in layer.inputs)
            if uses[tensor] != readings or not same(tensor.size, layer.outputs[0].size):
                continue
            source = tensor
            if view := tensor.made_by(ReshapeDescriptor):
                source = view.inputs[0]
                if uses[source] != 1:
                    continue
            producer = source.made_by(self.producers)
            if producer and (merged := self._merge(producer, tensor, layer)) is not None:
                return [merged]
        return None

    def _merge(self, producer: Layer, link: Tensor, consumer: Layer) -> Tensor | None:
        """One layer for both, in the producer's shape. The consumer reads its result as `link`."""
        shape, [output] = producer.outputs[0].shape, consumer.outputs
        head, first, operands = _as_expression(producer)
        if head is producer.descriptor and (
            _has_bias(producer) or producer.outputs[0].info.quantization
        ):
            return None  # the backend took it whole, and Fused has no place for a bias or a scale
        assert isinstance(consumer.descriptor, ElementwiseDescriptor)
        second = consumer.descriptor.expression

        slots: list[int | None] = []
        for tensor in consumer.inputs:
            if tensor is link:
                slots.append(None)
                continue
            fitted = _operand_shape(tensor.shape, output.shape, shape)
            if fitted is None:
                return None
            operand = tensor if same(fitted, tensor.shape) else tensor.stored().reshape(*fitted)
            if not any(operand is known for known in operands):
                operands.append(operand)
            slots.append(next(i for i, known in enumerate(operands) if known is operand))
        if len(first.steps) + len(second.steps) > _MAX_STEPS or len(operands) > _MAX_INPUTS:
            return None

        def both(*symbols: Symbol) -> Symbol:
            result = inline(first, symbols)
            return inline(second, [result if slot is None else symbols[slot] for slot in slots])

        expression = trace(both, len(operands))
        descriptor: Descriptor = ElementwiseDescriptor(expression, shape)
        if head is not None:
            descriptor = FusedDescriptor(head, expression)
            operands[:1] = _factors(producer)
        infos = [operand.info for operand in operands]
        if self.support.why_not_direct(descriptor, WorkloadInfo(infos, descriptor.infer(infos))):
            return None
        with consumer.network.named(producer.name, producer.placement):
            [result] = consumer.network.add_layer(descriptor, *operands)
            return result.reshape(*output.shape)


def _as_expression(layer: Layer) -> tuple[Descriptor | None, Expression, list[Tensor]]:
    """Split a layer into its product (if it has one), an expression, and that one's operands.

    Among the operands, the layer's own output stands in for the product's result.
    """
    descriptor = layer.descriptor
    if isinstance(descriptor, ElementwiseDescriptor):
        return None, descriptor.expression, list(layer.inputs)
    if isinstance(descriptor, FusedDescriptor):
        _, operands = descriptor.split_inputs(layer.inputs)
        return descriptor.anchor, descriptor.epilogue, [layer.outputs[0], *operands]
    return descriptor, trace(lambda x: x), [layer.outputs[0]]


def _factors(product: Layer) -> Sequence[Tensor]:
    """A product's inputs, without those of an epilogue."""
    if isinstance(product.descriptor, FusedDescriptor):
        return product.descriptor.split_inputs(product.inputs)[0]
    return product.inputs


def _has_bias(product: Layer) -> bool:
    if isinstance(product.descriptor, BlockQuantizedMatMulDescriptor):
        return product.descriptor.has_bias(product.inputs)
    return len(product.inputs) > 2


def _operand_shape(operand: Shape, old: Shape, new: Shape) -> Shape | None:
    """The shape with which an operand broadcasts to `new` as it did to `old`, if there is one."""
    size = math.prod(operand)
    if same(old, new):
        return operand
    if same(size, math.prod(old)):
        return new
    if same(size, 1):
        return ()
    return (size,) if new and same((operand[-1], new[-1]), (size, size)) else None
