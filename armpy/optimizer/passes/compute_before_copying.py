"""Moves an activation or a quantisation in front of layers that only copy values.

There it meets the layers that it can be fused into. A transposed convolution, for example, expands
to products whose results are then interleaved. And where a quantised model joins or shuffles its
channels as floats, the copies then move bytes.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.backend import ILayerSupport, WorkloadInfo
from armpy.layers import (
    ConcatDescriptor,
    Descriptor,
    ElementwiseDescriptor,
    ReshapeDescriptor,
    StridedCopyDescriptor,
)
from armpy.network import Layer, Tensor, Uses
from armpy.sizes import same, surely_at_least

_COPIES = (StridedCopyDescriptor, ConcatDescriptor)
_MOVES = (ReshapeDescriptor, *_COPIES)


@attrs.frozen
class ComputeBeforeCopying:
    """A rule for an elementwise layer whose other operands are single numbers."""

    support: ILayerSupport
    #: The layers that can take an elementwise layer into their kernel.
    products: tuple[type[Descriptor], ...]

    def __call__(self, layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        descriptor, output = layer.descriptor, layer.outputs[0]
        if not isinstance(descriptor, ElementwiseDescriptor) or descriptor.expression.uses_index:
            return None
        copied = [x for x in layer.inputs if not (x.constant and same(x.size, 1))]
        if len(copied) != 1 or not same(copied[0].shape, output.shape):
            return None
        if output.dtype.itemsize > copied[0].dtype.itemsize:
            return None
        tensors = self._with_sources(copied[0], uses)
        if not any(x.made_by(_COPIES) for x in tensors):
            return None

        computed: dict[Tensor, Tensor] = {}
        for x in reversed(tensors):
            if move := x.made_by(_MOVES):
                with layer.network.named(move.name, move.placement):
                    first, *others = (computed[each] for each in move.inputs)
                    computed[x] = first.apply(move.descriptor, *others)
            else:
                operands = (x if y is copied[0] else y.stored().reshape() for y in layer.inputs)
                [computed[x]] = x.network.add_layer(attrs.evolve(descriptor, shape=None), *operands)
        copies = filter(None, (x.made_by(_COPIES) for x in computed.values()))
        if any(self.support.why_not_direct(x.descriptor, WorkloadInfo.of(x)) for x in copies):
            return None
        return [computed[copied[0]]]

    def _with_sources(self, result: Tensor, uses: Uses) -> list[Tensor]:
        """A tensor and all that it is copied from, each before its sources.

        The list is empty unless a layer that reads each of the first sources could be fused.
        """
        tensors = [result]
        for x in tensors:
            if uses[x] != 1 or (x.info.quantization and x.made_by(ConcatDescriptor)):
                return []  # such a Concat may rescale its inputs
            if move := x.made_by(_MOVES):
                tensors.extend(move.inputs)
            elif not (x.made_by(self.products) or _is_small_elementwise(x, result)):
                return []
        return tensors


def _is_small_elementwise(source: Tensor, result: Tensor) -> bool:
    """Whether an elementwise layer makes the source, and a slice does not drop much of that."""
    return bool(source.made_by(ElementwiseDescriptor)) and surely_at_least(result.size, source.size)
