"""Concat."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import Quantization, layers
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QINT8, ElementType, random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def _joined(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def cases() -> Iterator[LayerCase]:
    concat = layers.ConcatDescriptor
    scenarios: list[tuple[str, int, list[Shape]]] = [
        ("first-axis", 0, [(2, 5), (3, 5)]),
        ("middle-axis", 1, [(2, 1, 7), (2, 4, 7), (2, 2, 7)]),
        ("last-axis", -1, [(2, 3, 17), (2, 3, 1)]),
        ("one-input", 0, [(3, 2)]),
        ("an-empty-input", 1, [(2, 0), (2, 3), (2, 0)]),
        ("many-inputs", 1, [(2, size) for size in range(1, 13)]),
        ("rank8", 4, [SHAPES["rank8"]] * 2),
    ]
    for name, axis, shapes in scenarios:
        yield from of_every_type(name, concat(axis), shapes, partial(_joined, axis=axis))
    coarse = ElementType("int8", Quantization(0.06, 11))
    inputs = [random((2, 9), QINT8), random((3, 9), coarse)]
    yield LayerCase("requantises", concat(0), inputs, partial(_joined, axis=0))
    yield invalid("differ in more than axis", concat(0), (2, 3), (2, 4))
    yield invalid("differ in type", concat(0), (2,), random((2,), "int32"))
    yield invalid("out of range", concat(2), (2, 3), (2, 3))
