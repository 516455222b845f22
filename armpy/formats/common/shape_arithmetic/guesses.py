"""Chooses the values that planning assumes for a reading, before any run has made it.

A wrong guess costs a second plan, or fails the import of a model that is saved without being run.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from armpy.backend.single_layer import fold_layer
from armpy.errors import ArmpyError
from armpy.formats.common.shape_arithmetic.following import known_sizes, sources_first
from armpy.network import Layer, Tensor
from armpy.network.driven import DrivenDescriptor
from armpy.sizes import example
from armpy.tensor import Array

#: A guess is not worth computing through a larger tensor.
_MOST_ELEMENTS = 1 << 16


def example_values(tensor: Tensor, assumed: Mapping[Tensor, Array]) -> Array | None:
    """The tensor in the request that is being planned, if sizes and these tensors decide it."""
    values = dict(assumed)

    def sources(each: Tensor) -> Sequence[Tensor]:
        if each not in values and (sizes := known_sizes(each)) is not None:
            values[each] = _as_array(each, example(sizes))
        layer = None if each in values else _computable_producer(each)
        return layer.inputs if layer else ()

    for each in sources_first(tensor, sources):
        if each in values:
            continue
        if each.constant:
            values[each] = each.value
        elif layer := _computable_producer(each):
            try:
                inputs, outputs = ([x.info for x in xs] for xs in (layer.inputs, layer.outputs))
                described = example((layer.descriptor, inputs, outputs))
                results = fold_layer(*described, [values[x] for x in layer.inputs])
            except ArmpyError:
                return None
            values.update(zip(layer.outputs, results, strict=True))
        else:
            return None
    return values[tensor]


def _computable_producer(tensor: Tensor) -> Layer | None:
    layer = tensor.producer
    if layer is None or isinstance(layer.descriptor, DrivenDescriptor):
        return None
    is_cheap = all(example(x.size) <= _MOST_ELEMENTS for x in (*layer.inputs, *layer.outputs))
    return layer if is_cheap else None


def _as_array(tensor: Tensor, numbers: Sequence[int]) -> Array:
    low, high = tensor.dtype.limits
    clamped = [min(max(each, low), high) for each in numbers]
    return np.array(clamped, tensor.dtype.numpy).reshape(example(tensor.shape))


def guesses(
    leaves: Sequence[Tensor], result: Tensor, wanted: Sequence[int] | None
) -> list[list[int]]:
    """Values for the tensors that will be read, which bring their result near to what is wanted.

    A tensor that sizes decide gets its true values. Every other element starts as 1, and is then
    moved by the slope that it shows in the result.
    """
    assumed, unknown = {}, []
    for leaf in leaves:
        if (values := example_values(leaf, {})) is None:
            values = _as_array(leaf, [1] * example(leaf.size))
            unknown.append(leaf)
        assumed[leaf] = values

    def outcome(leaf: Tensor, numbers: list[int]) -> list[int]:
        values = example_values(result, {**assumed, leaf: _as_array(leaf, numbers)})
        return [] if values is None else _as_numbers(values)

    for leaf in unknown if wanted else ():
        numbers = _as_numbers(assumed[leaf])
        for position in range(len(numbers)):
            before = outcome(leaf, numbers)
            after = outcome(leaf, [x - (i == position) for i, x in enumerate(numbers)])
            trials = zip(example(wanted or ()), before, after, strict=False)
            numbers[position] += next(((aim - a) // (a - b) for aim, a, b in trials if a != b), 0)
        assumed[leaf] = _as_array(leaf, numbers)
    return [_as_numbers(assumed[leaf]) for leaf in leaves]


def _as_numbers(values: Array) -> list[int]:
    return list(map(int, values.ravel().tolist()))
