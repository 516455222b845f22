"""OneHot, against a loop over the indices."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QUINT8, TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid


def _one_hot(layer: layers.OneHotDescriptor, indices: Array, on: Array, off: Array) -> Array:
    result = np.full((*indices.shape, layer.depth), off)
    for at, index in np.ndenumerate(indices):
        if -layer.depth * layer.wrap_negative <= index < layer.depth:
            result[(*at, index)] = on
    return np.moveaxis(result, -1, layer.axis)


def cases() -> Iterator[LayerCase]:
    def case(name: str, shape: Shape, kind: TypeLike, *fields: Any) -> LayerCase:
        layer = layers.OneHotDescriptor(*fields)
        inputs = [random(shape, "int64", (-7, 7)), literal(1, kind), literal(0, kind)]
        return LayerCase(name, layer, inputs, partial(_one_hot, layer), kind, exact=True)

    for kind in ("float32", "int32", "bool", QUINT8):
        yield case("last-axis", (3, 19), kind, 5)
    yield case("wrapped-middle-axis", (3, 19), "float32", 5, 1, True)
    yield case("scalar", (), "float32", 9, 0)
    yield case("no-depth", (3,), "float32", 0)
    yield invalid(
        "negative", partial(layers.OneHotDescriptor, -1), random((2,), "int32", (-3, 2)), (), ()
    )
    yield invalid(
        "single values", layers.OneHotDescriptor(3), random((2,), "int32", (-3, 2)), (2,), ()
    )
