"""RoiAlign, against a loop over every sample."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import InputError
from armpy.layers import RoiAlignDescriptor as Layer
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import literal, random
from armpy_layer_tests.scenarios import invalid

#: Inside the image, beyond each of its edges, smaller than a pixel, empty, reversed and outside.
_REGIONS = [
    [1, 0.5, 7, 4.5],
    [-20.25, -9.25, 30, 41],
    [2, 2, 2.5, 2.25],
    [3, 1, 3, 4],
    [6, 4, 1.5, 1],
    [40, 0, 50, 4],
]


def _samples(layer: Layer, start: float, end: float, number: int, bins: int) -> list[float]:
    start, end = (each * layer.spatial_scale - 0.5 * layer.half_pixel for each in (start, end))
    length = (end - start if layer.half_pixel else max(end - start, 1)) / bins
    count = layer.sampling_ratio or math.ceil(length)
    return [start + (number + (each + 0.5) / count) * length for each in range(count)]


def _taps(at: float, size: int) -> list[tuple[int, float]]:
    is_inside, at = -1 <= at <= size, min(max(at, 0), size - 1)
    return [(int(at), is_inside * (1 - at % 1)), (min(int(at) + 1, size - 1), is_inside * (at % 1))]


def _aligned(layer: Layer, x: Array, regions: Array, owners: Array) -> Array:
    result = np.zeros((len(regions), *layer.bins, x.shape[3]))
    for region, row, column in np.ndindex(result.shape[:3]):
        left, top, right, bottom = regions[region].tolist()
        down = _samples(layer, top, bottom, row, layer.bins[0])
        across = _samples(layer, left, right, column, layer.bins[1])
        terms = [
            x[owners[region], i, j] * p * q
            for y, z in itertools.product(down, across)
            for (i, p), (j, q) in itertools.product(_taps(y, x.shape[1]), _taps(z, x.shape[2]))
        ]
        if terms:
            result[region, row, column] = (
                np.max(terms, 0) if layer.maximum else 4 * np.mean(terms, 0)
            )
    return result


def regions_case(name: str, channels: int, kind: str = "float32", **fields: Any) -> LayerCase:
    layer = Layer((2, 3), **fields)
    inputs = [
        random((2, 5, 8, channels), kind),
        literal(_REGIONS, kind),
        literal([1, 0] * 3, "int32"),
    ]
    return LayerCase(name, layer, inputs, partial(_aligned, layer), magnitude=3)


def cases() -> Iterator[LayerCase]:
    for ratio, half_pixel, maximum in itertools.product((0, 2), (True, False), (False, True)):
        name = f"ratio-{ratio}{'-half-pixel' * half_pixel}{'-max' * maximum}"
        yield regions_case(name, 19, sampling_ratio=ratio, half_pixel=half_pixel, maximum=maximum)
    yield regions_case("many-channels", 131, spatial_scale=0.5)
    for kind in ("float16", "float64"):
        yield regions_case("types", 3, kind)
    ones, owner = np.ones((1, 4, 4, 1), np.float32), np.zeros(1, np.int32)
    for name, region, mean in (
        ("huge", [0, 0, 2**20, 4], 5 / 2**20),  # the samples at 0 to 4 are near enough
        ("endless", [-1e30, 0, 1e30, 4], 0),
        ("not-a-number", [0, 0, math.nan, 4], 0),
    ):
        inputs = [ones, literal([region], "float32"), owner]
        yield LayerCase(name, Layer((1, 1)), inputs, [[[[mean]]]], tolerance=1e-9)
    no_regions = [ones, np.zeros((0, 4), np.float32), owner[:0]]
    yield LayerCase("no-regions", Layer((1, 1)), no_regions, np.zeros((0, 1, 1, 1)))
    refusal = Refusal("out of range", InputError, (1, 1, 1, 1))
    yield LayerCase("no-such-image", Layer((1, 1)), [ones, random((1, 4)), owner + 1], refusal)
    yield invalid("are not regions", Layer((1, 1)), (1, 4, 4, 1), (2, 4), literal(owner))
    yield invalid("sampling_ratio", partial(Layer, (1, 1), sampling_ratio=257), (1, 4, 4, 1))
