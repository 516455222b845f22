"""Seeded random values, against the generator stepped one value at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import RandomNormalDescriptor, RandomUniformDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import FLOATS


def _split_mix(state: int, count: int) -> Iterator[int]:
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def _bits(layer: Any, draw: Array | None) -> Iterator[int]:
    seed = layer.seed if draw is None else [*_split_mix(layer.seed, int(draw) + 1)][-1]
    return _split_mix(seed, math.prod(layer.shape))


def _uniform(layer: RandomUniformDescriptor, draw: Array | None = None) -> Array:
    units = [each / 2**64 for each in _bits(layer, draw)]
    return layer.low + np.reshape(units, layer.shape) * (layer.high - layer.low)


def _normal(layer: RandomNormalDescriptor, draw: Array | None = None) -> Array:
    bits = np.array([*_bits(layer, draw)], np.uint64).reshape(layer.shape)
    radius = np.sqrt(-2 * np.log(((bits >> 33) + 0.5) / 2**31))
    return layer.mean + layer.deviation * radius * np.sin(bits.astype(np.int32) * np.pi / 2**32)


def uniform_case(scenario: str, *fields: Any, draws: Sequence[np.uint64] = ()) -> LayerCase:
    layer = RandomUniformDescriptor(*fields)
    expected = partial(_uniform, layer)
    return LayerCase(scenario, layer, draws, expected, layer.output_type, magnitude=1)


def normal_case(scenario: str, *fields: Any, draws: Sequence[np.uint64] = ()) -> LayerCase:
    layer = RandomNormalDescriptor(*fields)
    expected = partial(_normal, layer)
    return LayerCase(scenario, layer, draws, expected, layer.output_type, magnitude=1)


def cases() -> Iterator[LayerCase]:
    for kind in FLOATS:
        yield uniform_case("signed", (3, 67), -2, 3, 7, kind)
        yield normal_case("shifted", (3, 67), -2, 3, 7, kind)
    yield uniform_case("fourth-draw", (3, 67), 0, 1, 7, draws=[np.uint64(3)])
    yield normal_case("fourth-draw", (3, 67), 0, 1, 7, draws=[np.uint64(3)])
    yield uniform_case("largest-seed", (3, 67), 0, 1, 2**64 - 1)
    yield uniform_case("rank0", ())
    yield uniform_case("empty", (2, 0))
    backwards = partial(RandomUniformDescriptor, (2,), 1, 0)
    yield LayerCase(
        "invalid-range", backwards, [], Refusal("no finite range", shape=(2,)), "float32"
    )
