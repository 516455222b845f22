"""Moves a transpose in front of the last pass of an enlargement, where there is less to copy.

A channels-first segmenter ends so: it enlarges its scores, and gives them back as planes.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import Tensor, layers
from armpy.network import Layer, Uses
from armpy_opencl.schedule.common.typical_sizes import typical


def transpose_before_enlarging(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    transpose = layer.descriptor
    if not isinstance(transpose, layers.TransposeDescriptor):
        return None
    [large] = layer.inputs
    if (enlarging := uses.sole_producer(large)) is None:
        return None
    resize = enlarging.descriptor
    if not isinstance(resize, layers.ResampleDescriptor | layers.GatherDescriptor):
        return None
    small, *tables = enlarging.inputs
    if isinstance(resize, layers.GatherDescriptor) and (resize.batch_dims or tables[0].rank != 1):
        return None
    if small.constant or typical(large.size) < 2 * typical(small.size):
        return None
    axis = transpose.permutation.index(resize.axis % small.rank)
    if axis == small.rank - 1:
        return None  # it would be resized one element at a time
    turned = small.stored().apply(transpose)
    with layer.network.named(enlarging.name, enlarging.placement):
        return [turned.apply(attrs.evolve(resize, axis=axis), *tables)]
