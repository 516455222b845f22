"""Batch normalisation and softmax."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import Quantization
from armpy.layers import BatchNormalizationDescriptor, SoftmaxDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import FLOATS, QINT8, REALS, ElementType, literal, random
from armpy_layer_tests.scenarios import SHAPES, in_both_layouts, invalid


def cases() -> Iterator[LayerCase]:
    yield from _batch_normalizations()
    yield from _softmaxes()


def _normalize(x: Array, mean: Array, variance: Array, beta: Array, gamma: Array) -> Array:
    return gamma * (x - mean) / np.sqrt(variance + 0.01) + beta


def _batch_normalizations() -> Iterator[LayerCase]:
    layer = BatchNormalizationDescriptor(eps=0.01)
    for kind in REALS:
        ranges = ((-1, 1), (0.1, 2), (-1, 1), (-1, 1))
        statistics = [random((19,), kind, within).as_constant() for within in ranges]
        for name in ("rank2", "rank4", "rank5"):
            inputs = [random(SHAPES[name], kind), *statistics]
            yield from in_both_layouts(LayerCase(name, layer, inputs, _normalize, magnitude=1))
    inputs = [random((3, 19)), *[random((19,), within=(0.5, 1))] * 4]
    yield LayerCase("variable-statistics", layer, inputs, _normalize, magnitude=1)
    yield invalid("must have shape", layer, (2, 3), (3,), (3,), (3,), (2,))
    yield invalid("takes 5 inputs", layer, (2, 3))


def _softmax(layer: SoftmaxDescriptor, x: Array) -> Array:
    powers = np.exp(layer.beta * x)
    return powers / powers.sum(layer.axis, keepdims=True)


def _softmaxes() -> Iterator[LayerCase]:
    case = partial(LayerCase, magnitude=1e-3)
    plain = SoftmaxDescriptor()
    expected = partial(_softmax, plain)
    for name, shape in SHAPES.items():
        for kind in FLOATS if shape else ():
            yield case(name, plain, [random(shape, kind)], expected)
    for name, layer in (
        ("first-axis", SoftmaxDescriptor(axis=0)),
        ("middle-axis", SoftmaxDescriptor(axis=1)),
        ("negative-beta", SoftmaxDescriptor(beta=-2)),
    ):
        yield case(name, layer, [random((3, 5, 19))], partial(_softmax, layer))
    unit = ElementType("int8", Quantization(2**-8, -128))
    yield case("unit-range", plain, [random((3, 10), QINT8)], expected, unit)
    yield case("in-place", plain, [random((3, 19))], expected, in_place=0)
    yield case("long", plain, [random((2, 1001))], expected)
    extremes = literal([[1000, 1000, -math.inf], [-1000, -2000, -1000]], "float32")
    yield case("extremes", plain, [extremes], [[0.5, 0.5, 0], [0.5, 0, 0.5]])
    yield invalid("out of range", SoftmaxDescriptor(axis=2), (2, 3))
    yield invalid("one floating type", plain, random((3,), "int32"))
