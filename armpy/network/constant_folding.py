"""Constant folding: a layer whose inputs are all constant gives constants, and never runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from armpy.network.constant import Constant
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.reshape import ReshapeDescriptor
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.sizes import holds_sizes
from armpy.tensor import Array

#: Computes one layer on the host: (descriptor, input infos, output infos, input values) -> values.
LayerEvaluator = Callable[[Descriptor, Infos, Infos, Sequence[Array]], Sequence[Array]]

#: Folded results may take this many times their inputs' bytes, plus this many bytes. A layer with
#: larger results runs with the model instead.
_MOST_GROWTH, _ALLOWED_BYTES = 64, 1 << 24


class Folding(NamedTuple):
    """The origin of a folded constant: a layer, and the constants that it reads."""

    layer: Descriptor
    sources: Sequence[Constant]
    inputs: Infos


def view_of(constant: Constant) -> Array:
    """The constant's value. If it is a transpose, that is left to NumPy's strides."""
    origin = constant.origin
    if isinstance(origin, Folding) and isinstance(origin.layer, TransposeDescriptor):
        return view_of(origin.sources[0]).transpose(origin.layer.permutation)
    return constant.value


def can_fold(layer: Descriptor, inputs: Infos, outputs: Infos) -> bool:
    """Whether a layer with these constant inputs may be replaced by its results."""
    # Another package's layer may have no workload on CpuRef, or a repr that leaves fields out.
    if not type(layer).__module__.startswith("armpy."):
        return False
    if holds_sizes((layer, outputs)):
        return False
    allowed = _MOST_GROWTH * sum(info.nbytes for info in inputs) + _ALLOWED_BYTES
    return sum(info.nbytes for info in outputs) <= allowed


def folded_constants(
    evaluate: LayerEvaluator,
    layer: Descriptor,
    sources: Sequence[Constant],
    inputs: Infos,
    outputs: Infos,
) -> list[Constant]:
    """The layer's results, which are computed only when something asks for their values."""
    if isinstance(layer, ReshapeDescriptor):
        # Weights that come back to their first shape are the same weights, and are kept once.
        earlier = sources[0].origin
        if isinstance(earlier, Folding) and isinstance(earlier.layer, ReshapeDescriptor):
            sources, inputs = earlier.sources, earlier.inputs
        if inputs[0].shape == outputs[0].shape:
            return list(sources)
    origin = Folding(layer, sources, inputs)

    def compute(position: int, *values: Array) -> Array:
        return evaluate(layer, inputs, outputs, values)[position]

    def recipe(position: int) -> str:
        return repr((layer, inputs, outputs, position))

    return [
        Constant(functools.partial(compute, i), sources, functools.partial(recipe, i), origin)
        for i in range(len(outputs))
    ]
