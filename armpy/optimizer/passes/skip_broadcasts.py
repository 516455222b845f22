"""Lets an elementwise layer read the source of a broadcast, or a fill's one value, instead.

With free sizes, a model's `zeros_like(x)` is no constant. It would be written out in every run, and
would keep transposes from passing the layer that reads it.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import layers
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.network import Layer, Tensor, Uses
from armpy.sizes import holds_sizes, same
from armpy.tensor import Shape


def skip_broadcasts(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    if not isinstance(layer.descriptor, FormulaDescriptor | layers.ElementwiseDescriptor):
        return None
    operands, [output] = layer.inputs, layer.outputs
    for position, x in enumerate(layer.inputs):
        if (source := _narrow_source(x)) is not None:
            narrower = [*operands[:position], source, *operands[position + 1 :]]
            if _is_spanned(output.shape, [each.shape for each in narrower]):
                operands = narrower
    return (
        None
        if operands is layer.inputs
        else layer.network.add_layer(layer.descriptor, *operands, outputs=[output.info])
    )


def _narrow_source(x: Tensor) -> Tensor | None:
    """A smaller tensor that gives `x` by NumPy's broadcasting, if `x` has free sizes."""
    if x.producer is None or x.info.quantization or not holds_sizes(x.shape):
        return None
    maker, inputs = x.producer.descriptor, x.producer.inputs
    if isinstance(maker, layers.BroadcastDescriptor):
        pairs = zip(reversed(inputs[0].shape), reversed(x.shape), strict=False)
        repeats_only_ones = all(same(old, 1) or same(old, new) for old, new in pairs)
        is_plain = repeats_only_ones and not maker.axes and inputs[0].rank <= x.rank
        return inputs[0] if is_plain else None
    if isinstance(maker, layers.FillDescriptor):
        return x.network.fill(x.info.with_shape(()), maker.value)
    if isinstance(maker, layers.ElementwiseDescriptor) and not inputs:
        is_uniform = not maker.expression.uses_index
        return x.network.add_layer(attrs.evolve(maker, shape=()))[0] if is_uniform else None
    return None


def _is_spanned(shape: Shape, operands: list[Shape]) -> bool:
    """Whether, for each axis of the shape, some operand has that size."""
    return all(
        any(len(each) >= -axis and same(each[axis], shape[axis]) for each in operands)
        for axis in range(-len(shape), 0)
    )
