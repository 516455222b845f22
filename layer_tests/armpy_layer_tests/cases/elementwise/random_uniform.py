"""Seeded random values, against the generator stepped one value at a time."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import RandomUniformDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import FLOATS


def _uniform(layer: RandomUniformDescriptor) -> Array:
    state, units = layer.seed, []
    for _ in range(math.prod(layer.shape)):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        units.append((z ^ z >> 31) / 2**64)
    return layer.low + np.reshape(units, layer.shape) * (layer.high - layer.low)


def uniform_case(scenario: str, *fields: Any) -> LayerCase:
    layer = RandomUniformDescriptor(*fields)
    return LayerCase(scenario, layer, [], partial(_uniform, layer), layer.output_type, magnitude=1)


def cases() -> Iterator[LayerCase]:
    for kind in FLOATS:
        yield uniform_case("signed", (3, 67), -2, 3, 7, kind)
    yield uniform_case("largest-seed", (3, 67), 0, 1, 2**64 - 1)
    yield uniform_case("rank0", ())
    yield uniform_case("empty", (2, 0))
    backwards = partial(RandomUniformDescriptor, (2,), 1, 0)
    yield LayerCase(
        "invalid-range", backwards, [], Refusal("no finite range", shape=(2,)), "float32"
    )
