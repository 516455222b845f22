"""Softmax and LogSoftmax."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import Quantization
from armpy.layers import LogSoftmaxDescriptor, SoftmaxDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.reductions.operands import ROW_LENGTHS
from armpy_layer_tests.operands import FLOATS, QINT8, REALS, ElementType, literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid


def cases() -> Iterator[LayerCase]:
    yield from _softmaxes()
    yield from _log_softmaxes()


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


def _log_softmaxes() -> Iterator[LayerCase]:
    def case(name: str, x: Any, beta: float = 1, axis: int = -1) -> LayerCase:
        def expected(x: Array) -> Array:
            return np.asarray(beta * x - np.logaddexp.reduce(beta * x, axis, keepdims=True))

        return LayerCase(name, LogSoftmaxDescriptor(beta, axis), [x], expected)

    for kind in REALS:
        yield case("last-axis", random((3, 5), kind))
    for length in ROW_LENGTHS:
        yield case(f"length{length}", random((5, length)))
    yield case("empty", random((2, 0, 3)))
    yield case("middle-axis", random((3, 5, 19)), axis=1)
    yield case("negative-beta", random((3, 19)), beta=-0.7)
    yield case("extremes", literal([[1000, 1000, -math.inf], [-1000, -2000, -1000]], "float32"))
    certain, small = [literal([0, -20], "float32")], [-math.exp(-20), -20]
    yield LayerCase("nearly-certain", LogSoftmaxDescriptor(), certain, small, magnitude=0)
    yield invalid("out of range", LogSoftmaxDescriptor(axis=2), (2, 3))
