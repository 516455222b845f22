"""Reshape."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import layers
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import SHAPES, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    reshape = layers.ReshapeDescriptor
    yield from of_every_type("fold", reshape((5, -1)), [(2, 5, 3)], lambda x: x.reshape(5, 6))
    for name, shape in SHAPES.items():
        yield LayerCase(name, reshape((-1,)), [random(shape)], np.ravel, exact=True)
    yield invalid("cannot be reshaped", reshape((4, 2)), (2, 3))
    yield invalid("may have one -1", partial(reshape, (-1, -1)), (2, 3))
