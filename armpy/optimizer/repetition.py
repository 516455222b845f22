"""Tells which layers only repeat their input, and along which axes."""

from __future__ import annotations

from typing import NamedTuple

from armpy import layers
from armpy.network import Tensor
from armpy.sizes import same
from armpy.tensor import Shape

_REPEATING = (layers.BroadcastDescriptor, layers.RepeatDescriptor, layers.TileDescriptor)


class Repetition(NamedTuple):
    """A tensor as copies of another.

    Attributes:
        source: The tensor that is repeated.
        sizes: A shape for the result, in which each axis either counts copies or is the source's.
        counts_copies: Which axes count copies.
    """

    source: Tensor
    sizes: Shape
    counts_copies: list[bool]


def repetition_of(y: Tensor) -> Repetition | None:
    layer = y.producer
    if layer is None or len(layer.inputs) != 1 or layer.inputs[0].dtype is not y.dtype:
        return None
    descriptor, [x] = layer.descriptor, layer.inputs
    if isinstance(descriptor, _REPEATING):
        view = descriptor.view(x.shape)
        return Repetition(x, view.sizes, [same(stride, 0) for stride in view.strides])
    if isinstance(descriptor, layers.ElementwiseDescriptor):
        operations = [step.operation for step in descriptor.expression.steps]
        pairs = list(zip((1,) * (y.rank - x.rank) + x.shape, y.shape, strict=True))
        if operations == ["input"] and all(same(old, 1) or same(old, new) for old, new in pairs):
            return Repetition(x, y.shape, [not same(old, new) for old, new in pairs])
    return None
