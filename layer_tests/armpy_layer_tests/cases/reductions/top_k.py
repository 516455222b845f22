"""TopK, against Python's own sorting."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import layers
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.reductions.operands import KINDS, LINES, TIES_AND_NANS
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import invalid


def _ranked(layer: layers.TopKDescriptor, x: Array) -> tuple[Array, Array]:
    lines = np.moveaxis(x, layer.axis, -1)
    order = np.zeros((*lines.shape[:-1], layer.k), np.int64)
    for at in np.ndindex(lines.shape[:-1]):
        keys = [(1, 0) if math.isnan(value) else (0, value) for value in lines[at].tolist()]
        order[at] = sorted(range(len(keys)), key=keys.__getitem__, reverse=layer.largest)[: layer.k]
    order = np.moveaxis(order, -1, layer.axis)
    return np.take_along_axis(x, order, layer.axis), order


def cases() -> Iterator[LayerCase]:
    def case(name: str, x: Any, *fields: Any, **options: Any) -> LayerCase:
        layer = layers.TopKDescriptor(*fields, **options)
        name = f"{'largest' if layer.largest else 'smallest'}-{name}"
        types = [x.info, str(layer.index_type)]
        return LayerCase(name, layer, [x], partial(_ranked, layer), types, exact=True)

    for largest in (True, False):
        for (name, (shape, axis)), kind in itertools.product(LINES.items(), KINDS):
            yield case(name, random(shape, kind), min(shape[axis] - 1, 6), axis, largest)
        for k in (0, 1, 3, 5):
            yield case(f"{k}-of-ties-and-nan", TIES_AND_NANS, k, largest=largest)
        yield case("long-sort", random((100_000,), "int32", (0, 999)), 100_000, 0, largest)
    yield case("long", random((100_000,)), 100, index_type="int64")
    for kind in ("bool", "int64"):
        yield case("types", random((3, 19), kind), 12)
    yield invalid("k must be from 0 to 3", layers.TopKDescriptor(4), (2, 3))
    yield invalid("out of range", layers.TopKDescriptor(1), ())
