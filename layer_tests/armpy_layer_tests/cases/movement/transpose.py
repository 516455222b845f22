"""Transpose."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import layers
from armpy.tensor import Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    transpose = layers.TransposeDescriptor
    shape: Shape
    for name, shape, order in (
        ("matrix", (37, 21), (1, 0)),
        ("to-channels-last", (2, 3, 9, 11), (0, 2, 3, 1)),
        ("to-channels-first", (2, 9, 11, 17), (0, 3, 1, 2)),
        ("heads", (2, 5, 3, 16), (0, 2, 1, 3)),
    ):
        yield from of_every_type(name, transpose(order), [shape], partial(np.transpose, axes=order))
    for name, shape in SHAPES.items():
        reverse = transpose(tuple(reversed(range(len(shape)))))
        yield LayerCase(name, reverse, [random(shape)], np.transpose, exact=True)
    swap = transpose((1, 0))
    yield LayerCase("in-place", swap, [random((19, 19))], np.transpose, in_place=0, exact=True)
    yield invalid("not a permutation", partial(transpose, (0, 0)), (2, 2))
    yield invalid("does not fit shape", swap, (2, 2, 2))
